"""Trace files as people write them."""

import pytest
from support import agree, files, read, reasons, run, save

from noema_node import NoemaError
from noema_node.model import names

CLEAN = "---\ntitle: Kiln\ntype: decision\ntags: [a, b]\n---\n\nFires at dawn.\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n\n" + CLEAN,
        CLEAN.replace("---\n", "--- \n"),
        "\ufeff\r\n" + CLEAN.replace("\n", "\r\n").rstrip(),
    ],
)
def test_t1_ways_of_saving_read_alike_and_keep_their_bytes(a, b, text):
    save(a, "k.md", text)
    assert agree(a, b) == {"traces/k.md": text}
    trace = b.get("k.md")
    assert (trace.title, trace.type, trace.tags) == ("Kiln", "decision", ["a", "b"])
    assert trace.body.strip() == "Fires at dawn."
    b.update(trace.id, tags=["c"])
    assert agree(a, b) == {"traces/k.md": text.replace("[a, b]", "[c]")}


@pytest.mark.parametrize("text", ["", "---\n---\n", "---\n\n---"])
def test_t1_an_empty_file_or_frontmatter_is_a_trace(a, b, text):
    save(a, "k.md", text)
    assert agree(a, b) == {"traces/k.md": text}
    assert (b.get("k.md").title, b.get("k.md").body) == ("k", "")
    assert b.update("k.md", tags=["x"]).text.count("---") == 2


def test_t1_an_append_uses_the_files_line_ending(a):
    save(a, "k.md", "one\r\ntwo")
    assert a.append("k.md", "three\nfour").text == "one\r\ntwo\r\nthree\r\nfour\r\n"


def test_t2_changing_the_tags_changes_nothing_else(a):
    text = (
        "---\nstart: 12:30\nlang: no\n# why\nrev: 1.10\ntags: [old]  # mine\n"
        "due: 2031-02-30\nnested:\n  tags: [deep]\n---\nBody\n"
    )
    save(a, "k.md", text)
    assert a.update("k.md", tags=["new", "no"]).text == text.replace("[old]", '[new, "no"]')


BOMB = "a: &a [x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("block", "line"),
    [
        ("title: Plan: phase two\n", 3),
        ("title: *draft*\n", 3),
        ("tags:\n\t- a\n", 4),
        ("created: {{date}}\n", 3),
        (BOMB, 4),
        ("deep: " + "[" * 40 + "]" * 40 + "\n", 3),
    ],
)
def test_t3_broken_frontmatter_is_text_with_a_warning(a, b, block, line):
    text = f"---\nmood: porcelain\n{block}---\nFires at dawn.\n"
    save(a, "k.md", text)
    assert agree(a, b) == {"traces/k.md": text}
    assert b.search("porcelain") and b.search("dawn")
    assert f"traces/k.md: the frontmatter does not parse at line {line}" in reasons(b)
    with pytest.raises(NoemaError, match=f"line {line}"):
        b.update("k.md", tags=["x"])
    assert b.append("k.md", "More.").text == text + "More.\n"


@pytest.mark.parametrize(
    ("lines", "field", "value"),
    [
        ("tags: a, b", "tags", ["a", "b"]),
        ('tags: "#a #b"', "tags", ["a", "b"]),
        ("tags:\n  - a\n  - b", "tags", ["a", "b"]),
        ("tags:", "tags", []),
        ("Tags: [a, b]", "tags", ["a", "b"]),
        ("type: Decision", "type", "decision"),
        ("type: recipe", "type", "note"),
        ("created: 2026-03-29", "created", "2026-03-29T00:00:00Z"),
    ],
)
def test_t4_fields_are_read_as_meant(a, lines, field, value):
    save(a, "k.md", f"---\n{lines}\n---\nBody")
    assert getattr(a.get("k.md"), field) == value
    assert reasons(a) == ""
    assert a.update("k.md", tags=["z"]).tags == ["z"]


def test_t5_prose_between_two_rules_is_body(a):
    text = "---\nJust a line of prose.\n---\nMore prose.\n"
    save(a, "k.md", text)
    assert a.get("k.md").body == text
    assert reasons(a) == ""


def test_t6_any_title_gets_its_own_safe_id(a):
    titles = ["Read/write split", "温室", "???", "x" * 500, "one\n---\ntwo", "Kiln", "Kiln", "no"]
    made = [a.add(title, str(number)) for number, title in enumerate(titles)]
    assert len(files(a)) == len(titles)
    for number, trace in enumerate(made):
        assert names.is_dated_id(trace.id) and trace.path == f"traces/{trace.id}.md"
        assert (a.get(trace.id).title, a.get(trace.id).body) == (titles[number], str(number))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_t7_other_encodings_are_held(a, encoding):
    content = "Café à midi".encode(encoding)
    file = save(a, "k.md", content)
    assert "traces/k.md: it is not UTF-8" in reasons(a, "held")
    assert a.list() == [] and file.read_bytes() == content
    save(a, "k.md", "Café")
    assert reasons(a, "held") == "" and len(a.list()) == 1


def test_t8_wikilinks_are_links_except_in_code(a):
    for name in ("Kiln", "Oven", "Wheel", "Inline", "Fenced"):
        save(a, f"tools/{name}.md", "text")
    save(a, "k.md", "[[Kiln]] [[oven|x]] [[Wheel#Use]] [[Lost]] `[[Inline]]`\n```\n[[Fenced]]\n```")
    assert [link["title"] for link in a.lineage("k.md")["links"]] == ["Kiln", "Oven", "Wheel", None]
    assert [link["title"] for link in a.lineage("tools/Oven.md")["backlinks"]] == ["k"]
    assert a.lineage("tools/Fenced.md")["backlinks"] == []


def test_t9_escapes_and_markup_are_shown_as_text(a, monkeypatch):
    trace = a.add("[red]kiln[/red] \x1b[2J\x9b0m", "kiln \x1b]0;title\x07")
    monkeypatch.setattr("noema_node.frontends.cli.output.is_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    for command in (["list"], ["search", "kiln"], ["get", trace.id], ["list", "--json"]):
        shown = run(a, *command).stdout
        assert "[red]kiln[/red]" in shown
        assert not {"\x1b", "\x9b", "\x07"} & set(shown)


def test_a_trace_over_the_limit_is_refused_or_held(a):
    with pytest.raises(NoemaError, match="4 MiB"):
        a.add("Big", "x" * (4 << 20))
    save(a, "big.md", "x" * ((4 << 20) + 1))
    assert "4 MiB" in reasons(a, "held")
    assert len(read(a, "big.md")) > 4 << 20 and a.events() == []
