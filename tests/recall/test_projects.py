"""The project that a trace or a recall belongs to."""

import pytest
from support import data, git, ids, repository, run, save

from noema_node.recall import project


@pytest.mark.parametrize(
    "remote",
    [
        "git@github.com:Acme/Kiln.git",
        "https://me:pw@github.com/acme/kiln/",
        "ssh://git@github.com:22/acme/kiln.git",
        "github.com/acme/kiln",
    ],
)
def test_every_form_of_a_git_remote_names_the_same_project(remote):
    assert project.normalise(remote) == "github.com/acme/kiln"


def test_the_project_comes_from_the_repository_and_its_worktrees(a, tmp_path, monkeypatch):
    monkeypatch.chdir(repository(tmp_path / "repo"))
    ours = data(a, "add", "--title", "Deploy here")["id"]
    liked = data(a, "add", "--title", "Deploy calmly", "--type", "preference")["id"]
    git(".", "commit", "-qm.", "--allow-empty")
    git(".", "worktree", "add", "-q", "../tree")
    monkeypatch.chdir(tmp_path / "tree")
    assert [item["id"] for item in data(a, "recall", "deploy")["items"]] == [ours, liked]
    monkeypatch.chdir(repository(tmp_path / "other", "https://example.com/other"))
    assert [item["id"] for item in data(a, "recall", "deploy")["items"]] == [liked]


def committed(folder, remote=None):
    git(repository(folder, remote), "commit", "-qm", folder.name, "--allow-empty")
    return folder


def recalled(cortex, folder):
    return {*ids(cortex.recall("deploy", project=project.of(folder)))}


def test_memory_follows_a_repository_through_every_change_of_its_name(a, tmp_path):
    repo, other = repository(tmp_path / "kiln", None), committed(tmp_path / "other")
    theirs, ours = {a.add("Deploy theirs", project=project.of(other)).id}, set()
    for change in (
        ["status", "-s"],
        ["commit", "-qm.", "--allow-empty"],
        ["remote", "add", "origin", "https://example.com/one"],
        ["remote", "set-url", "origin", "https://example.com/two"],
        ["remote", "remove", "origin"],
    ):
        git(repo, *change)
        ours.add(a.add(f"Deploy after {change[:2]}", project=project.of(repo)).id)
        assert (recalled(a, repo), recalled(a, other)) == (ours, theirs)


def test_a_moved_repository_and_a_clone_elsewhere_keep_the_memory(a, home, tmp_path, monkeypatch):
    repo = committed(tmp_path / "kiln")
    made = {a.add("Deploy", project=project.of(repo)).id}
    git(repo, "worktree", "add", "-q", "../tree")
    assert project.of(tmp_path / "tree") == project.of(repo)
    repo = repo.rename(tmp_path / "oven")
    assert recalled(a, repo) == made
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "another"))
    git(tmp_path, "clone", "-q", repo, "clone")
    assert recalled(a, tmp_path / "clone") == made


def test_a_trace_that_names_only_the_old_remote_follows_too(a, tmp_path):
    repo = committed(tmp_path / "kiln", "https://example.com/one")
    save(a, "old.md", "---\nid: 20250101-old\nproject: example.com/one\n---\nDeploy\n")
    assert recalled(a, repo) == {"20250101-old"}
    git(repo, "remote", "set-url", "origin", "https://example.com/two")
    assert recalled(a, repo) == {"20250101-old"}


def test_two_copies_of_one_starter_stay_apart(a, tmp_path):
    starter, made = committed(tmp_path / "starter"), {}
    for name in ("shop", "blog"):
        git(tmp_path, "clone", "-q", starter, name)
        git(tmp_path / name, "remote", "set-url", "origin", f"https://example.com/{name}")
        made[name] = {a.add(f"Deploy the {name}", project=project.of(tmp_path / name)).id}
    assert {name: recalled(a, tmp_path / name) for name in made} == made
    (tmp_path / "shop").rename(tmp_path / "gone")
    assert recalled(a, tmp_path / "blog") == made["blog"]
    assert recalled(a, tmp_path / "gone") == made["shop"]


def test_a_project_can_be_given_as_a_folder(a, tmp_path, monkeypatch):
    old = a.add("Deploy").id
    monkeypatch.chdir(repo := committed(tmp_path / "kiln"))
    assert data(a, "update", old, "--project", ".")["project"] == project.of(repo)
    assert "no folder" in run(a, "update", old, "--project", "./typo", code=1).stderr


def test_another_repository_in_the_same_place_starts_with_no_memory(a, tmp_path):
    repo = committed(tmp_path / "work", "https://example.com/one")
    a.add("Deploy", project=project.of(repo))
    repo.rename(tmp_path / "away")
    committed(tmp_path / "new", "https://example.com/two").rename(repo)
    assert recalled(a, repo) == set()


def test_a_home_folder_in_git_does_not_join_the_folders_under_it(home):
    committed(home)
    for name in ("one", "two"):
        (home / name).mkdir()
    assert project.of(home / "one") == ""
    assert project.of(home / "one", or_folder=True) != project.of(home / "two", or_folder=True)
