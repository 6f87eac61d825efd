"""The commands that create, change and read a trace."""

import shlex
import sys

import pytest
from support import agree, data, files, read, run, swap

FIELDS = {"id", "title", "type", "tags", "tier", "origin", "created", "updated", "area", "path"}


@pytest.fixture
def editor(monkeypatch, tmp_path):
    """Set $EDITOR to a program that runs one statement on `text`."""

    def use(statement):
        script = tmp_path / "editor.py"
        script.write_text(
            "import sys, pathlib\nfile = pathlib.Path(sys.argv[1])\ntext = file.read_text()\n"
            f"{statement}\nfile.write_text(text)\n"
        )
        monkeypatch.setenv("EDITOR", shlex.join([sys.executable, str(script)]))

    return use


def test_a_trace_can_be_added_changed_moved_restored_and_purged(a):
    made = data(a, "add", "--title", "Kiln", "--tag", "x", "--body", "-", input="one\n")
    trace_id = made["id"]
    assert made.keys() >= FIELDS | {"version", "body"}
    run(a, "append", trace_id, "--content", "two")
    run(a, "update", made["path"], "--title", "Oven", "--type", "fact", "--tag", "y")
    (listed,) = data(a, "list", "--tag", "y")
    assert (listed["title"], listed["type"]) == ("Oven", "fact")
    assert run(a, "get", trace_id[:10]).stdout == read(a, made["path"])
    assert "+title: Oven" in run(a, "diff", trace_id).stdout
    assert "+two" in run(a, "diff", trace_id, made["version"], listed["version"]).stdout
    assert data(a, "get", trace_id, "--version", made["version"])["body"] == "one\n"
    for command, area in [
        ("archive", "archive"),
        ("unarchive", "active"),
        ("remove", "trash"),
        ("recover", "active"),
    ]:
        assert data(a, command, trace_id)["area"] == area
    assert data(a, "restore", trace_id, "--version", made["version"])["text"] == made["text"]
    assert len(run(a, "events", trace_id).stdout.splitlines()) == 8
    run(a, "remove", trace_id)
    assert data(a, "purge") == {"purged": [trace_id]}
    assert files(a) == {}


def test_lineage_goes_both_ways(a):
    source = a.add("Source")
    child = data(a, "add", "--title", "Child", "--derived-from", source.id)
    assert data(a, "lineage", child["id"])["derived_from"] == [{"id": source.id, "title": "Source"}]
    assert run(a, "lineage", source.id).stdout == f"{child['id']}\tsource of\tChild\n"


def test_an_update_from_an_old_base_merges_or_is_refused(a):
    trace = a.add("Kiln", "one\n\ntwo\n")
    a.update(trace.id, body="ONE\n\ntwo\n")
    stale = ("update", trace.id, "--base", trace.version, "--body")
    assert data(a, *stale, "one\n\nTWO\n")["body"] == "ONE\n\nTWO\n"
    assert a.get(trace.id).version in run(a, *stale, "uno\n\ntwo\n", code=1).stderr
    assert a.get(trace.id).body == "ONE\n\nTWO\n" and a.status()["divergences"] == 0


def test_edit_saves_what_the_editor_wrote(a, editor):
    trace = a.add("Kiln", "old")
    editor("text = text.replace('old', 'new')")
    assert data(a, "edit", trace.id)["body"] == "new"


def test_resolve_in_an_editor_needs_the_markers_gone(a, b, editor):
    trace = a.add("Kiln", "old\n")
    agree(a, b)
    swap(a, trace.path, "old", "left")
    swap(b, trace.path, "old", "right")
    agree(a, b)
    assert trace.id in run(a, "status").stdout
    editor("pass")
    assert "markers" in run(a, "resolve", trace.id, "--edit", code=1).stderr
    editor("text = ''.join(l for l in text.splitlines(True) if l[0] not in '<=>')")
    assert sorted(data(a, "resolve", trace.id, "--edit")["body"].split()) == ["left", "right"]
    assert len(agree(a, b)) == 1
