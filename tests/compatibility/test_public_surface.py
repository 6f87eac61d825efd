"""A program written against the first release keeps working.

When today's surface fails here, mend the product. The frozen file changes only when the probe
learns to see more, and is then made again by the release, as `surface.py` describes.
"""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import field, make_dataclass
from pathlib import Path

import click
import pytest
import release
from probe import declared, served
from probe.compare import breaks
from probe.shapes import shape

HERE = Path(__file__).parent
FROZEN_TEXT = (HERE / f"surface-{release.COMMIT}.json").read_text(encoding="utf-8")
FROZEN = json.loads(FROZEN_TEXT)

posix = pytest.mark.skipif(sys.platform == "win32", reason="The probe needs a POSIX shell.")


def probe(python, home):
    command = [python, HERE / "surface.py"]
    options = {"cwd": home, "env": release.environment(home), "timeout": 300}
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert result.stdout, result.stderr
    return result


@posix
def test_todays_surface_covers_the_releases(home):
    result = probe(sys.executable, home)
    found = breaks(FROZEN, json.loads(result.stdout))
    if found or result.returncode:
        pytest.fail("\n".join([result.stderr, *found]), pytrace=False)


@posix
def test_the_frozen_surface_is_what_the_release_gives(home):
    result = probe(release.interpreter(), home)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == FROZEN
    assert result.stdout == FROZEN_TEXT


def test_the_frozen_surface_has_a_result_for_every_command_method_and_tool():
    wanted = []
    for path, facts in FROZEN.items():
        if path.startswith("command ") and path.endswith(" --json"):
            wanted.append("json" + path.removeprefix("command").removesuffix(" --json"))
        elif facts.get("kind", "").endswith("method") and "__" not in path:
            wanted.append("result" + path.removeprefix("python"))
        elif "readOnlyHint" in facts:
            wanted.append(f"{path} result")
    assert {path.split()[0] for path in wanted} == {"json", "result", "mcp"}
    assert [path for path in wanted if "shape" not in FROZEN.get(path, {})] == []


def function(parameters, returns=""):
    scope = {"Iterable": Iterable, "Sequence": Sequence}
    exec(f"def f({parameters}){returns}: ...", scope)
    return declared.signature("f", scope["f"])


def record(*fields, frozen=True):
    return declared.python_class("R", make_dataclass("R", fields, frozen=frozen))


def holder(*bases, **members):
    return declared.python_class("C", type("C", bases, members))


def command(*parameters):
    return declared.command("c", click.Command("c", params=[*parameters]))


def option(*more, **settings):
    return command(click.Option(["--x", *more], **settings))


def arguments(*required):
    return command(*(click.Argument([f"a{n}"], required=r) for n, r in enumerate(required)))


def group(*names):
    return declared.command("c", click.Group("c", [*map(click.Command, names)]))


def tool(*required, **properties):
    return served.schema("t", {"type": "object", "properties": properties, "required": [*required]})


def output(value):
    return {"o": {"shape": shape([value])}}


TEXT = {"type": "string"}
BREAKS = {
    "parameter removed": (function("a, b=1"), function("a"), "f(b): is gone"),
    "parameter renamed": (function("a=1"), function("b=1"), "f(a): is gone"),
    "parameters reordered": (function("a, b"), function("b, a"), "f(a): position"),
    "parameter inserted": (function("a=1"), function("b=1, a=1"), "f(a): position"),
    "made keyword-only": (function("a"), function("*, a"), "f(a): position"),
    "made positional-only": (function("a"), function("a, /"), "f(a): keyword"),
    "default changed": (function("a=0"), function("a=False"), "f(a): default"),
    "default removed": (function("a=1"), function("a"), "f: required"),
    "required parameter added": (function("a"), function("a, *, b"), "f: required"),
    "parameter narrowed": (function("a: str | None"), function("a: str"), "f(a): accepts"),
    "result widened": (function("", "-> str"), function("", "-> str | None"), "f: returns"),
    "field removed": (record(("a", str), ("b", str)), record(("a", str)), "R.b: is gone"),
    "field retyped": (record(("a", list)), record(("a", tuple)), "R.a: returns"),
    "required field added": (record(("a", str)), record(("a", str), ("b", str)), "R: required"),
    "record thawed": (record(("a", str)), record(("a", str), frozen=False), "R: frozen"),
    "base dropped": (holder(ValueError), holder(Exception), "C: bases"),
    "property made a method": (holder(a=property(lambda _: 1)), holder(a=lambda _: 1), "C.a: kind"),
    "command removed": (group("a", "b"), group("a"), "c b: is gone"),
    "flag spelling removed": (option("-x"), option(), "c -x: is gone"),
    "flag given a value": (option(is_flag=True), option(), "c --x: takes"),
    "option retyped": (option(), option(type=int), "c --x: takes"),
    "option no longer repeats": (option(multiple=True), option(), "c --x: repeats"),
    "option's default changed": (option(default=1), option(default=2), "c --x: default"),
    "option made required": (option(), option(required=True), "c: required"),
    "choices imposed": (option(), option(type=click.Choice("a")), "c --x: choices"),
    "choice removed": (
        option(type=click.Choice("ab")),
        option(type=click.Choice("a")),
        "c --x: choices",
    ),
    "range narrowed": (
        option(type=click.IntRange(0, 9)),
        option(type=click.IntRange(0, 8)),
        "c --x: maximum",
    ),
    "argument made required": (arguments(False), arguments(True), "c: required"),
    "argument removed": (arguments(True, False), arguments(True), "c <2>: is gone"),
    "key removed": (output({"a": [{"b": 1}]}), output({"a": [{}]}), "o $.a[].b: is gone"),
    "key retyped": (output({"a": 1}), output({"a": True}), "o $.a: was int"),
    "key made nullable": (output([{"a": 1}]), output([{"a": 1}, {"a": None}]), "o $[].a: was"),
    "key made optional": (output([{"a": 1}]), output([{"a": 1}, {}]), "o $[].a: was"),
    "list wrapped": (output([1]), output({"items": [1]}), "o $: was list"),
    "tool argument removed": (tool(a=TEXT), tool(), "t.a: is gone"),
    "tool argument retyped": (tool(a=TEXT), tool(a={"type": "integer"}), "t.a: type"),
    "tool argument made required": (tool(a=TEXT), tool("a", a=TEXT), "t: required"),
    "tool argument limited": (tool(a=TEXT), tool(a=TEXT | {"enum": ["x"]}), "t.a: choices"),
    "minimum raised": (tool(a={"minimum": 0}), tool(a={"minimum": 1}), "t.a: minimum"),
}
ADDITIONS = {
    "optional parameter": (function("a"), function("a, b=1, *, c=2")),
    "default given": (function("a"), function("a=1")),
    "keyword made positional too": (function("*, a=1"), function("a=1")),
    "parameter widened": (function("a: Sequence[str]"), function("a: Iterable[str] | None")),
    "optional field": (record(("a", str)), record(("a", str), ("b", str, field(default="")))),
    "nearer base": (holder(Exception), holder(ValueError)),
    "command": (group("a"), group("a", "b")),
    "flag spelling": (option(), option("-x")),
    "choice": (option(type=click.Choice("a")), option(type=click.Choice("ab"))),
    "wider range": (option(type=click.IntRange(1, 8)), option(type=click.IntRange(0))),
    "optional argument": (arguments(True), arguments(False, False)),
    "key": (output({"a": [{"b": 1}]}), output({"a": [{"b": 2, "c": 3}], "d": None})),
    "tool argument": (tool("a", a=TEXT), tool(a=TEXT | {"description": "New."}, b=TEXT)),
}


@pytest.mark.parametrize("case", BREAKS)
def test_a_break_is_reported_by_its_path(case):
    old, new, expected = BREAKS[case]
    assert breaks(old, old) == []
    assert any(line.startswith(expected) for line in breaks(old, new)), breaks(old, new)


@pytest.mark.parametrize("case", ADDITIONS)
def test_an_addition_is_no_break(case):
    old, new = ADDITIONS[case]
    assert old != new
    assert breaks(old, new) == []


@pytest.mark.parametrize(
    ("path", "fact", "value"),
    [
        ("exit refusal", "code", 2),
        ("error for a stale base", "bases", ["NoemaError"]),
        ("http GET /healthz", "status", 204),
        ("metric noema_peer_up", "labels", ["name"]),
        ("mcp stdio get_trace", "readOnlyHint", False),
        ("mcp http --read-only", "offers_writes", True),
    ],
)
def test_a_changed_or_missing_answer_is_the_only_break_reported(path, fact, value):
    (line,) = breaks(FROZEN, FROZEN | {path: FROZEN[path] | {fact: value}})
    assert line.startswith(f"{path}: {fact} was")
    without = {other: facts for other, facts in FROZEN.items() if other != path}
    assert breaks(FROZEN, without) == [f"{path}: is gone"]
