"""Find the version that an editor really started from, so that what arrived since is kept."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from noema_node.engine.files.file_write import FileWrite
from noema_node.engine.transaction import Transaction
from noema_node.model import clock, names
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge.fold import version_name
from noema_node.model.scan_plan import TrackedFile
from noema_node.store.db import notices, overwritten
from noema_node.store.db.database import Database
from noema_node.store.db.overwritten import Overwritten

# A timer saves the same stale text again and again. A person who deletes what was kept saves that
# same text too, and only the time tells the two apart.
REPEAT_MS = 10_000
NOTICE = "save "
_STALE = (
    "it was saved without what had arrived meanwhile, as by an editor that had not reloaded, so "
    "both are kept. Reload it in the editor. If you meant to remove that text, remove it again"
)
_UNDONE = (
    "a save took back what had arrived, and that stands as an undo. If the editor had merely not "
    "reloaded, run `noema restore {id} --version {version}`"
)


def started_from(txn: Transaction, tracked: TrackedFile, text: str) -> TrackedFile:
    """The record of the file as the editor last saw it, which the save is an edit of."""
    with suppress(MissingPayloadError):
        if earlier := overwritten.newest_first(txn.engine.db, tracked.trace_id):
            return _compared(txn, tracked, text, earlier)
    return tracked


def _compared(
    txn: Transaction, tracked: TrackedFile, text: str, earlier: list[Overwritten]
) -> TrackedFile:
    from noema_node.model.merge import stale_save  # Most commands meet no such save.

    def essence_of(version: Overwritten | TrackedFile) -> str | None:
        if not version.parents:
            return ""
        doc = txn.shown(version.parents, version.seen, version.digest).doc
        return stale_save.essence(doc.text) if doc else None

    db, trace_id, now = txn.engine.db, tracked.trace_id, clock.now_ms()
    saved, current = stale_save.essence(text), essence_of(tracked)
    if current is None or current == saved:
        return tracked
    digest = names.sha256(saved.encode(errors="replace"))
    is_repeat = overwritten.was_stale(db, trace_id, digest, now - REPEAT_MS)
    base, nearest, is_own_text = None, math.inf, False
    for version in earlier:
        if (old := essence_of(version)) is None:
            break
        if old == saved and not is_repeat:
            shown = version_name([*tracked.parents, *tracked.seen])
            _tell(db, tracked, _UNDONE.format(id=trace_id, version=shown))
            return tracked
        if old == saved:
            base, is_own_text = version, True
            break
        if (found := stale_save.compare(old, current, saved)) is None:
            break
        if found.lacks_any and found.distance < nearest:
            base, nearest, is_own_text = version, found.distance, stale_save.adds_words(old, saved)
    if base is None:
        return tracked
    _tell(db, tracked, _STALE)
    if is_own_text:
        overwritten.mark_stale(db, trace_id, digest, now, now - REPEAT_MS)
    return replace(tracked, digest=base.digest, parents=base.parents, seen=base.seen)


def _tell(db: Database, tracked: TrackedFile, reason: str) -> None:
    notices.post(db, NOTICE + tracked.trace_id, tracked.path, reason, days=1)


def record(db: Database, writes: Sequence[FileWrite]) -> None:
    """Remember what finished writes have replaced, since an editor may have it open."""
    overwritten.clear(db, gone := [write.trace_id for write in writes if not write.target])
    for trace_id in gone:
        overwritten.unmark_stale(db, trace_id)
        notices.withdraw(db, NOTICE + trace_id)
    left = (write.tracked for write in writes if write.tracked and write.removes_old)
    were_empty = {tracked.path for tracked in left if tracked.digest == names.EMPTY_DIGEST}
    for write in writes:
        if not write.target or write.is_attachment or not names.is_id(write.trace_id):
            continue
        if write.target in were_empty:
            overwritten.add(db, write.trace_id, Overwritten(names.EMPTY_DIGEST, (), ()))
        elif write.tracked and write.tracked.digest != write.digest:
            overwritten.add(db, write.trace_id, write.tracked)
