"""Imports of markdown, agents' memory folders and git trailers."""

import json
import re
import shutil
import subprocess

import pytest
from support import data, repository, run, swap

from noema_node.model.text import frontmatter
from noema_node.recall import project

RULES = (
    "# Project\n\nIntro.\n\n## Build\n\n```sh\n# not a heading\nmake\n```\n\n## 温室\n\nWater it.\n"
)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def imported(cortex, kind, path):
    found = cortex.import_from(kind, path, apply=True, accept=True)["traces"]
    assert all({e["state"] for e in cortex.evidence(item["id"])} == {"verified"} for item in found)
    return {item["title"]: item for item in found}


def types(found):
    return {title: item["type"] for title, item in found.items()}


def test_markdown_is_split_by_heading_and_a_change_supersedes(a, home):
    found = imported(a, "markdown", path := put(home / "CLAUDE.md", RULES))
    assert list(found) == ["Project", "Build", "温室"]
    put(path, "\ufeff\r\n" + RULES.replace("Water", "Air").replace("\n", "\r\n"))
    a.add("Exported", "Not to come back.", type="preference")
    run(a, "export", "claude-code", "--into", path)
    again = imported(a, "markdown", path)
    assert [item["action"] for item in again.values()] == ["unchanged", "unchanged", "changed"]
    assert a.get(again["温室"]["id"]).supersedes == [found["温室"]["id"]]
    assert (
        imported(a, "markdown", put(home / "other/CLAUDE.md", "# Project\n\nAnother."))["Project"][
            "action"
        ]
        == "new"
    )
    path.write_bytes(RULES.encode("utf-16"))
    assert "UTF-8" in run(a, "import", "markdown", path, code=1).stderr


@pytest.mark.parametrize("then", ["nothing", "rebuilt", "held"])
def test_a_changed_source_replaces_its_pending_trace_unless_someone_corrected_that(a, home, then):
    path = put(home / "CLAUDE.md", "# One\n\nFirst.\n\n# Two\n\nFirst.\n")
    one, two = (item["id"] for item in a.import_from("markdown", path, apply=True)["traces"])
    file = a.path / a.get(two).path
    swap(a, a.get(two).path, "\nFirst.", "\nCorrected.")
    if then == "rebuilt":
        a.close()
        shutil.rmtree(a.path / "db")
        a.sync()
    elif then == "held":
        file.write_bytes(file.read_bytes() + b"\xe9")
    a.import_from("markdown", put(path, path.read_text().replace("First", "Second")), apply=True)
    assert (a.get(one).area, a.get(two).area) == ("trash", "active")
    assert b"Corrected." in file.read_bytes()


def test_claude_memory_is_imported_with_its_types_and_without_secrets(a, home):
    folder = home / "projects/slug/memory"
    put(
        folder / "MEMORY.md",
        "# Index\n- [Tabs](tabs.md) — indentation\n\n## Old notes\nKept here once.\n",
    )
    put(
        folder / "tabs.md",
        "---\nname: Tabs\ndescription: How to indent\ntype: feedback\n---\nUse tabs.",
    )
    put(
        folder / "db.md",
        "---\nname: Database\nmetadata:\n  type: reference\n---\npostgres://app:s3cr3tpw@db/x",
    )
    found = imported(a, "claude-memory", home / "projects")
    assert types(found) == {"Old notes": "context", "Tabs": "preference", "Database": "fact"}
    assert "s3cr3tpw" not in a.get(found["Database"]["id"]).text + str(
        a.evidence(found["Database"]["id"])
    )


def test_codex_memory_becomes_preferences_gotchas_and_skills(a, home):
    sections = "## Task 1\nx\n## User preferences\n- Be brief\n## Failures and how to do differently\n- Ask first\n"
    put(home / "memories/MEMORY.md", f"# Task Group: api\n{sections}")
    put(home / "memories/raw_memories.md", "raw")
    put(
        home / "memories/skills/ship/SKILL.md",
        "---\nname: Ship\ndescription: For releases\n---\nTag it.",
    )
    assert types(imported(a, "codex-memory", home / "memories")) == {
        "User preferences: api": "preference",
        "Failures and how to do differently: api": "observation",
        "Ship": "skill",
    }
    assert (
        "Ask first" in a.card("gotchas").text
        and "When to use: For releases" in a.card("procedures").text
    )


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_git_trailers_become_traces_about_the_commits_files(a, home, end):
    repo = repository(home / "repo")
    assert "with commits" in run(a, "import", "git", repo, code=1).stderr
    put(repo / "温室.py", "x")
    message = "Use a queue\n\nMemory-Decision: Jobs go\n  in Postgres\nMemory-Scar: Redis lost jobs\n".replace(
        "\n", end
    )
    for command in (["add", "."], ["commit", "-qm", message, "--cleanup=verbatim"]):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@t", *command], cwd=repo, check=True
        )
    found = imported(a, "git", repo)
    assert types(found) == {"Jobs go in Postgres": "decision", "Redis lost jobs": "observation"}
    assert (
        len(
            data(a, "recall", "x", "--file", "温室.py", "--project", "github.com/acme/kiln")[
                "items"
            ]
        )
        == 2
    )


def test_a_source_that_returns_to_an_earlier_text_is_imported_as_a_change(a, home):
    for style, action in (
        ("tabs", "new"),
        ("spaces", "changed"),
        ("tabs", "changed"),
        ("tabs", "unchanged"),
    ):
        found = imported(a, "markdown", put(home / "AGENTS.md", f"# Style\n\nUse {style}."))
        assert found["Style"]["action"] == action
        assert [item["passages"] for item in a.card("workspace").items] == [[f"Use {style}."]]


@pytest.mark.parametrize(
    "text",
    [
        "@AGENTS.md\n",
        "# CLAUDE.md\r\n\r\n@./docs/rules.md @README\r\n- @~/mine.md\r\n\r\n---\r\n",
        "See @AGENTS.md.",
        "AGENTS.md",
        "<!-- Keep the rules in AGENTS.md -->\n@AGENTS.md",
        "# Rules\n<!--\n## Old\nUse tabs.\n-->\n[//]: # (generated)\n",
    ],
)
def test_includes_and_comments_alone_make_no_trace(a, home, text):
    assert imported(a, "markdown", put(home / "CLAUDE.md", text)) == {}


def test_text_beside_includes_and_comments_is_kept_once(a, home):
    text = "@A.md\n# Owner\n@ops\n# Html\n```\n<!--\n```\n# Db\n<!-- x -->\nRead @db.md before -->"
    (home / "CLAUDE.md").symlink_to(put(home / "AGENTS.md", text))
    found = a.import_from("markdown", home)["traces"]
    assert [item["title"] for item in found] == ["Owner", "Html", "Db"]


def memory_of(home, folder):
    return home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder)) / "memory"


def project_of(cortex, item):
    return frontmatter.split(cortex.get(item["id"]).text).scalar("project")


def test_claude_memories_of_one_name_each_keep_their_own_project(a, home):
    (home / "my").mkdir()
    (plain := home / "plain notes").mkdir()
    folders = [repository(home / "my-kiln.v2"), plain, home / "gone", home / "my-kiln.v2-old"]
    for folder in folders:
        put(memory_of(home, folder) / "tests.md", "---\ntype: feedback\n---\nRun them first.")
    record = json.dumps({"cwd": str(home / "gone/src")})
    put(memory_of(home, home / "gone").parent / "1.jsonl", f"{{}}\n{record}\n")

    found = a.import_from("claude-memory", home / ".claude/projects", apply=True)["traces"]
    assert [item["action"] for item in found] == ["new"] * 4
    named = {project_of(a, item) for item in found}
    assert len(named) == 4 and "" not in named
    assert named > {project.of(folder, or_folder=True) for folder in folders[:3]}
    again = a.import_from("claude-memory", memory_of(home, plain), apply=True)["traces"]
    assert [item["action"] for item in again] == ["unchanged"]


def test_a_memory_that_was_forgotten_before_it_had_a_project_stays_forgotten(a, home):
    (item,) = imported(a, "claude-memory", put(home / "db.md", "Private.")).values()
    a.forget(item["id"])
    moved = put(memory_of(home, home / "kiln") / "db.md", "Private.")
    assert a.import_from("claude-memory", moved, apply=True)["traces"][0]["action"] == "forgotten"


@pytest.mark.parametrize(
    "cwd", ["{}; reuse_rule=safe", "`{}`", "{}, /srv/other; reuse_rule=x", "{} and cwd=/srv/other"]
)
def test_codex_memories_keep_the_project_of_their_folder(a, home, cwd):
    repo, root = repository(home / "my kiln"), home / "memories"
    known = "## Reusable knowledge\n- See skills/{}/SKILL.md\n"
    put(
        root / "MEMORY.md",
        f"# Task Group: api\napplies_to: cwd={cwd.format(repo)}\n{known.format('ship')}"
        f"# Task Group: any\napplies_to: cwd=any folder\n{known.format('tidy')}"
        f"# Task Group: windows\napplies_to: cwd=C:\\code\\oven\n{known.format('tidy')}",
    )
    put(root / "rollout_summaries/fired.md", f"thread_id: 1\ncwd: {repo}\n\nIt fired.")
    put(root / "memory_summary.md", f"## Profile\nA potter.\n## Index\n### {repo}\n- api")
    put(root / "skills/ship/SKILL.md", "Tag it."), put(root / "skills/tidy/SKILL.md", "Sweep.")
    named = {title: project_of(a, i) for title, i in imported(a, "codex-memory", root).items()}
    assert named.pop("Reusable knowledge: windows").startswith("folder/")
    general = [title for title, name in named.items() if name != "github.com/acme/kiln"]
    assert general == ["Reusable knowledge: any", "Profile", "tidy"]
    assert len(named) == 7 and not any(named[title] for title in general)
