"""After an erasure, remove what remains of the text in the database, in short steps.

The stage is stored, so any process can take the next step, also after a crash:

    words, pages               `demand_scrub` has asked for it, to that depth
    words begin, pages begin   the search index is rebuilt, or a merge of it begins
    words merge, pages merge   the merge goes on
    pages N                    the file is rewritten, or wiped from page N on
    wal                        the write-ahead log is emptied
"""

from pathlib import Path

from noema_node.model import limits
from noema_node.store.db import database, unused_space, word_segments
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
        return database.empty_wal(db) and _wipe_from(db, root, int(stage))
    elif depth == "wal":
        if not database.empty_wal(db):
            return False
        set_meta(db, "scrub", "")
    return True


def _wipe_from(db: Database, root: Path, first: int) -> bool:
    """A wiped page gets only rows that exist, so writers may go on between the steps."""
    end = database.pragma(db, "page_count") + 1
    pages = range(first, min(end, first + WIPED_BYTES // database.pragma(db, "page_size")))
    if is_wiped := unused_space.wipe(root, pages):
        set_meta(db, "scrub", "wal" if pages.stop >= end else f"pages {pages.stop}")
    return is_wiped
