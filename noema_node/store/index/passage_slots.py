"""Which row of the word index each passage of a trace has.

As a rule a passage's slot is its number. But a paragraph added at the top of a long note would then
have all the others indexed again, so there they keep their slots. The title is always in slot 0.
"""

import struct
from collections.abc import Sequence
from itertools import compress, count, filterfalse
from operator import ne
from typing import NamedTuple

from noema_node.store.db.database import Database

PASSAGE_BITS = 16
_SLOT = (1 << PASSAGE_BITS) - 1
# Up to so many passages are indexed again rather than have the slots out of order.
_MOST_RENUMBERED = 64

Row = tuple[str, str]


class Change(NamedTuple):
    """The slots to empty, and then those to fill. `slots` is empty if all stay in order."""

    freed: list[int]
    filled: dict[int, Row]
    slots: Sequence[int]


def read(db: Database, n: int) -> Sequence[int]:
    """The slot of each row of a trace, or nothing if they are in order."""
    row = db.execute("SELECT slots FROM passage_slots WHERE n = ?", (n,)).fetchone()
    return struct.unpack(f"!{len(row[0]) // 2}H", row[0][: len(row[0]) & ~1]) if row else ()


def write(db: Database, n: int, slots: Sequence[int]) -> None:
    if any(map(ne, slots, count())):
        packed = struct.pack(f"!{len(slots)}H", *slots)
        db.execute("REPLACE INTO passage_slots VALUES (?, ?)", (n, packed))
    else:
        db.execute("DELETE FROM passage_slots WHERE n = ?", (n,))


def change(before: Sequence[Row], slots: Sequence[int], after: Sequence[Row]) -> Change:
    """How the index gets from one version's rows, which are in these slots, to another's."""
    differing = [*compress(count(), map(ne, before, after))]
    if not slots and len(differing) <= _MOST_RENUMBERED:
        filled = {slot: after[slot] for slot in (*differing, *range(len(before), len(after)))}
        return Change([*differing, *range(len(after), len(before))], filled, ())
    slots = slots if len(slots) == len(before) else range(len(before))
    shortest = min(len(before), len(after))
    top = next(filter(None, differing), shortest)
    from_below = compress(count(), map(ne, reversed(before), reversed(after)))
    same_end = min(shortest - top, next(from_below, shortest))
    end, held = len(before) - same_end, dict[Row, list[int]]()
    for number in reversed(range(top, end)):
        held.setdefault(before[number], []).append(slots[number])
    rows = after[top : len(after) - same_end]
    kept = [same.pop() if (same := held.get(row)) else 0 for row in rows]
    free = filterfalse({*slots[:top], *kept, *slots[end:]}.__contains__, count(1))
    given = [slot or next(free) for slot in kept]
    filled = {slot: row for slot, old, row in zip(given, kept, rows, strict=True) if not old}
    freed = [slot for same in held.values() for slot in same]
    if before[0] != after[0]:
        freed, filled[0] = [0, *freed], after[0]
    return Change(freed, filled, [*slots[:top], *given, *slots[end:]])


class InOrder:
    """Turns a rowid into the one that its passage would have in order, within one read."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._traces = {n for (n,) in db.execute("SELECT n FROM passage_slots")}
        self._numbers: dict[int, dict[int, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._traces)

    def __call__(self, rowid: int) -> int:
        if (n := rowid >> PASSAGE_BITS) not in self._traces:
            return rowid
        if n not in self._numbers:
            self._numbers[n] = dict(zip(read(self._db, n), count()))
        return n << PASSAGE_BITS | self._numbers[n].get(rowid & _SLOT, _SLOT)
