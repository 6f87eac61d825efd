"""Write each changed trace to its file, without overwriting anything that the log has not seen."""

import time
from collections.abc import Callable, Collection, Sequence

from noema_node.engine import write_policy
from noema_node.engine.engine import Engine
from noema_node.engine.files import rules, scan, set_aside, stale_buffers, write_attachment
from noema_node.engine.files.file_write import FileWrite, OnDisk
from noema_node.engine.transaction import transaction
from noema_node.model import limits, names
from noema_node.model.ignore_rules import DOT_FOLDER, is_ignore_file
from noema_node.model.log.event import EDITOR
from noema_node.model.text import trace
from noema_node.model.text.trace import Doc
from noema_node.store.db import database, notices, overwritten
from noema_node.store.db.event_log import EventLog
from noema_node.store.db.overwritten import Overwritten
from noema_node.store.db.tracked_files import PutOff
from noema_node.store.fs import system
from noema_node.store.fs.disk import require_nameable
from noema_node.store.index import batches, trace_rows

_ROUNDS = 8
_CHUNK = 1000
IN_THE_WAY = "a file that is held or still changing is in the way"
STILL_OPEN = "another program has it open, and it is written once that closes it"
NOT_ARRIVED = PutOff("waiting", "its content has not arrived yet")
_LEFT_IN_PLACE = "its trace was erased, but this file is left out, so it was not touched"


class _PutOffError(Exception):
    """The write is not for now, or not for this node. Its argument is a `PutOff`."""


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
        for some in batches.split_texts(engine.db, pending, _CHUNK):
            _Round(engine, recovering, earlier, unlogged).write_all(some)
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
        self.blocked: dict[str, PutOff] = {}
        self.downloads_used: set[str] = set()

    def write_all(self, trace_ids: Sequence[str]) -> None:
        engine = self.engine
        with database.transaction(engine.db, "DEFERRED"):
            files = engine.files.by("trace_id", trace_ids)
            rows = trace_rows.rows(engine.db, trace_ids)
            texts = trace_rows.texts(engine.db, (r for r in rows.values() if names.is_note(r.path)))
            writes = [
                FileWrite.plan(self.disk, i, files.get(i), rows.get(i), texts)
                for i in dict.fromkeys(trace_ids)
            ]
            self.held = engine.files.held_files()
            self.listing = rules.listing(engine)
        paths = {path for d in writes for path in (d.target, d.tracked and d.tracked.path) if path}
        self.listing.look(paths, known=paths)
        writes = [write for write in writes if self.attempt(self.check, write)]
        if changes_rules := any(is_ignore_file(p) for w in writes for p in w.changed_paths):
            rules.keep_in_force(engine, self.listing.rules.text)
        # Files leave before any arrives, so that two traces can swap places.
        for write in [write for write in writes if write.removes_old]:
            if not self.attempt(self.remove_old, write):
                writes.remove(write)
        written = [d for d in writes if d.target and not d.stat and self.attempt(self.write, d)]
        left = [write.tracked.path for write in writes if write.removes_old and write.tracked]
        self.disk.flush([write.target for write in written], left)
        late = [(write, data) for write in writes if (data := self.late_edit(write)) is not None]
        self.record_results(writes, late)
        if changes_rules:
            rules.drop_unused_former(engine)
        for write in writes:
            if write.replaced:
                self.disk.discard(write.replaced)
        if any(write.is_attachment for write in writes):
            engine.blobs.keep_old_versions()
            for folder in {path.rpartition("/")[0] for path in left}:
                self.disk.remove_empty_folders(folder)

    def attempt(self, step: Callable[[FileWrite], None], write: FileWrite) -> bool:
        try:
            step(write)
        except _PutOffError as error:
            self.blocked[write.trace_id] = error.args[0]
        except (_UnloggedChangeError, FileExistsError, FileNotFoundError) as error:
            path = error.args[0] if isinstance(error, _UnloggedChangeError) else write.target
            if isinstance(error, FileExistsError) and write.target:
                self.disk.remove_empty_folders(write.target)
            path = path or (write.tracked.path if write.tracked else "")
            if path in self.held and self.earlier.get(write.trace_id) == path:
                self.blocked[write.trace_id] = PutOff("", IN_THE_WAY)
            else:
                self.unlogged[write.trace_id] = path
        except OSError as error:
            reason = STILL_OPEN if system.means_in_use(error) else error.strerror
            self.blocked[write.trace_id] = PutOff("", reason or str(error))
        else:
            return True
        return False

    def read(self, path: str) -> OnDisk | None:
        if why := self.listing.why_unknown(path):
            raise OSError(why)
        if (stat := self.listing.present.get(path)) is None:
            return None
        if not names.is_note(path):
            return write_attachment.identify(self.engine, path, stat)
        data, stat = self.disk.read(path, limits.TRACE_BYTES)
        return OnDisk(data, names.sha256(data), stat)

    def check(self, write: FileWrite) -> None:
        if not self.listing.rules.problem:
            self.check_rules(write)
        if write.target:
            require_nameable(write.target)
        self.check_disk(write)
        if write.is_attachment and write.target and not (write.stat or write.is_move):
            used = write.digest in self.downloads_used
            if used or not write_attachment.has_arrived(self.engine, write):
                raise _PutOffError(NOT_ARRIVED)
            self.downloads_used.add(write.digest)

    def check_rules(self, write: FileWrite) -> None:
        """A file that is left out stays as it is, whatever becomes of its trace."""
        listing, tracked = self.listing, write.tracked
        old = tracked and listing.why_left_out(tracked.path)
        if write.row:
            place = write.target
            new = place and (
                listing.why_left_out(place) or listing.rules.of_file(place, write.row.size)
            )
            if left_out := (new if place else old):
                # Another node has chosen to sync that dot folder, so this one lacks it.
                kind = "skipped" if left_out == DOT_FOLDER else left_out.kind
                raise _PutOffError(PutOff(kind, left_out.reason))
        elif tracked and old and self.disk.exists(tracked.path):
            notices.post(self.engine.db, f"kept {write.trace_id}", tracked.path, _LEFT_IN_PLACE)
        if old:
            write.tracked = None

    def check_disk(self, write: FileWrite) -> None:
        tracked = write.tracked
        if tracked and (old := self.read(tracked.path)):
            write.seen, known = old, old.digest == tracked.digest
            changes = (tracked.path, old.digest) != (write.target, write.digest)
            # What it wrote after the file was replaced would go nowhere.
            if known and changes and not self.is_closed(tracked.path, self.engine.grace / 5):
                raise OSError(STILL_OPEN)
            write.mode = self.disk.mode(tracked.path) if changes else None
            if tracked.path == write.target:
                self.check_target(write, old, known)
                return
            if known:
                write.removes_old = True
            # Another trace may have been written to this path just before an unclean stop.
            elif not (self.recovering and self.engine.files.awaited_at(tracked.path, old.digest)):
                raise _UnloggedChangeError(tracked.path)
        elif tracked and not self.recovering and self.earlier.get(write.trace_id) != tracked.path:
            raise _UnloggedChangeError(tracked.path)
        if write.target and (there := self.read(write.target)):
            other = self.engine.files.at(write.target)
            if not other or (self.recovering and there.digest == write.digest):
                self.check_target(write, there, known=False)

    def check_target(self, write: FileWrite, there: OnDisk, known: bool) -> None:
        """Decide on the file that stands at the target."""
        may_be_cut_short = self.recovering and not write.is_attachment
        if there.digest == write.digest:
            write.stat = there.stat
        elif known or (may_be_cut_short and write.data.startswith(there.data.rstrip(b"\0"))):
            write.over = there.stat
            write.mode = self.disk.mode(write.target)
        else:
            raise _UnloggedChangeError(write.target)

    def remove_old(self, write: FileWrite) -> None:
        assert write.tracked
        db, path = self.engine.db, write.tracked.path
        log = EventLog(db, self.engine.payloads)
        if not write.row and log.was_ended_unseen(write.trace_id):
            set_aside.keep_unseen(self.engine, write.trace_id, path)
        elif write.is_attachment:
            is_erased = not write.row and bool(log.heads(write.trace_id))
            write_attachment.take_away(self.engine, write, keep=not is_erased)
        else:
            write.replaced = self.disk.displace(path)

    def write(self, write: FileWrite) -> None:
        if write.is_attachment:
            write.stat = write_attachment.put(self.engine, write)
            return
        write.stat, replaced = self.disk.put(
            write.target, write.data, write.over, write.mode, write.mtime()
        )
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

    def late_edit(self, write: FileWrite) -> bytes | None:
        """What an editor saved into the old file while it was being replaced, if anything."""
        if not write.replaced:
            return None
        self.is_closed(write.replaced, self.engine.grace)
        try:
            data, _ = self.disk.read(write.replaced, limits.TRACE_BYTES)
        except OSError:
            return None
        return None if write.seen and data == write.seen.data else data

    def record_results(
        self, writes: Sequence[FileWrite], late: Sequence[tuple[FileWrite, bytes]]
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
            stale_buffers.record(self.engine.db, done)
            for write in done:
                for path in (write.target, write.tracked.path if write.tracked else ""):
                    if path in self.held:
                        files.hold(path, None)
            for trace_id, (kind, reason) in self.blocked.items():
                files.queue_write(trace_id, reason, kind)
            for write, data in late:
                tracked, text = write.tracked, trace.decoded(data)
                assert tracked and write.replaced
                doc = Doc(names.split(tracked.path)[0], tracked.wanted_path, text or "")
                if text is None or write_policy.refusal(txn, write.trace_id, doc, tracked.parents):
                    self.disk.move(write.replaced, names.suffixed(tracked.path, write.replaced))
                elif text:
                    source = tracked.parents, tracked.seen
                    event = txn.emit(
                        "update", write.trace_id, doc, *source, edit_of=tracked.digest, actor=EDITOR
                    )
                    saved = Overwritten(names.sha256(data), (event.hash,), tracked.seen)
                    overwritten.clear(self.engine.db, [write.trace_id])
                    overwritten.add(self.engine.db, write.trace_id, saved)
        if NOT_ARRIVED in self.blocked.values() or self.downloads_used:
            self.engine.notify_commit()
