"""Properties of the three-way merge.

A file is generated in pieces. Each piece says what the base, the two sides and the merged file have
in its place, so the expected text comes from joining pieces and never from comparing texts.
"""

from typing import NamedTuple

import pytest
from awkward_text import FILES
from hypothesis import given, settings
from hypothesis import strategies as st

from noema_node.model.merge.rule1 import diff3, three_way


@given(FILES, FILES, FILES)
def test_any_three_texts_merge_or_conflict(base, newer, older):
    assert (
        three_way.merge(base, newer, base) == newer and three_way.merge(base, base, older) == older
    )
    assert isinstance(three_way.merge(base, newer, older), str | None)
    assert isinstance(three_way.merge_unrelated(newer, older), str | None)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=8)


@given(LINES, LINES, LINES, st.integers(0, 8), st.integers(0, 8))
def test_a_merge_keeps_what_each_side_added(base, newer, older, here, there):
    newer.insert(here, "mine\n")
    older.insert(there, "theirs\n")
    merged = diff3.merge(*map("".join, (base, newer, older)))
    assert merged is None or (merged.count("mine"), merged.count("theirs")) == (1, 1)


class Piece(NamedTuple):
    base: str
    newer: str
    older: str
    merged: str


def kept(text):
    return Piece(text, text, text, text)


def joined(*pieces):
    return Piece(*("".join(texts) for texts in zip(kept(""), *pieces, strict=True)))


def edited(old, new, by):
    """`by` has the sides that made the edit."""
    sides = (new if side in by else old for side in ("newer", "older"))
    return Piece(old, *sides, new if by else old)


def merge(piece):
    return three_way.merge(piece.base, piece.newer, piece.older)


def file(keys, body):
    return joined(kept("---\ntitle: Kiln\n"), keys, kept("---\n"), body)


ONE_SIDE = st.sampled_from([("newer",), ("older",), ()])
BOTH = ("newer", "older")
ANY_SIDES = ONE_SIDE | st.just(BOTH)
# Replace a line, make two of it, delete it, or insert one above it.
LINE_EDITS = st.sampled_from(["new {0}\n", "new {0}\nmore {0}\n", "", "new {0}\nline {0}\n"])


@st.composite
def line_edits(draw, name="a"):
    """Each line is unique, since among equal lines an edit has no single place."""
    pieces = []
    for number in range(draw(st.integers(2, 8))):
        label, by = f"{name}{number}", draw(ANY_SIDES)
        piece = edited(f"line {label}\n", draw(LINE_EDITS).format(label), by)
        # Edits to adjacent lines count as one, so a shared edit has to stand apart to be equal.
        apart = [kept(f"above {label}\n"), piece, kept(f"below {label}\n")]
        pieces += apart if by == BOTH else [piece]
    return joined(*pieces)


@st.composite
def key_edits(draw):
    """Keys are changed or removed in place. New ones follow, those of the newer side first."""
    pieces = []
    for number in range(draw(st.integers(2, 5))):
        new = draw(st.sampled_from(["{}: new\n", "{}: new  # why\n", "{}:\n  inner: 1\n", ""]))
        pieces.append(edited(f"key{number}: old\n", new.format(f"key{number}"), draw(ANY_SIDES)))
    for by in (BOTH, ("newer",), ("older",)):
        if draw(st.booleans()):
            pieces.append(edited("", f"{'_'.join(by)}: added\n", by))
    return joined(*pieces)


@st.composite
def tag_edits(draw):
    """Tags are removed in place. New ones follow, those of the older side first."""
    pieces = [kept("stays ")]
    pieces += [edited(f"old{n} ", "", draw(ANY_SIDES)) for n in range(draw(st.integers(0, 4)))]
    for by in (BOTH, ("older",), ("newer",)):
        pieces += [edited("", f"{'-'.join(by)}{n} ", by) for n in range(draw(st.integers(0, 2)))]
    start, between, end = draw(st.sampled_from([(" [", ", ", "]"), ("\n  - ", "\n  - ", "")]))
    return Piece(*(f"tags:{start}{between.join(tags.split())}{end}\n" for tags in joined(*pieces)))


@st.composite
def appends(draw):
    newer, older = (
        "".join(f"{side} {number}\n" for number in range(draw(st.integers(1, 3)))) for side in BOTH
    )
    return joined(kept("last line\n"), Piece("", newer, older, older + newer))


@given(line_edits())
def test_edits_to_separate_lines_all_apply(body):
    assert merge(body) == body.merged


@given(key_edits())
def test_edits_to_separate_keys_all_apply(keys):
    whole = file(keys, kept("body\n"))
    assert merge(whole) == whole.merged


@given(tag_edits())
def test_tags_merge_as_a_set(tags):
    whole = file(tags, kept("body\n"))
    assert merge(whole) == whole.merged


@given(LINES, appends())
def test_appends_from_both_sides_stay_with_the_older_first(lines, appended):
    body = joined(kept("".join(lines)), appended)
    assert merge(body) == body.merged


@given(tag_edits(), key_edits(), line_edits(), appends(), ANY_SIDES)
def test_all_kinds_of_edit_merge_at_once_and_keep_a_change_of_line_endings(
    tags, keys, lines, appended, crlf_by
):
    whole = file(joined(tags, keys), joined(lines, appended))
    whole = Piece(*map(str.replace, whole, "\n" * 4, edited("\n", "\r\n", crlf_by)))
    assert merge(whole) == whole.merged


# The base, and what each of the two sides made of it.
LINE_CLASHES = {
    "changed twice": ("x\n", "one\n", "other\n"),
    "changed and deleted": ("x\n", "one\n", ""),
    "inserted at one place": ("", "one\n", "other\n"),
    "ranges that overlap": ("x\ny\nz\n", "one\nz\n", "x\nother\n"),
    "changed within a deleted range": ("x\ny\nz\n", "", "x\nother\nz\n"),
    "inserted within a deleted range": ("x\ny\n", "", "x\nother\ny\n"),
}
KEY_CLASHES = {
    "changed twice": ("x: old\n", "x: one\n", "x: other\n"),
    "changed and removed": ("x: old\n", "x: one\n", ""),
    "added twice": ("", "x: one\n", "x: other\n"),
}
# The edits around a clash matter less than its kind.
FEWER = settings(max_examples=settings.default.max_examples // 10)


def either_way(base, one, other):
    return [Piece(base, one, other, ""), Piece(base, other, one, "")]


@pytest.mark.parametrize("clash", LINE_CLASHES)
@FEWER
@given(line_edits("a"), line_edits("b"))
def test_different_edits_to_the_same_lines_do_not_merge(clash, above, below):
    for piece in either_way(*LINE_CLASHES[clash]):
        assert merge(joined(above, kept("start\n"), piece, kept("end\n"), below)) is None


@pytest.mark.parametrize("clash", KEY_CLASHES)
@FEWER
@given(key_edits())
def test_different_edits_to_the_same_key_do_not_merge(clash, keys):
    for piece in either_way(*KEY_CLASHES[clash]):
        assert merge(file(joined(piece, keys), kept("body\n"))) is None
