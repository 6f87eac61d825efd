"""Remove deleted words from the search index, a few pages at a time.

FTS5 deletes a row by writing each of its words again, with a mark, into a new segment. The word and
its mark are sure to go only when every segment is merged into the one segment of the last level.
"""

import time
from collections.abc import Iterator
from itertools import islice

from noema_node.store.db.database import Database

# In pages of 4 kB. Rebuilding so many takes about a tenth of a second.
REBUILT_PAGES = 250
# FTS5 counts only the pages that a merge writes. Where nearly all that it reads was deleted, each
# takes long, so it is asked for a few at a time.
MERGED_PAGES, STEP_SECONDS = 10, 0.05
_STRUCTURE_ROW = 10


def _command(db: Database, name: str, value: int | None = None) -> bool:
    """Returns whether it did any work."""
    before = db.total_changes
    db.execute("INSERT INTO passages (passages, rank) VALUES (?, ?)", (name, value))
    return db.total_changes - before > 1


def rebuild(db: Database) -> None:
    _command(db, "rebuild")


def rebuild_if_small(db: Database) -> bool:
    query = "SELECT 1 FROM passages_data LIMIT 1 OFFSET ?"
    if is_small := not db.execute(query, (REBUILT_PAGES,)).fetchone():
        rebuild(db)
    return is_small


def begin_merge(db: Database) -> bool:
    """Returns whether a merge of everything has begun. If not, commit and try again."""
    # With a higher number, a few new segments would keep `merge` from seeing the one under way.
    _command(db, "usermerge", 2)
    _command(db, "merge", -MERGED_PAGES)
    *lower, (merging, segments), (_, last) = (0, 0), *_levels(db)
    if last == 1 and merging == segments and not any(count for _, count in lower):
        return True
    # Segments that all stand on one level are merged only into the next, which keeps the marks.
    # This adds one on another level. No trace has the rowid 0.
    db.execute("INSERT INTO passages (rowid, title) VALUES (0, 'x')")
    db.execute("DELETE FROM passages WHERE rowid = 0")
    return False


def continue_merge(db: Database) -> bool:
    """Returns whether it is done."""
    end = time.monotonic() + STEP_SECONDS
    # Each new write gives it something to do, so only a second answer can show that it is done.
    _command(db, "merge", MERGED_PAGES)
    while _command(db, "merge", MERGED_PAGES):
        if time.monotonic() >= end:
            return False
    return True


def _levels(db: Database) -> Iterator[tuple[int, int]]:
    """For each level, how many of its segments are being merged, and how many it has."""
    query = "SELECT block FROM passages_data WHERE id = ?"
    numbers = _varints(db.execute(query, (_STRUCTURE_ROW,)).fetchone()[0][4:])
    levels, _, _ = islice(numbers, 3)
    for _ in range(levels):
        merging, segments = islice(numbers, 2)
        yield merging, len([*islice(numbers, 3 * segments)]) // 3


def _varints(data: bytes) -> Iterator[int]:
    value = 0
    for byte in data:
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            yield value
            value = 0
