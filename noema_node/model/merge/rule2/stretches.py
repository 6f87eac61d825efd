"""Compare two views of a weave: the stretches where they differ, and what each side did there."""

from dataclasses import dataclass, field

from noema_node.model.merge.rule2.weave import Piece, Weave

# What became of a piece. Each is one letter, so that a string can name several kinds.
WE_ADDED, THEY_ADDED, WE_DELETED, THEY_DELETED, BOTH_DELETED = "abxyz"
ADDED = WE_ADDED + THEY_ADDED
OUR_CHANGES = WE_ADDED + WE_DELETED + BOTH_DELETED
THEIR_CHANGES = THEY_ADDED + THEY_DELETED + BOTH_DELETED
OUR_TEXT, THEIR_TEXT = WE_ADDED + THEY_DELETED, THEY_ADDED + WE_DELETED


@dataclass(slots=True, eq=False)
class Stretch:
    """Changed pieces with no kept text between them. `before` is the kept text that leads here.

    Their changes are left out of the merge if it is `held`. That needs a person if it `clashes`.
    """

    before: str
    is_within_line: bool
    kinds: str = ""
    pieces: list[Piece] = field(default_factory=list)
    duplicates: dict[Piece, tuple[int, int]] = field(default_factory=dict)
    held: bool = False
    clashes: bool = False

    def of(self, kinds: str) -> list[Piece]:
        return [piece for kind, piece in zip(self.kinds, self.pieces, strict=True) if kind in kinds]

    def text(self, kinds: str) -> str:
        pairs = zip(self.kinds, self.pieces, strict=False)
        return "".join([piece.text for kind, piece in pairs if kind in kinds])

    def has(self, kinds: str) -> bool:
        return any(map(self.kinds.__contains__, kinds))

    def clash(self) -> None:
        self.held = self.clashes = True

    def mark_duplicate(self, kind: str, start: int, end: int) -> None:
        """The offsets are within all that one side added here."""
        for piece in self.of(kind):
            if start < len(piece.text) and end > 0:
                self.duplicates[piece] = max(0, start), min(end, len(piece.text))
            start, end = start - len(piece.text), end - len(piece.text)


def compare(weave: Weave, ours: int, theirs: int) -> list[Stretch]:
    """The last stretch has no pieces. It only carries the kept text at the end."""
    found: list[Stretch] = []
    kept: list[str] = []
    kinds: list[str] = []
    for piece in weave.pieces:
        we_know, they_know = piece.known & ours, piece.known & theirs
        we_deleted, they_deleted = piece.deleted & ours, piece.deleted & theirs
        if not (we_know and they_know):
            if we_deleted or they_deleted or not (we_know or they_know):
                continue
            kind = WE_ADDED if we_know else THEY_ADDED
        elif we_deleted and they_deleted:
            if any(bits & ours and bits & theirs for bits in piece.deletions.values()):
                continue
            kind = BOTH_DELETED
        elif we_deleted or they_deleted:
            kind = WE_DELETED if we_deleted else THEY_DELETED
        else:
            kept.append(piece.text)
            continue
        if kept or not found:
            found.append(Stretch("".join(kept), bool(kept) and not kept[-1].endswith("\n")))
            kept = []
        found[-1].pieces.append(piece)
        kinds.append(kind)
    start = 0
    for stretch in found:
        stretch.kinds = "".join(kinds[start : (start := start + len(stretch.pieces))])
    return [*found, Stretch("".join(kept), False)]
