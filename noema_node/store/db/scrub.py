"""After an erasure, remove what remains of the text in the database, in short steps.

The stage is stored, so any process can take the next step, also after a crash:

    words, pages               `demand_scrub` has asked for it, to that depth
    words begin, pages begin   the search index is rebuilt, or a merge of it begins
    words merge, pages merge   the merge goes on
    pages N                    the file is rewritten, or wiped from page N on
    wal                        the write-ahead log is emptied
"""

from contextlib import closing
from pathlib import Path

from noema_node.model import limits
from noema_node.store.db import database, unused_space, wal_file, word_segments
from noema_node.store.db.database import Database, get_meta, set_meta

# Rewriting or wiping this much takes about a tenth of a second.
REWRITTEN_BYTES = WIPED_BYTES = 16 * limits.MIB


def is_due(db: Database) -> bool:
    return bool(get_meta(db, "scrub"))


def is_new(db: Database) -> bool:
    return get_meta(db, "scrub") in ("words", "pages")


def begin(db: Database) -> None:
    set_meta(db, "scrub", get_meta(db, "scrub") + " begin")


def is_small(db: Database) -> bool:
    return database.bytes_in_use(db) <= REWRITTEN_BYTES


def step(db: Database, root: Path) -> bool:
    """Under the write lock. False if a reader keeps the WAL in use, so that it has to wait."""
    depth, _, stage = get_meta(db, "scrub").partition(" ")
    if stage in ("begin", "merge"):
        with database.transaction(db):
            if stage == "merge":
                is_done = word_segments.continue_merge(db)
            elif not (is_done := word_segments.rebuild_if_small(db)):
                stage = "merge" if word_segments.begin_merge(db) else stage
            following = "pages 1" if depth == "pages" else "wal"
            set_meta(db, "scrub", following if is_done else f"{depth} {stage}")
    elif stage and (is_small(db) or not unused_space.can_wipe(db)):
        database.rewrite(db)
        set_meta(db, "scrub", "wal")
    elif stage:
        return _wipe_from(db, root, int(stage))
    elif depth == "wal":
        if not database.empty_wal(db):
            return False
        set_meta(db, "scrub", "")
    return True


def _wipe_from(db: Database, root: Path, first: int) -> bool:
    """Writers go on between the steps, and the pages that they have written are wiped again.

    When SQLite splits a page, it renumbers it and its neighbours, and so can move old bytes to a
    page that is done. The WAL names those pages. If it has started again, so does the wipe.
    """
    salt, again = wal_file.read(root)
    if not salt or salt != get_meta(db, "wal salt"):
        first = 1
    end = database.pragma(db, "page_count") + 1
    again.update(map(int, get_meta(db, "wipe again").split()))
    again = {number for number in again if number < min(first, end)}
    pages = range(first, min(end, first + WIPED_BYTES // database.pragma(db, "page_size")))
    if is_wiped := database.empty_wal(db) and unused_space.wipe(root, {*again, *pages}):
        first, again = pages.stop, set()
    if first > 1:
        # Even an attempt that failed may let the WAL start again, at this commit.
        with database.transaction(db):
            set_meta(db, "scrub", "wal" if is_wiped and first >= end else f"pages {first}")
            set_meta(db, "wipe again", " ".join(map(str, again)))
        set_meta(db, "wal salt", wal_file.read(root)[0])
    return is_wiped


def clean_snapshot(file: Path) -> None:
    """A snapshot has no unused bytes, but its search index may have words that were deleted."""
    with closing(database.open_snapshot(file)) as db:
        if is_due(db):
            word_segments.rebuild(db)
