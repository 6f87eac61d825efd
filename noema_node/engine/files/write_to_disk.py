"""Write each changed trace to its file, without overwriting anything that the log has not seen."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from noema_node.engine import write_policy
from noema_node.engine.engine import Engine
from noema_node.engine.files import scan
from noema_node.engine.transaction import transaction
from noema_node.model import limits, names
from noema_node.model.scan_plan import FileStat, ScannedFile, TrackedFile
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db import database, notices
from noema_node.store.db.event_log import EventLog
from noema_node.store.fs import system
from noema_node.store.index import trace_rows
from noema_node.store.index.trace_rows import TraceRow

_ROUNDS = 8
_CHUNK = 1000
IN_THE_WAY = "a file that is held or still changing is in the way"
STILL_OPEN = "another program has it open, and it is written once that closes it"


@dataclass(slots=True)
class _Write:
    """`target` is empty if the trace is to have no file. `over` is what may be replaced there."""

    trace_id: str
    tracked: TrackedFile | None
    target: str = ""
    data: bytes = b""
    becomes: tuple[str, list[str], list[str]] | None = None
    over: FileStat | None = None
    removes_old: bool = False
    stat: FileStat | None = None
    replaced: str | None = None
    seen: bytes | None = None

    def written(self) -> TrackedFile:
        assert self.stat and self.becomes
        id_key = frontmatter.split(self.data.decode()).scalar("id")
        file = ScannedFile(self.target, names.sha256(self.data), id_key, self.stat)
        return file.as_tracked(self.trace_id, *self.becomes)


class _UnloggedChangeError(Exception):
    """The disk has something at this path that was not taken in yet."""


def write_pending(engine: Engine, *, recovering: bool = False, also: Collection[str] = ()) -> None:
    """Do each pending write, or record why it is blocked. `also` names blocked ones to retry."""
    unlogged: dict[str, str] = {}
    pending = [*engine.files.pending_writes(), *also]
    for _ in range(_ROUNDS):
        if not pending:
            return
        earlier, unlogged = unlogged, {}
        for start in range(0, len(pending), _CHUNK):
            _Round(engine, recovering, earlier, unlogged).write_all(pending[start : start + _CHUNK])
        if unlogged:
            scan.scan(engine, set(unlogged.values()), Engine.locked)
        pending = list(dict.fromkeys([*engine.files.pending_writes(), *unlogged]))
    with database.transaction(engine.db):
        for trace_id in pending:
            engine.files.queue_write(trace_id, IN_THE_WAY)


class _Round:
    def __init__(
        self, engine: Engine, recovering: bool, earlier: dict[str, str], unlogged: dict[str, str]
    ) -> None:
        self.engine, self.disk = engine, engine.disk
        self.recovering, self.earlier, self.unlogged = recovering, earlier, unlogged
        self.blocked: dict[str, str] = {}

    def write_all(self, trace_ids: Sequence[str]) -> None:
        engine = self.engine
        with database.transaction(engine.db, "DEFERRED"):
            files = engine.files.by("trace_id", trace_ids)
            rows = trace_rows.rows(engine.db, trace_ids)
            texts = trace_rows.texts(engine.db, rows.values())
            writes = [
                self.plan_write(i, files.get(i), rows.get(i), texts)
                for i in dict.fromkeys(trace_ids)
            ]
            self.held = engine.files.held_files()
        self.listing = self.disk.look(
            {path for d in writes for path in (d.target, d.tracked and d.tracked.path) if path}
        )
        writes = [write for write in writes if self.attempt(self.check, write)]
        # Files leave before any arrives, so that two traces can swap places.
        for write in [write for write in writes if write.removes_old]:
            if not self.attempt(self.remove_old, write):
                writes.remove(write)
        written = [d for d in writes if d.target and not d.stat and self.attempt(self.write, d)]
        left = [write.tracked.path for write in writes if write.removes_old and write.tracked]
        self.disk.flush([write.target for write in written], left)
        late = [(write, data) for write in writes if (data := self.late_edit(write)) is not None]
        self.record_results(writes, late)
        for write in writes:
            if write.replaced:
                self.disk.discard(write.replaced)

    def plan_write(
        self,
        trace_id: str,
        tracked: TrackedFile | None,
        row: TraceRow | None,
        texts: dict[int, str],
    ) -> _Write:
        write = _Write(trace_id, tracked)
        if row:
            # A name keeps the Unicode form that it has on this disk.
            same = write.tracked and names.nfc(write.tracked.path) == row.path
            write.target = (
                write.tracked.path
                if write.tracked and same
                else self.disk.as_named_on_disk(row.path)
            )
            write.data = texts[row.n].encode()
            write.becomes = row.wanted_path, row.shown.split(), row.diverged.split()
        return write

    def attempt(self, step: Callable[[_Write], None], write: _Write) -> bool:
        try:
            step(write)
        except (_UnloggedChangeError, FileExistsError, FileNotFoundError) as error:
            path = error.args[0] if isinstance(error, _UnloggedChangeError) else write.target
            path = path or (write.tracked.path if write.tracked else "")
            if path in self.held and self.earlier.get(write.trace_id) == path:
                self.blocked[write.trace_id] = IN_THE_WAY
            else:
                self.unlogged[write.trace_id] = path
        except OSError as error:
            reason = STILL_OPEN if system.means_in_use(error) else error.strerror
            self.blocked[write.trace_id] = reason or str(error)
        else:
            return True
        return False

    def read(self, path: str) -> tuple[bytes, FileStat] | None:
        if why := self.listing.why_unknown(path):
            raise OSError(why)
        return self.disk.read(path, limits.TRACE_BYTES) if path in self.listing.present else None

    def check(self, write: _Write) -> None:
        tracked = write.tracked
        if tracked and (old := self.read(tracked.path)):
            write.seen, stat = old
            known = names.sha256(write.seen) == tracked.digest
            changes = (tracked.path, write.seen) != (write.target, write.data)
            # What it wrote after the file was replaced would go nowhere.
            if known and changes and not self.is_closed(tracked.path, self.engine.grace / 5):
                raise OSError(STILL_OPEN)
            if tracked.path == write.target:
                self.check_target(write, write.seen, stat, known)
                return
            if known:
                write.removes_old = True
            elif not (self.recovering and self.was_taken(tracked.path, write.seen)):
                raise _UnloggedChangeError(tracked.path)
        elif tracked and not self.recovering and self.earlier.get(write.trace_id) != tracked.path:
            raise _UnloggedChangeError(tracked.path)
        if write.target and (there := self.read(write.target)):
            other = self.engine.files.at(write.target)
            if not other or (self.recovering and there[0] == write.data):
                self.check_target(write, *there, known=False)

    def was_taken(self, path: str, data: bytes) -> bool:
        """Whether another trace was written to this path just before an unclean stop."""
        return bool(self.engine.files.awaited_at(path, names.sha256(data)))

    def check_target(self, write: _Write, data: bytes, stat: FileStat, known: bool) -> None:
        """Decide on the file that stands at the target."""
        if data == write.data:
            write.stat = stat
        elif known or (self.recovering and write.data.startswith(data.rstrip(b"\0"))):
            write.over = stat
        else:
            raise _UnloggedChangeError(write.target)

    def remove_old(self, write: _Write) -> None:
        assert write.tracked
        db, path = self.engine.db, write.tracked.path
        if not write.target and EventLog(db, self.engine.payloads).was_ended_unseen(write.trace_id):
            reason = (
                f"its trace was forgotten or voided by someone who had not seen this file, so it "
                f"is kept as {self.disk.set_aside(path)}. Delete that, or rename it to .md"
            )
            notices.post(db, f"kept {write.trace_id}", path, reason, days=90)
        else:
            write.replaced = self.disk.displace(path)

    def write(self, write: _Write) -> None:
        write.stat, replaced = self.disk.put(write.target, write.data, write.over)
        if replaced and (write.replaced or write.seen is None):
            self.disk.discard(replaced)
        elif replaced:
            write.replaced = replaced

    def is_closed(self, path: str, max_wait: float) -> bool:
        deadline = time.monotonic() + max_wait
        while self.disk.is_in_use(path):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
        return True

    def late_edit(self, write: _Write) -> bytes | None:
        """What an editor saved into the old file while it was being replaced, if anything."""
        if not write.replaced:
            return None
        self.is_closed(write.replaced, self.engine.grace)
        try:
            data, _ = self.disk.read(write.replaced, limits.TRACE_BYTES)
        except OSError:
            return None
        return data if data != write.seen else None

    def record_results(
        self, writes: Sequence[_Write], late: Sequence[tuple[_Write, bytes]]
    ) -> None:
        """Mark the writes as done. If this commit is lost, the files are only checked again."""
        files = self.engine.files
        with database.without_fsync(self.engine.db, not late), transaction(self.engine) as txn:
            for write in writes:
                if write.removes_old or not write.target:
                    files.drop(write.trace_id)
            done = [write for write in writes if write.stat or not write.target]
            files.put(*(write.written() for write in done if write.stat))
            files.clear_pending_writes(write.trace_id for write in done)
            for write in done:
                for path in (write.target, write.tracked.path if write.tracked else ""):
                    if path in self.held:
                        files.hold(path, None)
            for trace_id, reason in self.blocked.items():
                files.queue_write(trace_id, reason)
            for write, data in late:
                tracked, text = write.tracked, trace.decoded(data)
                assert tracked and write.replaced
                doc = Doc(names.split(tracked.path)[0], tracked.wanted_path, text or "")
                if text is None or write_policy.refusal(txn, write.trace_id, doc, tracked.parents):
                    self.disk.move(write.replaced, names.suffixed(tracked.path, write.replaced))
                elif text:
                    txn.emit("update", write.trace_id, doc, tracked.parents, tracked.seen)
