"""The project that a trace or a recall belongs to."""

import subprocess

import pytest
from support import data, repository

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
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@t"]
    for command in (["commit", "-qm.", "--allow-empty"], ["worktree", "add", "-q", "../tree"]):
        subprocess.run([*git, *command], check=True)
    monkeypatch.chdir(tmp_path / "tree")
    assert [item["id"] for item in data(a, "recall", "deploy")["items"]] == [ours, liked]
    monkeypatch.chdir(repository(tmp_path / "other", "https://example.com/other"))
    assert [item["id"] for item in data(a, "recall", "deploy")["items"]] == [liked]
