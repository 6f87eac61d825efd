"""Decide whether two sides' edits within one line can both be made."""

import re
from collections.abc import Iterator, Sequence

from noema_node.model.merge.rule2 import words
from noema_node.model.merge.rule2.stretches import (
    ADDED,
    OUR_CHANGES,
    OUR_TEXT,
    THEIR_CHANGES,
    THEIR_TEXT,
    THEY_ADDED,
    THEY_DELETED,
    WE_ADDED,
    WE_DELETED,
    Stretch,
)

_WORDS_BETWEEN = 2
_SENTENCE_END = re.compile(r"""[.!?]["')\]*_\u201d\u2019]* |[\u3002\uff01\uff1f]|\A\] """)
# Indented code, markup, JSON, an assignment, or a line that ends as code does.
_CODE = re.compile(
    r"""(?: {4}|\t)(?![ \t]*+(?:[-*+>]|[0-9]+[.)]) )|[ \t]*+(?:<[A-Za-z/]|\{ ?"|\[ ?["{0-9]+,)"""
    r"""|[ \t]*+(?:[a-z]+ )?[A-Za-z_][\w.\[\]]*+ ?[:+-]?= ?[^=]|.*(?:\);|[{}])[ \t]*$""",
    re.A,
)
_SPAN = re.compile(r"`[^`]+`|\$[^ $][^$]*(?<! )\$|\[\[[^\[\]]+\]\]")


def judge(stretches: Sequence[Stretch]) -> Iterator[Stretch]:
    """Mark the duplicates and clashes among stretches within a line, and yield the clashes."""
    fences, line = 0, list[Stretch]()
    for stretch in stretches:
        if line and ("\n" in stretch.before or not stretch.is_within_line):
            _judge_line(line, stretch.before.partition("\n")[0], is_fenced=fences % 2 == 1)
            yield from (judged for judged in line if judged.clashes)
            line = []
        if stretch.is_within_line:
            line.append(stretch)
        for text in (stretch.before, stretch.text(OUR_TEXT)):
            if "```" in text or "~~~" in text or "$$" in text:
                fences += len(words.FENCE.findall(text))


def _judge_line(line: list[Stretch], rest: str, *, is_fenced: bool) -> None:
    if not (any(s.has(OUR_CHANGES) for s in line) and any(s.has(THEIR_CHANGES) for s in line)):
        return
    for group in _close_together(line, rest, is_fenced):
        if _texts(group, OUR_TEXT) == _texts(group, THEIR_TEXT):
            _count_once(group)
            continue
        same = {s for s in group if s.text(OUR_TEXT) == s.text(THEIR_TEXT)}
        others = [s for s in group if s not in same]
        if any(s.has(OUR_CHANGES) for s in others) and any(s.has(THEIR_CHANGES) for s in others):
            for stretch in group:
                stretch.clash()
        else:
            for stretch in same:
                _count_once([stretch])


def _texts(group: list[Stretch], kinds: str) -> str:
    return group[0].text(kinds) + "".join(s.before + s.text(kinds) for s in group[1:])


def _close_together(line: list[Stretch], rest: str, is_fenced: bool) -> Iterator[list[Stretch]]:
    opening = line[0].before.rpartition(words.START)[2]
    text = opening + _texts(line, OUR_TEXT) + rest
    if is_fenced or _CODE.match(text) or _is_another_task(line, opening, rest):
        yield line
        return
    spans = [found.span() for found in _SPAN.finditer(text)][::-1]
    group, offset = line[:1], len(opening) + len(line[0].text(OUR_TEXT))
    for stretch in line[1:]:
        while spans and spans[-1][1] <= offset:
            spans.pop()
        end = offset + len(stretch.before)
        is_in_span = bool(spans) and spans[-1][0] < offset and end < spans[-1][1]
        if not is_in_span and _keeps_apart(stretch):
            yield group
            group = []
        group.append(stretch)
        offset = end + len(stretch.text(OUR_TEXT))
    yield group


def _is_another_task(line: list[Stretch], opening: str, rest: str) -> bool:
    """Whether one side ticked a box, and the other replaced most of the words behind it."""
    if not opening.endswith("["):
        return False
    kept = " ".join([*(stretch.before for stretch in line[1:]), rest])
    gone = " ".join(stretch.text(WE_DELETED + THEY_DELETED) for stretch in line[1:])
    return len(words.WORD.findall(gone)) > len(words.WORD.findall(kept))


def _keeps_apart(stretch: Stretch) -> bool:
    """Whether the text before it has the end of a sentence or of a checkbox, or enough words.

    Words are told by spaces and letters, so a URL, a number or packed data is never enough.
    """
    between = stretch.before[:1000]
    if _SENTENCE_END.search(between + stretch.pieces[0].text[:1]):
        return True
    spaced = sum(bool(words.LETTER.search(chunk)) for chunk in between.split(" "))
    unspaced = 0 if "/" in between and " " not in between else len(words.UNSPACED.findall(between))
    return spaced + unspaced // 2 >= _WORDS_BETWEEN


def _count_once(group: list[Stretch]) -> None:
    """Both sides have the same text here. The copy that comes first in the weave stays."""
    kinds = "".join(stretch.kinds for stretch in group)
    first = next((kind for kind in kinds if kind in ADDED), "")
    for stretch in group:
        if WE_DELETED in kinds or THEY_DELETED in kinds:
            # They came to it by different edits, which must not both be made.
            stretch.held = True
        else:
            second = THEY_ADDED if first == WE_ADDED else WE_ADDED
            stretch.mark_duplicate(second, 0, len(stretch.text(second)))
