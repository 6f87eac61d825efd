"""Decide where a merge must stop. A wrong merge that nobody notices is worse than a divergence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice, pairwise

from noema_node.model.merge.rule2 import clashes_in_a_line, last_copy, rewrites, words
from noema_node.model.merge.rule2.stretches import (
    ADDED,
    BOTH_DELETED,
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
from noema_node.model.merge.rule2.weave import Piece
from noema_node.model.merge.rule2.words import (
    ANY_HEADING,
    FENCE,
    HEADING,
    PLACEHOLDER,
    START,
    WORD,
    WRITTEN_LINE,
)

# How many lines are searched for moved and repeated text, and how many of them as parts of a line.
_MOST_LINES = 3000
_MOST_PHRASES = 100
# With more clashes than this, the sides have too little in common, and one side's body waits.
_MOST_CLASHES = 300
_PHRASE_WORDS = 3
_SENTENCE_WORDS = 8
# The most indentation and quote marks that may stand at a wrapped line's start.
_WRAP_MARGIN = 16
_ANY_LINE = re.compile(r"[^\n]+")
_FOOTNOTE = re.compile(START + r"\[\^([^]\n]{1,50})\]:(.*)")
_TICKED = re.compile(r"\[[xX]\] ")


def judge(stretches: Sequence[Stretch], ours: int, theirs: int) -> None:
    """Mark the stretches that clash, and the second copy of each edit that both sides made."""
    first = chain(clashes_in_a_line.judge(stretches), _judge_whole_lines(stretches, ours, theirs))
    if any(islice(first, _MOST_CLASHES, None)):
        for stretch in stretches[:-1]:
            stretch.clash()
        return
    _mark_repeats(stretches)
    _mark_footnotes(stretches)
    last_copy.mark(stretches)
    rewrites.mark(stretches)
    _mark_moves(stretches)
    _mark_wrapped(stretches)


def _judge_whole_lines(stretches: Sequence[Stretch], ours: int, theirs: int) -> Iterator[Stretch]:
    """Yields those that clash."""
    for stretch in stretches:
        if not stretch.is_within_line and stretch.has(OUR_CHANGES) and stretch.has(THEIR_CHANGES):
            _judge_lines(stretch, ours, theirs)
            yield from [stretch] * stretch.clashes


def _judge_lines(stretch: Stretch, ours: int, theirs: int) -> None:
    parts = [*zip(stretch.kinds, stretch.pieces, strict=True)]
    is_line_edited = any(
        kind != next_kind and not piece.text.endswith("\n")
        for (kind, piece), (next_kind, _) in pairwise(parts)
    )
    if stretch.text(OUR_TEXT) == stretch.text(THEIR_TEXT) and stretch.has(
        WE_DELETED + THEY_DELETED
    ):
        stretch.held = True
    elif (
        is_line_edited
        or _adds_within_deleted(parts, ours, theirs)
        or _adds_below_deleted(stretch)
        or (not _count_once(stretch) and _replaces_deleted(stretch))
    ):
        stretch.clash()


def _adds_within_deleted(parts: list[tuple[str, Piece]], ours: int, theirs: int) -> bool:
    """Whether one side added lines in the middle of what the other deleted in one save."""
    above, added = set[str](), set[str]()
    for kind, piece in parts:
        if kind in ADDED:
            added.add(kind)
            continue
        others = theirs * (WE_ADDED in added) | ours * (THEY_ADDED in added)
        if any(by in above and bits & others for by, bits in piece.deletions.items()):
            return True
        above, added = {by for by, bits in piece.deletions.items() if bits & (ours | theirs)}, set()
    return False


def _adds_below_deleted(stretch: Stretch) -> bool:
    """Whether one side added to a section, or under a bullet, that the other took away."""
    for added, deleted, theirs in (
        (WE_ADDED, THEY_DELETED, THEY_ADDED),
        (THEY_ADDED, WE_DELETED, WE_ADDED),
    ):
        pieces = stretch.pieces[: max(0, stretch.kinds.find(added))]
        above = "".join(
            p.text for kind, p in zip(stretch.kinds, pieces, strict=False) if kind == deleted
        )
        first = WRITTEN_LINE.search(stretch.text(added)) if WORD.search(above) else None
        if first and not HEADING.match(first[0]):
            if ANY_HEADING.search(above) and not ANY_HEADING.search(stretch.text(theirs)):
                return True
            if len(first[1]) > min(map(len, WRITTEN_LINE.findall(above)), default=len(first[1])):
                return True
    return False


def _mark_footnotes(stretches: Sequence[Stretch]) -> None:
    """Both sides defined one footnote, each in its own way."""
    defined: dict[str, tuple[str, Stretch]] = {}
    for kind in ADDED:
        for stretch in (s for s in stretches if kind in s.kinds and not s.is_within_line):
            for label, text in _FOOTNOTE.findall(stretch.text(kind)):
                if kind == WE_ADDED:
                    defined[label] = text, stretch
                elif label in defined and defined[label][0] != text:
                    stretch.clash()
                    defined[label][1].clash()


def _replaces_deleted(stretch: Stretch) -> bool:
    """Whether a side put other lines in the place of written ones that both sides removed."""
    authors = {piece.author for piece in stretch.of(ADDED)}
    replaced = (p.text for p in stretch.of(BOTH_DELETED) if not authors.isdisjoint(p.deletions))
    return any(_written_lines("".join(replaced)))


def _count_once(stretch: Stretch) -> bool:
    """Drop the lines that both sides added alike. True if one side's are all among the other's.

    The copy that is later in the weave goes. If merges chose by side, two could each drop one.
    """
    if not (stretch.has(WE_ADDED) and stretch.has(THEY_ADDED)):
        return False
    first, second = sorted(ADDED, key=stretch.kinds.index)
    earlier, later = stretch.text(first), stretch.text(second)
    if earlier == later or (WORD.search(later) and later in earlier):
        stretch.mark_duplicate(second, 0, len(later))
        return True
    start = 0
    for _, pieces in groupby(stretch.of(second), key=lambda piece: piece.author):
        text = "".join(piece.text for piece in pieces)
        if text == earlier and WORD.search(text):
            # A side that is itself a merge has this same edit among others.
            stretch.mark_duplicate(second, start, start + len(text))
            return True
        start += len(text)
    shared = words.lines(later[: words.common_lines(earlier, later)])
    if sum(map(len, shared)) < len(earlier):
        # Each side needs its own blank line, and its own opening of a block of code.
        fences = [n for n, line in enumerate(shared) if FENCE.match(line)]
        del shared[fences[-1] if len(fences) % 2 else len(shared) :]
        while shared and not (WORD.search(shared[-1]) or FENCE.match(shared[-1])):
            shared.pop()
    if not any(map(WORD.search, shared)):
        return False
    stretch.mark_duplicate(second, 0, length := sum(map(len, shared)))
    return length == len(earlier)


def _written_lines(text: str) -> Iterator[str]:
    found = (line[0] for line in islice(_ANY_LINE.finditer(text), _MOST_LINES))
    return (line for line in found if not PLACEHOLDER.fullmatch(line))


def _phrases(text: str) -> Iterator[str]:
    """Each line's words, so that a line is known again once it is indented or ticked."""
    found = (WORD.findall(_TICKED.sub("", line)) for line in _written_lines(text))
    return (" ".join(line) for line in found if line)


def _added(stretches: Sequence[Stretch], kind: str) -> dict[str, Stretch]:
    """What a side added, and where, apart from what both sides added alike."""
    where = (s for s in stretches if kind in s.kinds and not s.duplicates and s.held == s.clashes)
    return dict(islice(((p, s) for s in where for p in _phrases(s.text(kind))), _MOST_LINES))


def _mark_repeats(stretches: Sequence[Stretch]) -> None:
    """Both sides added the same passage, but not in the same way. A merge would have it twice."""
    places = {s: n for n, s in enumerate(stretches) if not s.is_within_line and s.has(ADDED)}
    if not all(any(kind in s.kinds for s in places) for kind in ADDED):
        return
    ours, theirs = (_added([*places], kind) for kind in ADDED)
    shared: dict[tuple[Stretch, Stretch], list[int]] = {}
    for phrase in ours.keys() & theirs.keys():
        shared.setdefault((ours[phrase], theirs[phrase]), []).append(phrase.count(" ") + 1)
    totals = [Counter[Stretch](), Counter[Stretch]()]
    for total, side in zip(totals, (ours, theirs), strict=True):
        for phrase, stretch in side.items():
            total[stretch] += phrase.count(" ") + 1
    for (one, other), counts in shared.items():
        smaller, (top, bottom) = (
            min(totals[0][one], totals[1][other]),
            sorted((places[one], places[other])),
        )
        is_near = top == bottom or (top + 1 == bottom and not WORD.search(stretches[bottom].before))
        is_all = sum(counts) == smaller and (is_near or smaller > _PHRASE_WORDS)
        if is_all or 2 * sum(n for n in counts if n >= _SENTENCE_WORDS) > smaller:
            one.clash()
            other.clash()


def _mark_moves(stretches: Sequence[Stretch]) -> None:
    """A move is a deletion and an insertion. It is not made if the other side touched its text."""
    touched = [s for s in stretches if s.clashes or BOTH_DELETED in s.kinds]
    for added, deleted in ((WE_ADDED, WE_DELETED), (THEY_ADDED, THEY_DELETED)) if touched else ():
        targets = _added(stretches, added)
        everything, searches = "".join(f"{START}{line} \n {line} \n" for line in targets), 0
        gone = (
            (s, p) for s in touched for p in _phrases(s.text(BOTH_DELETED + deleted * s.clashes))
        )
        for source, phrase in islice(gone, _MOST_LINES if targets else 0):
            is_long = phrase.count(" ") + 1 >= _PHRASE_WORDS
            target = targets.get(phrase) if is_long or not source.is_within_line else None
            is_card = not source.is_within_line and BOTH_DELETED in source.kinds
            if not target and (is_long or is_card) and (searches := searches + 1) <= _MOST_PHRASES:
                target = targets.get(
                    _line_with(everything, f"{' ' if is_long else START}{phrase} ")
                )
            if target and target is not source:
                source.clash()
                target.clash()


def _line_with(text: str, part: str) -> str:
    if (found := text.find(part)) < 0:
        return ""
    return text[text.rfind("\n", 0, found) + 1 :].partition("\n")[0].strip(" " + START)


def _mark_wrapped(stretches: Sequence[Stretch]) -> None:
    """Words that were carried over a line break, as in wrapping a paragraph, are one edit."""
    runs = [
        *_carried(stretches, WE_ADDED, WE_DELETED),
        *_carried(stretches, THEY_ADDED, THEY_DELETED),
    ]
    for run in (*runs, *reversed(runs)):
        if any(s.clashes for s in run) or (len(run) > 2 and not any(s.held for s in run)):
            for stretch in run:
                stretch.clash()


def _carried(stretches: Sequence[Stretch], added: str, deleted: str) -> Iterator[Sequence[Stretch]]:
    """Two edits of one side with a word in common and no word between, and all that is between."""
    start, deleted = None, deleted + BOTH_DELETED
    for number, stretch in enumerate(stretches):
        if len(stretch.before) > _WRAP_MARGIN or WORD.search(stretch.before):
            start = None
        if stretch.has(added + deleted):
            if start is not None and (stretch.is_within_line or stretches[start].is_within_line):
                above = stretches[start]
                pairs = (
                    (above.text(added), stretch.text(deleted)),
                    (above.text(deleted), stretch.text(added)),
                )
                if any(_share_a_word(end, beginning) for end, beginning in pairs):
                    yield stretches[start : number + 1]
            start = number


def _share_a_word(end: str, beginning: str) -> bool:
    return not set(WORD.findall(end[-200:])).isdisjoint(WORD.findall(beginning[:200]))
