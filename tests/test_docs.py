"""The manual covers the product, and its examples run."""

import inspect
import re
import shlex
from pathlib import Path

import click
from support import run

from noema_node import Cortex
from noema_node.cli import noema
from noema_node.frontends.cli import base
from noema_node.frontends.mcp.feed_tools import feed_tools
from noema_node.frontends.mcp.tools import tools
from noema_node.store.config import cortex_md, settings_schema

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def commands(group, prefix):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}"


def test_every_command_is_in_the_manual_and_in_the_help():
    text = page("docs/cli.md")
    assert [c for c in commands(noema, "noema") if not re.search(f"`{c}[ `]", text)] == []
    assert sorted(" ".join(base.TOPICS.values()).split()) == sorted(noema.commands)


def test_every_method_is_in_the_manual_and_its_example_runs(capsys):
    text = page("docs/python.md")
    methods = [name for name, _ in inspect.getmembers(Cortex, inspect.isfunction) if name[0] != "_"]
    assert [name for name in methods if not re.search(f"`{name}[`(]", text)] == ["close"]
    exec(re.search(r"```python\n(.*?)```", text, re.S)[1])
    assert capsys.readouterr().out == "['Kiln']\n"


def test_the_files_that_the_architecture_page_names_exist():
    named = re.findall(r"\b\w+/[\w/]+\.py", page("docs/architecture.md"))
    assert (
        named
        and [n for n in named if not ((ROOT / n).exists() or (ROOT / "noema_node" / n).exists())]
        == []
    )


def test_every_tool_is_in_the_manual():
    assert [name for name in tools | feed_tools if f"`{name}`" not in page("docs/agents.md")] == []


def test_the_example_has_every_setting_and_is_valid(tmp_path):
    text = page("cortex.md.example")
    keys = [key for block in settings_schema.KEYS.values() for key in block]
    assert [key for key in keys if not re.search(rf"(?m)^[ -]*{key}:", text)] == []
    (tmp_path / "cortex.md").write_text(text, encoding="utf-8")
    assert cortex_md.read(tmp_path).warnings == ()


def test_links_lead_somewhere():
    for file in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page(file)):
            target = file.parent / path if path else file
            assert target.exists(), (file, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in page(target).lower(), anchor


def test_the_readmes_examples_run(capsys):
    run(None, "init", "--name", "first")
    for line in re.findall(r"(?m)^noema ((?:add|search|recall|connect) .*)", page("README.md")):
        assert run(None, *shlex.split(line, comments=True)).stdout
    exec(re.search(r"```python\n(.*?)```", page("README.md"), re.S)[1])
    assert capsys.readouterr().out == "Fires at dawn.\n"
