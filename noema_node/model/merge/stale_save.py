"""Tell whether a saved text was written without what had arrived in its file.

This decides only which parents an event names, so it is no part of the format.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from noema_node.model.merge.rule2 import diff, keys, snapshot, words
from noema_node.model.merge.rule2.diff import Edit
from noema_node.model.merge.rule2.words import START, WORD
from noema_node.model.text.trace import Doc

_MOST_COMPARED = 2500


def essence(text: str) -> str:
    """A marked text, without what editors and their plugins change unasked."""
    form, body = snapshot.take_apart(Doc("", "", text))
    lines = (line for line in words.lines(form.head)[1:-1] if not keys.is_stamp(line))
    return words.marked("".join(lines)) + body


def adds_words(earlier: str, saved: str) -> bool:
    return bool(Counter(WORD.findall(saved)) - Counter(WORD.findall(earlier)))


class Comparison(NamedTuple):
    """`distance` is the size of the save as an edit of the earlier text."""

    lacks_any: bool
    distance: int


def compare(earlier: str, current: str, saved: str) -> Comparison | None:
    """How a save stands to the changes from `earlier` to `current`. None if it has any of them.

    A word that both replaced says nothing, since the writer may have corrected what arrived.
    """
    own = diff.edits(earlier, saved)
    own_lines = [*_lines_written(earlier, own)]
    ends, known, dropped = [edit.end for edit in own], {*own_lines}, 0
    comparisons = _MOST_COMPARED
    for arrived in diff.edits(earlier, current):
        old = earlier[arrived.start : arrived.end]
        if not WORD.search(old + arrived.new):
            continue
        there = [*_touching(own, ends, arrived)]
        covered = sum(min(e.end, arrived.end) - max(e.start, arrived.start) for e in there)
        is_removed = bool(old) and 2 * covered > len(old)
        if arrived.new.startswith(START):
            lines = [line for line in words.lines(arrived.new) if WORD.search(line)]
            comparisons -= len(lines) * len(own_lines)
            is_kept = not known.isdisjoint(lines) or (
                comparisons > 0 and any(_is_edit_of(a, b) for a in lines for b in own_lines)
            )
        else:
            is_kept = any(_is_edit_of(arrived.new, edit.new) for edit in there)
        if is_kept or (is_removed and not WORD.search(arrived.new)):
            return None
        is_longer = len(WORD.findall(arrived.new)) >= len(WORD.findall(old)) + 3
        dropped += not is_removed or is_longer
    return Comparison(dropped > 0, sum(edit.end - edit.start + len(edit.new) for edit in own))


def _touching(edits: Sequence[Edit], ends: list[int], other: Edit) -> Iterator[Edit]:
    for number in range(bisect_left(ends, other.start), len(edits)):
        if edits[number].start > other.end:
            return
        yield edits[number]


def _lines_written(earlier: str, edits: Sequence[Edit]) -> Iterator[str]:
    """The lines that a save added, and those that it wrote over older ones."""
    for start, end, new in edits:
        is_whole = new.startswith(START) or (
            earlier[start - 1 : start],
            earlier[end : end + 1],
        ) == (START, "\n")
        yield from words.lines(START + new.strip(START + "\n") + "\n") if is_whole else ()


def _is_edit_of(arrived: str, written: str) -> bool:
    """Whether a text has most of the words that arrived, or all but a typo."""
    theirs, ours = WORD.findall(arrived), WORD.findall(written)
    if 2 * (Counter(theirs) & Counter(ours)).total() > len(theirs):
        return True
    one, other = "".join(theirs), "".join(ours)
    same = words.common_start(one, other) + words.common_start(one[::-1], other[::-1])
    return same >= max(6, 0.75 * len(one))
