"""Imports of markdown, agents' memory folders and git trailers."""

import shutil
import subprocess

import pytest
from support import data, repository, run, swap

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
