"""Frontmatter as people write it."""

import pytest
from support import agree, reasons, save

from noema_node import NoemaError
from noema_node.model.text.frontmatter import id_in


@pytest.mark.parametrize("text", ["", "---\n---\n", "---\n\n---"])
def test_an_empty_file_or_frontmatter_is_a_trace(a, b, text):
    save(a, "k.md", text)
    assert agree(a, b) == {"traces/k.md": text}
    assert (b.get("k.md").title, b.get("k.md").body) == ("k", "")
    assert b.update("k.md", tags=["x"]).text.count("---") == 2


def test_changing_the_tags_changes_nothing_else(a):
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
        (BOMB, 4),
        ("deep: " + "[" * 40 + "]" * 40 + "\n", 3),
    ],
)
def test_broken_frontmatter_is_text_with_a_warning(a, b, block, line):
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
def test_common_ways_to_write_a_field_are_understood(a, lines, field, value):
    save(a, "k.md", f"---\n{lines}\n---\nBody")
    assert getattr(a.get("k.md"), field) == value
    assert reasons(a) == ""
    assert a.update("k.md", tags=["z"]).tags == ["z"]


def test_prose_between_two_rules_is_body(a):
    text = "---\nJust a line of prose.\n---\nMore prose.\n"
    save(a, "k.md", text)
    assert a.get("k.md").body == text
    assert reasons(a) == ""


@pytest.mark.parametrize(
    "text",
    [
        "---\nid: a\n---\n",
        "\ufeff\r\n---\r\nID : a\r\n---\r\n",
        '---\n"\\x69d": a\n---\n',
        "---\n{id: a}\n---\n",
        "---\nid: a\nbroken: [\n---\n",
        "---\nid: a\n\nNo closing line.\n",
    ],
)
def test_an_id_is_found_however_it_is_written(text):
    assert id_in(text) == "a"
    assert id_in("---\nvalid: a\n---\nid: a\n") == ""
