"""Hold back all of a rewrite that clashes, since half of each of two rewrites is neither."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from noema_node.model.merge.rule2.stretches import (
    ADDED,
    BOTH_DELETED,
    THEY_DELETED,
    WE_DELETED,
    Stretch,
)
from noema_node.model.merge.rule2.words import START, WORD

_MOST_CHARS = 2000


class _Lines(NamedTuple):
    """One line with the edits in it, or one stretch of whole lines.

    `place` is the same for those with no written line between them.
    """

    place: int
    stretches: list[Stretch]
    kept: str

    def is_rewritten(self) -> bool:
        def count(text: str) -> int:
            return len(WORD.findall(text[:_MOST_CHARS]))

        sides = (side + BOTH_DELETED for side in (WE_DELETED, THEY_DELETED))
        gone = (" ".join(stretch.text(side) for stretch in self.stretches) for side in sides)
        return max(map(count, gone)) > count(self.kept)


def mark(stretches: Sequence[Stretch]) -> None:
    """A line that lost most of its words waits whole, with lines that its save put beside it."""
    if not any(stretch.clashes for stretch in stretches):
        return
    for _, group in groupby(_by_line(stretches), key=lambda lines: lines.place):
        neighbours = [*group]
        _spread(neighbours)
        _spread(neighbours[::-1] if neighbours[1:] else ())


def _spread(neighbours: Sequence[_Lines]) -> None:
    rewriters: set[str] = set()
    for lines in neighbours:
        first, stretches = lines.stretches[0], lines.stretches
        authors = {piece.author for stretch in stretches for piece in stretch.of(ADDED)}
        is_beside = not first.is_within_line and authors & rewriters
        if is_beside or (any(stretch.clashes for stretch in stretches) and lines.is_rewritten()):
            rewriters |= authors
            for stretch in stretches:
                stretch.clash()
        elif rewriters and first.is_within_line and not lines.is_rewritten():
            rewriters = set()


def _by_line(stretches: Sequence[Stretch]) -> Iterator[_Lines]:
    place, line, kept = 0, list[Stretch](), list[str]()
    for stretch in stretches:
        between = stretch.before
        if line and stretch.is_within_line and "\n" not in between:
            line.append(stretch)
            kept.append(between)
            continue
        if line:
            rest, _, between = between.partition("\n")
            yield _Lines(place, line, " ".join([*kept, rest]))
            line = []
        if stretch.is_within_line:
            between, _, opening = between.rpartition(START)
            line, kept = [stretch], [opening]
        place += bool(WORD.search(between))
        if stretch.pieces and not line:
            yield _Lines(place, [stretch], "")
