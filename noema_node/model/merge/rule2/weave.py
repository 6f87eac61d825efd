"""The weave: every piece of text that any version has had, in one order for all of them.

Each replayed event, and each merge, has a bit. A *view* is the sum of the bits that a version
builds on. It knows the pieces, and the deletions, that have one of those bits.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from noema_node.model.merge.rule2.diff import Edit
from noema_node.model.merge.rule2.words import ANY_HEADING, WRITTEN_LINE

# The deleter of the second copy of an edit that two sides made. Every merge deletes the same one.
DUPLICATE = "duplicate"


@dataclass(slots=True, eq=False)
class Piece:
    """`deletions` has the bits for each deleting event, and `deleted` is their sum.

    Of insertions at one place, those of a lower `level` come first.
    """

    text: str
    author: str
    known: int
    level: int
    deletions: dict[str, int] = field(default_factory=dict)
    deleted: int = 0

    def delete(self, by: str, bit: int) -> None:
        self.deletions[by] = self.deletions.get(by, 0) | bit
        self.deleted |= bit

    def part(self, start: int, end: int) -> "Piece":
        return Piece(
            self.text[start:end],
            self.author,
            self.known,
            self.level,
            {**self.deletions},
            self.deleted,
        )


def _level(text: str) -> int:
    """An indented line stays with the line above it, and a new section goes after other lines."""
    if ANY_HEADING.search(text):
        return 2
    return 0 if (first := WRITTEN_LINE.search(text)) and first[1] else 1


class Author(NamedTuple):
    """An event's time, and its view with its own bit."""

    time: int
    view: int


@dataclass
class Weave:
    pieces: list[Piece] = field(default_factory=list)
    authors: dict[str, Author] = field(default_factory=dict)
    bits_used: int = 0

    def new_bit(self) -> int:
        self.bits_used += 1
        return 1 << self.bits_used - 1

    def text(self, view: int) -> str:
        return "".join([p.text for p in self.pieces if p.known & view and not p.deleted & view])

    def _visible(self, view: int) -> tuple[list[int], list[int]]:
        """The places of a view's pieces, and the offset at which each ends."""
        pieces = self.pieces
        places = [n for n, p in enumerate(pieces) if p.known & view and not p.deleted & view]
        return places, [*accumulate([len(pieces[n].text) for n in places])]

    def _replace(self, parts: Mapping[int, Sequence[Piece]]) -> None:
        pieces, done = [], 0
        for place in sorted(parts):
            pieces += self.pieces[done:place]
            pieces += parts[place]
            done = place + 1
        self.pieces = pieces + self.pieces[done:]

    def apply(self, edits: Sequence[Edit], view: int, author: str, time: int, bit: int) -> None:
        """Add an event's edits of the text that a view shows."""
        self.authors[author] = Author(time, view | bit)
        if not edits:
            return
        places, ends = self._visible(view)
        if self._cut(places, ends, {offset for edit in edits for offset in edit[:2]}):
            places, ends = self._visible(view)
        pieces, inserted = self.pieces, dict[int, list[Piece]]()
        for start, end, new in edits:
            before = bisect_left(ends, start) if start else -1
            for place in places[before + 1 : bisect_left(ends, end) + 1] if start < end else ():
                pieces[place].delete(author, bit)
            if new:
                rank = _level(new), time, author
                place = self._place_after(places[before] if start else -1, view, rank)
                inserted.setdefault(place, []).append(Piece(new, author, bit, rank[0]))
        self._replace({place: new + pieces[place : place + 1] for place, new in inserted.items()})

    def _cut(self, places: list[int], ends: list[int], offsets: Iterable[int]) -> bool:
        cuts = defaultdict(list)
        for offset in sorted(offsets):
            if offset and ends[number := bisect_left(ends, offset)] != offset:
                cuts[places[number]].append(offset - (ends[number - 1] if number else 0))
        parts = {}
        for place, inner in cuts.items():
            piece = self.pieces[place]
            parts[place] = [*map(piece.part, [0, *inner], [*inner, len(piece.text)])]
        self._replace(parts)
        return bool(parts)

    def _place_after(self, left: int, view: int, rank: tuple[int, int, str]) -> int:
        """Where an insertion goes among those that its author did not know of.

        This is Fugue's order (Weidner and Kleppmann, 2023) with the older first, so two writers'
        runs never interleave. A piece's neighbours when it was written are the nearest that its
        author knew, so they need not be stored.
        """
        pieces, end = self.pieces, left + 1
        while end < len(pieces) and not pieces[end].known & view:
            end += 1
        place, passed, undecided = left + 1, 0, False
        for number in range(left + 1, end):
            place = place if undecided else number
            piece = pieces[number]
            time, knew = self.authors[piece.author]
            if not passed & knew:
                if left >= 0 and not pieces[left].known & knew:
                    return place
                later = (pieces[n] for n in range(number + 1, end))
                undecided = any(p.known & knew and p.author != piece.author for p in later)
                same_right = end == len(pieces) or pieces[end].known & knew
                if not undecided and same_right and rank < (piece.level, time, piece.author):
                    return place
            passed |= piece.known
        return place if undecided else end

    def join(self, ours: int, theirs: int, held: set[Piece], bit: int) -> int:
        """The view of both sides, without what theirs did to the held pieces."""
        if not held:
            return ours | theirs | bit
        for piece in self.pieces:
            if piece.known & theirs and piece not in held:
                piece.known |= 0 if piece.known & ours else bit
                for by, bits in piece.deletions.items():
                    if bits & theirs and not bits & ours:
                        piece.delete(by, bit)
        return ours | bit

    def delete_duplicates(self, ranges: Mapping[Piece, tuple[int, int]], bit: int) -> None:
        parts = {}
        for place, piece in enumerate(self.pieces if ranges else ()):
            if piece in ranges:
                start, end = ranges[piece]
                three = [*map(piece.part, (0, start, end), (start, end, len(piece.text)))]
                three[1].delete(DUPLICATE, bit)
                parts[place] = [part for part in three if part.text]
        self._replace(parts)
