"""Find the version that an editor really started from, so that what arrived since is kept."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from operator import eq

from noema_node.engine import shared_folders
from noema_node.engine.files.file_write import FileWrite
from noema_node.engine.transaction import Transaction
from noema_node.model import clock, names
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge import stale_save
from noema_node.model.merge.fold import version_name
from noema_node.model.merge.rule2 import made_twice
from noema_node.model.scan_plan import TrackedFile
from noema_node.model.text import shared_runs
from noema_node.store.db import notices, overwritten
from noema_node.store.db.database import Database
from noema_node.store.db.overwritten import Overwritten

# A timer saves the same stale text again and again. A person who deletes what was kept saves that
# same text too, and only the time tells the two apart.
REPEAT_MS = 90_000
NOTICE = "save "
_MOST_PASSED = 8
_STALE = (
    "it was saved without what had arrived meanwhile, as by an editor that had not reloaded, so "
    "both are kept. Reload it in the editor. To remove that text on purpose, first save any other "
    "change with the text in place"
)
_STANDS = (
    "a save took back or replaced what had arrived, and that stands. If the editor had merely not "
    "reloaded, run `noema restore {id} --version {version}`"
)
_NO_FILE = Overwritten(names.EMPTY_DIGEST, (), ())


def settle_save(txn: Transaction, tracked: TrackedFile, text: str) -> TrackedFile:
    """Decide which version a save is an edit of, and tell the user if it lacks what had arrived.

    Returns the record of the file as the editor last saw it.
    """
    db, trace_id, now = txn.engine.db, tracked.trace_id, clock.now_ms()
    if not (earlier := overwritten.newest_first(db, trace_id)):
        return tracked
    if shared_folders.was_written_by_other(txn.engine, tracked.path, names.sha256(text.encode())):
        return tracked

    def digest() -> str:
        return names.sha256(stale_save.essence(text).encode(errors="replace"))

    def is_repeat() -> bool:
        return overwritten.was_stale(db, trace_id, digest(), now - REPEAT_MS)

    base, drops_any = None, False
    with suppress(MissingPayloadError):
        base, drops_any = _find_base(txn, tracked, text, earlier, is_repeat)
    if base:
        _tell(db, tracked, _STALE)
        overwritten.mark_stale(db, trace_id, digest(), now, now - REPEAT_MS)
        return replace(tracked, digest=base.digest, parents=base.parents, seen=base.seen)
    if drops_any:
        shown = version_name([*tracked.parents, *tracked.seen])
        _tell(db, tracked, _STANDS.format(id=trace_id, version=shown))
    return tracked


def _find_base(
    txn: Transaction,
    tracked: TrackedFile,
    text: str,
    earlier: list[Overwritten],
    is_repeat: Callable[[], bool],
) -> tuple[Overwritten | None, bool]:
    """The version that a stale save started from, and whether the save drops what arrived."""

    def text_of(version: Overwritten | TrackedFile) -> str | None:
        if not version.parents:
            return ""
        doc = txn.shown(version.parents, version.seen, version.digest).doc
        return doc.text if doc else None

    written, essence = text_of(tracked), lru_cache(3)(stale_save.essence)
    base, nearest, drops_any, passed = None, math.inf, False, 0
    if written is None or eq(*map(essence, shared_runs.shortened(written, text))):
        return base, drops_any
    for version in earlier:
        if passed >= _MOST_PASSED and version is not earlier[-1]:
            continue
        if (replaced := text_of(version)) is None:
            break
        current, saved, old = map(essence, shared_runs.shortened(written, text, replaced))
        if old == saved:
            # Only a note's own earlier text can be an undo.
            is_own = version.parents and txn.trace_of(version.parents) == tracked.trace_id
            return None if is_own and not is_repeat() else version, True
        if (found := stale_save.compare(old, current, saved)) is None:
            break
        if found.kept:
            # That shows a reload, unless the change only put back what an older version had.
            passed += 1
            # Older versions of a long note are slow to read, and could only keep a line deleted.
            if len(text) > shared_runs.LONG_CHARS and stale_save.only_adds_lines(current, saved):
                break
            continue
        drops_any |= bool(found.replaced)
        if found.lacks and found.distance < nearest:
            base, nearest = version, found.distance
    return base, drops_any


def _tell(db: Database, tracked: TrackedFile, reason: str) -> None:
    notices.post(db, NOTICE + tracked.trace_id, tracked.path, reason, days=1)


def record(db: Database, writes: Sequence[FileWrite]) -> None:
    """Remember what finished writes have replaced, since an editor may have it open."""
    overwritten.clear(db, gone := [write.trace_id for write in writes if not write.target])
    for trace_id in gone:
        overwritten.unmark_stale(db, trace_id)
        notices.withdraw(db, NOTICE + trace_id)
    left = {w.tracked.path: w.tracked for w in writes if w.tracked and w.removes_old}
    for write in writes:
        if not write.target or write.is_attachment or not names.is_id(write.trace_id):
            continue
        if (other := left.get(write.target)) and names.is_id(other.trace_id):
            is_empty = other.digest == names.EMPTY_DIGEST
            overwritten.add(db, write.trace_id, _NO_FILE if is_empty else other)
        elif write.tracked and write.tracked.digest != write.digest:
            overwritten.add(db, write.trace_id, write.tracked)
        elif not write.tracked and write.data and _is_daily_note(write):
            # An editor may be about to save it as a new file. For any other note that is rare,
            # and a save with all new text is far more often meant to replace it.
            overwritten.add(db, write.trace_id, _NO_FILE)


def _is_daily_note(write: FileWrite) -> bool:
    if names.is_dated_id(write.trace_id) or not re.search("[0-9]{4}", write.target):
        return False
    return made_twice.is_periodic(write.target)
