import json
import os
import shlex
import subprocess
import sys

import pytest
from support import NOEMA, Served, agree, data, files, read, run, save, swap, until

from noema_node import Cortex
from noema_node.store.config import registry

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


def test_a_traces_life(a):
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


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("get nothing", 1, "noema search"),
        ("get 2", 1, "matches several"),
        ("remove 2", 1, "whole id"),
        ("add --title ' '", 1, "needs a title"),
        ("add --title x --type recipe", 2, "decision"),
        ("update k.md", 2, "at least one"),
        ("get k.md --version abcdef", 1, "noema events"),
        ("resolve k.md --keep-both", 1, "no divergence"),
        ("resolve k.md", 2, "one of"),
        ("federation add-peer x not-a-url", 1, "http://"),
        ("federation pause-peer x", 1, "no peer named"),
        ("federation sync", 1, "add-peer"),
        ("list --cortex nowhere", 1, "noema cortex list"),
        ("init --name ../x", 1, "cannot be a name"),
    ],
)
def test_an_error_gives_the_next_step(a, arguments, code, words):
    a.add("One")
    a.add("Two")
    save(a, "k.md", "text")
    result = run(a, *shlex.split(arguments), "--json", code=code)
    assert words in result.stderr and result.stdout == ""


def test_the_cortex_is_the_flag_the_variable_the_folder_or_the_default(tmp_path, monkeypatch):
    assert "noema up" in run(None, "list", code=1).stderr
    for name in ("first", "used", "around", "variable", "flag"):
        run(None, "init", "--name", name, "--path", tmp_path / name)
    assert data(None, "status")["name"] == "first"
    run(None, "use", "used")
    assert data(None, "status")["name"] == "used"
    monkeypatch.chdir(tmp_path / "around/traces")
    assert data(None, "status")["name"] == "around"
    monkeypatch.setenv("NOEMA_CORTEX", "variable")
    assert data(None, "status")["name"] == "variable"
    assert data(None, "status", "--cortex", "flag")["name"] == "flag"
    assert [c["name"] for c in data(None, "cortex", "list") if c["default"]] == ["used"]


def test_up_makes_a_cortex_and_watches_it(tmp_path, stack):
    class Folder:
        path = tmp_path / "notes"

    node = stack.enter_context(Served(Folder, command=["up", str(Folder.path), "--port", "0"]))
    assert node.url
    cortex = stack.enter_context(Cortex(Folder.path))
    save(cortex, "k.md", "text")
    until(lambda: cortex._engine.files.count())
    assert node.stop() == 0
    assert "search kiln" in node.log


def test_the_demo_runs_and_cleans_up(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    said = subprocess.run([*NOEMA, "demo"], capture_output=True, check=True).stdout.decode()
    assert "identical on both nodes" in said
    assert list(scratch.iterdir()) == []


def test_output_is_utf8_whatever_the_locale(a, monkeypatch):
    a.add("温室")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    said = subprocess.check_output([*NOEMA, "list", "--json", "--cortex", a.path])
    assert json.loads(said.decode())[0]["title"] == "温室"


def test_the_shell_completes_commands_choices_ids_and_cortexes():
    def complete(line):
        asking = {
            "_NOEMA_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return subprocess.check_output(NOEMA, env=os.environ | asking, text=True).split()

    assert complete("noema fed") == ["plain,federation"]
    assert complete("noema add --type de") == ["plain,decision"]
    assert complete("noema get 2") == []
    for name in ("work", "other"):
        run(None, "init", "--name", name)
    made = data(None, "add", "--title", "Kiln", "--cortex", "other")
    assert complete("noema list --cortex ot") == ["plain,other"]
    assert complete("noema use ot") == ["plain,other"]
    (key := registry.find("other") / "noema-signing.key").unlink()
    assert complete("noema --cortex other events 2") and not key.exists()
    assert complete("noema --cortex other get 2") == [f"plain,{made['id']}"]
    assert complete("noema get 2") == []


def test_commands_say_which_cortex_is_meant():
    assert "still" not in run(None, "init", "--name", "own").stderr
    assert "noema use" in run(None, "init", "--name", "team").stderr
    run(None, "add", "--title", "Private")
    said = run(None, "invite", "--host", "127.0.0.1").stderr
    refused = run(None, "connect", "codex", "--cortex", "team", "--also", "team", code=1)
    assert "only to read" in refused.stderr
    assert "To share all of own" in said and "1 trace" in said


def test_an_empty_export_or_pack_gives_its_cause(a, home):
    a.add("Kiln", "It fires at dawn. " * 10)
    result = run(a, "export", "agents-md", "--into", home / "AGENTS.md")
    assert "not written" in result.stdout and "nothing to export" in result.stderr
    assert "fits the budget" in run(a, "recall", "kiln", "--budget", 20).stderr
    assert "budget" not in run(a, "recall", "wheel", "--budget", 20).stderr
