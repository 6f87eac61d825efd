"""Tell whether a saved text was written without what had arrived in its file.

This decides only which parents an event names, so it is no part of the format.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from noema_node.model.merge.rule2 import diff, keys, snapshot, words
from noema_node.model.merge.rule2.diff import Edit
from noema_node.model.merge.rule2.words import START, TOKEN, WORD
from noema_node.model.text.trace import Doc

_MOST_COMPARED = 2500
# A heading, a label, a question or a key, such as a template has.
_IS_PROMPT = re.compile(rf"^{START}(?:#{{1,6}} |[\w-]+:\s)|[:?][*_ ]*$")


def essence(text: str) -> str:
    """A marked text, without what editors and their plugins change unasked."""
    form, body = snapshot.take_apart(Doc("", "", text))
    lines = (line for line in words.lines(form.head)[1:-1] if not keys.is_stamp(line))
    return words.marked("".join(lines)) + body


class Comparison(NamedTuple):
    """Of the changes that arrived, a save lacks some, has `kept` some, and has `replaced` others.

    `distance` is the size of the save as an edit of the earlier text.
    """

    lacks: int
    kept: int
    replaced: int
    distance: int


def compare(earlier: str, current: str, saved: str) -> Comparison | None:
    """How a save stands to the changes from `earlier` to `current`. None if it seems to edit them.

    Two writers may well add the same heading, or lines that are alike. That proves nothing.
    """
    own = diff.edits(earlier, saved)
    own_lines = [*_lines_written(earlier, own)]
    ends, known, found = [edit.end for edit in own], {*own_lines}, Counter[str]()
    comparisons = _MOST_COMPARED
    for arrived in diff.edits(earlier, current):
        old = earlier[arrived.start : arrived.end]
        if not WORD.search(old + arrived.new):
            continue
        there = [*_touching(own, ends, _reach(earlier, arrived))]
        is_removed = bool(old) and _is_removed(earlier, arrived, there)
        if not WORD.search(arrived.new):
            found["alike" if is_removed else "lacks"] += 1
        elif arrived.new.startswith(START):
            for line in filter(WORD.search, words.lines(arrived.new)):
                comparisons -= len(own_lines)
                if line in known:
                    found["alike" if _IS_PROMPT.search(line) else "kept"] += 1
                elif comparisons > 0 and any(_is_edit_of(line, mine) for mine in own_lines):
                    found["alike"] += 1
                else:
                    found["lacks"] += 1
        elif any(_is_edit_of(arrived.new, new) for new in _alone_and_together(there)):
            found["kept"] += 1
        else:
            is_longer = len(WORD.findall(arrived.new)) >= len(WORD.findall(old)) + 3
            found["replaced" if is_removed and not is_longer else "lacks"] += 1
    if found["alike"] and not (found["lacks"] or found["kept"]):
        return None
    distance = sum(edit.end - edit.start + len(edit.new) for edit in own)
    return Comparison(found["lacks"], found["kept"], found["replaced"], distance)


def only_adds_lines(current: str, saved: str) -> bool:
    """Then no text that arrived can be lost, whichever version the save is taken to edit."""
    return all(e.start == e.end and e.new.startswith(START) for e in diff.edits(current, saved))


def _reach(text: str, edit: Edit) -> Edit:
    """All the places at which a diff could report words that were only added or only removed.

    It may put them before a space or after it, or on either side of a word that they repeat.
    """
    old = text[edit.start : edit.end]
    if (old and edit.new) or "\n" in (changed := old + edit.new):
        return edit
    is_repeated, most = {" ", *TOKEN.findall(changed)}.__contains__, len(changed) + 2
    before = TOKEN.findall(text, max(0, edit.start - most), edit.start)
    after = TOKEN.findall(text, edit.end, edit.end + most)
    left, right = (sum(map(len, takewhile(is_repeated, side))) for side in (before[::-1], after))
    return Edit(edit.start - left, edit.end + right, edit.new)


def _is_removed(text: str, arrived: Edit, own: Sequence[Edit]) -> bool:
    """Whether the save changes most of the same text, or removes the same words beside it."""
    covered = sum(max(0, min(e.end, arrived.end) - max(e.start, arrived.start)) for e in own)
    if 2 * covered > arrived.end - arrived.start:
        return True
    gone = _words_removed(text, [arrived]) if own and not arrived.new else None
    return bool(gone and gone <= _words_removed(text, own))


def _words_removed(text: str, edits: Sequence[Edit]) -> Counter[str]:
    old = Counter(word for edit in edits for word in WORD.findall(text, edit.start, edit.end))
    return old - Counter(word for edit in edits for word in WORD.findall(edit.new))


def _alone_and_together(edits: Sequence[Edit]) -> list[str]:
    """A diff may split added words at one that the text had already."""
    return [*(edit.new for edit in edits), " ".join(edit.new for edit in edits)] if edits else []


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
    """Whether a text has all the words that arrived, all but a few of many, or all but a typo."""
    theirs, ours = Counter(WORD.findall(arrived)), Counter(WORD.findall(written))
    gone, new = theirs - ours, ours - theirs
    spelled = sum(count for word, count in theirs.items() if words.LETTER.match(word))
    if 6 * gone.total() <= spelled + len(words.UNSPACED.findall(arrived)) // 2:
        return True
    if gone.total() != 1 or new.total() != 1:
        return False
    (one,), (other,) = gone, new
    same = words.common_start(one, other) + words.common_start(one[::-1], other[::-1])
    return (
        one.isalpha()
        and other.isalpha()
        and (sorted(one) == sorted(other) or same >= max(4, len(one) - 2))
    )
