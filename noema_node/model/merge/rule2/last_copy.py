"""Keep the last copy of a line. Each side has one, and has deleted the copy that the other has."""

from collections.abc import Iterator, Sequence
from itertools import islice

from noema_node.model.merge.rule2 import words
from noema_node.model.merge.rule2.stretches import ADDED, THEY_DELETED, WE_DELETED, Stretch
from noema_node.model.merge.rule2.words import WORD

_MOST_LINES = 3000
_MOST_SEARCHES = 100
_FEW_LINES = 20


def mark(stretches: Sequence[Stretch]) -> None:
    """It happens to a line that was there twice, or that two earlier merges each left elsewhere."""
    whole = [s for s in stretches if not s.is_within_line]
    if not all(any(kind in s.kinds for s in whole) for kind in (WE_DELETED, THEY_DELETED)):
        return
    ours = {word: line for line in _lines(whole, WE_DELETED) for word in line[1]}
    staying, searches = "", 0
    for stretch, line in _lines(whole, THEY_DELETED):
        for word in sorted(line & ours.keys()):
            other, copy = ours[word]
            if 2 * len(line & copy) > min(len(line), len(copy)):
                staying = staying or "\n".join(s.before + s.text(ADDED) for s in stretches)
                if (searches := searches + 1) > _MOST_SEARCHES:
                    return
                if word not in staying and _are_copies(stretch, other):
                    stretch.clash()
                    other.clash()
                    break


def _are_copies(theirs: Stretch, ours: Stretch) -> bool:
    """Two long sections that were each deleted on purpose may well have a line in common."""
    counts = theirs.text(THEY_DELETED).count("\n"), ours.text(WE_DELETED).count("\n")
    return max(counts) <= _FEW_LINES or counts[0] == counts[1]


def _lines(stretches: Sequence[Stretch], kind: str) -> Iterator[tuple[Stretch, set[str]]]:
    lines = ((s, line) for s in stretches if kind in s.kinds for line in words.lines(s.text(kind)))
    return ((stretch, {*WORD.findall(line)}) for stretch, line in islice(lines, _MOST_LINES))
