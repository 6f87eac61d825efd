"""What commands print: errors, empty results, encodings and escapes."""

import json
import shlex
import subprocess

import pytest
from support import NOEMA, run, save, sync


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


def test_output_is_utf8_whatever_the_locale(a, monkeypatch):
    a.add("温室")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    said = subprocess.check_output([*NOEMA, "list", "--json", "--cortex", a.path])
    assert json.loads(said.decode())[0]["title"] == "温室"


def test_an_empty_export_or_pack_gives_its_cause(a, home):
    a.add("Kiln", "It fires at dawn. " * 10)
    result = run(a, "export", "agents-md", "--into", home / "AGENTS.md")
    assert "not written" in result.stdout and "nothing to export" in result.stderr
    assert "fits the budget" in run(a, "recall", "kiln", "--budget", 20).stderr
    assert "budget" not in run(a, "recall", "wheel", "--budget", 20).stderr


def test_escapes_and_markup_are_shown_as_text(a, monkeypatch):
    trace = a.add("[red]kiln[/red] \x1b[2J\x9b0m", "kiln \x1b]0;title\x07")
    monkeypatch.setattr("noema_node.frontends.cli.output.is_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    for command in (["list"], ["search", "kiln"], ["get", trace.id], ["list", "--json"]):
        shown = run(a, *command).stdout
        assert "[red]kiln[/red]" in shown
        assert not {"\x1b", "\x9b", "\x07"} & set(shown)


def test_a_terminal_gets_prose_in_whole_words_and_long_lists_cut_short(a, b, monkeypatch):
    for n in range(23):
        for cortex in (a, b):
            save(cortex, f"{n}.md", f"Note {n}.\n")
    a.sync()
    b.sync()
    sync(a, b)
    assert run(a, "undo", "--since", "1h", "--dry-run").stderr.count("Left alone") == 23
    monkeypatch.setattr("noema_node.frontends.cli.output.is_terminal", lambda: True)
    monkeypatch.setattr("noema_node.frontends.cli.history.may_ask", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    said = run(a, "undo", "--since", "1h", "--dry-run").stderr
    assert said.count("Left alone") == 20 and "3 more left alone" in said
    saving = run(a, "connect", "claude-code").stdout.split("\n\n")[1]
    assert ".noema-no-capture" in saving and max(map(len, saving.splitlines())) <= 60
