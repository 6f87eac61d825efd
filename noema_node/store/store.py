"""The resources of one open cortex: its files, database, settings, key and write lock."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from noema_node.model.errors import NoemaError
from noema_node.model.log.event import Signer
from noema_node.model.team import statements
from noema_node.store import create
from noema_node.store.blobs.blobs import Blobs
from noema_node.store.blobs.hashing import Hashes
from noema_node.store.bucket.offloaded_payloads import OffloadedPayloads
from noema_node.store.config import cortex_md, keys
from noema_node.store.config.cortex_md import Settings
from noema_node.store.db import commit_counter, database, failures, members
from noema_node.store.db.event_log import EventLog
from noema_node.store.db.failures import translating_errors
from noema_node.store.db.payloads import Payloads
from noema_node.store.db.tracked_files import TrackedFiles
from noema_node.store.db.usage_counts import UsageCounts
from noema_node.store.fs.disk import Disk
from noema_node.store.fs.write_lock import WriteLock

COMMIT_SIGNAL = "db/bell"


def _identity(path: str) -> tuple[int, int, int] | None:
    try:
        info = os.stat(path)
    except FileNotFoundError:
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns


class Store:
    """Threads take turns on it. It follows `cortex.md`, the key and `db/` as they change."""

    settings: Settings
    db: database.Database

    def __init__(self, root: Path, lock: WriteLock | None = None) -> None:
        self.root = root
        self.disk = Disk(root)
        self.blobs, self.hashes = Blobs(root), Hashes(self.disk)
        self.on_commit: Callable[[], object] = lambda: None
        self._uses = UsageCounts()
        self.settings_error = ""
        self.inode: int | None = None
        self.openings = 0
        self._settings_stat: object = None
        self._database_stat: object = None
        self._commits_in_file = 0
        self._unwritable: sqlite3.Error | None = None
        self._signer: Signer | None = None
        self._turn = threading.RLock()
        self._lock = lock or WriteLock(root)
        self.is_writing, self.counts_uses = False, True
        with translating_errors():
            self._refresh()

    def warn(self, message: str) -> None:
        """Tell whoever opened the store of something that was done for them."""

    def close(self) -> None:
        with self._turn:
            if self.inode is not None:
                self.db.close()
            self.inode = None

    @property
    def signer(self) -> Signer:
        self._signer = self._signer or keys.load(self.root)
        return self._signer

    @signer.setter
    def signer(self, signer: Signer) -> None:
        self._signer = signer

    def introduction(self) -> dict[str, Any]:
        """This cortex's key, and after a rotation the proof that it follows the earlier ones."""
        chain = keys.endorsements(self.root)
        return {"key": self.signer.key} | ({"endorsements": chain} if chain else {})

    def own_keys(self) -> set[str]:
        return statements.lineage(self.settings.id, self.signer.key, keys.endorsements(self.root))

    def why_barred(self) -> str:
        """Why this cortex may change nothing, if so."""
        return members.why_barred(self.db, self.settings, lambda: self.signer.key)

    def follow_settings(self) -> None:
        """Read `cortex.md` again, after changing it under the lock."""
        self._load()
        self.notify_commit()

    def refresh(self) -> None:
        """Follow changes to `cortex.md`, the key and the database file."""
        with self._turn, translating_errors():
            if not self.is_writing and (self.inode is None or not self.db.in_transaction):
                self._refresh()

    def _refresh(self) -> None:
        stats = [_identity(f"{self.root}/{name}") for name in (cortex_md.FILE, keys.FILE)]
        if stats != self._settings_stat:
            try:
                self._load()
            except (NoemaError, OSError) as error:
                if self._settings_stat is None:
                    raise
                # A typo or a half-finished save must not stop a node that is running.
                self.settings_error = str(error)
            self._settings_stat = stats
        found = _identity(f"{self.root}/{database.PATH}")
        if found is None or found[0] != self.inode or self._unwritable:
            self._connect()
        elif found != self._database_stat:
            # A checkpoint has written to the file, or another one was copied over it.
            database.require_matching_wal(self.db, self.root)
            if self._has_gone_back():
                self._connect()
        self._database_stat = found

    def _has_gone_back(self) -> bool:
        before, now = self._commits_in_file, commit_counter.count_in_file(self.root / database.PATH)
        self._commits_in_file = before if now is None else now
        return self._commits_in_file < before

    def has_seen_database(self) -> bool:
        """Whether the database file is as it was at the last refresh. Any thread may ask."""
        return _identity(f"{self.root}/{database.PATH}") == self._database_stat

    def _load(self) -> None:
        settings = cortex_md.read(self.root)
        if not create.has_identity(self.root, settings):
            if self._settings_stat is not None:
                raise NoemaError(
                    f"{self.root} has lost its id or its key. Put it back, or restart."
                )
            with self._lock.held():
                self.warn(create.take_identity(self.root))
            settings = cortex_md.read(self.root)
        self.settings, self.settings_error, self._signer = settings, "", None

    def _connect(self) -> None:
        self.close()
        if not (self.root / cortex_md.FILE).exists():
            raise NoemaError(f"{self.root} is no longer a cortex. Is its disk mounted?")
        try:
            if not database.is_current(self.root):
                with self._lock.held():
                    self.warn(create.make_database(self.root))
            self.db, self._unwritable = database.connect(self.root), None
        except sqlite3.Error as error:
            # Even a reader has to make SQLite's side files, which a full disk does not allow.
            snapshot = database.snapshot_reader(self.root) if failures.cannot_write(error) else None
            if snapshot is None:
                raise
            self.db, self._unwritable = snapshot, error
        self.inode = (self.root / database.PATH).stat().st_ino
        self._commits_in_file = commit_counter.count_in_file(self.root / database.PATH) or 0
        self.openings += 1
        self.offloaded = OffloadedPayloads(self.db, self.root, lambda: self.holds_lock)
        self.payloads = Payloads(self.db, self.offloaded)
        self.files = TrackedFiles(self.db)

    @property
    def holds_lock(self) -> bool:
        """Whether this thread has the write lock, perhaps through a shared folder's cortex."""
        return self._lock.is_held

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Be the only writer in any process. Yields whether this is the outermost hold."""
        with self._turn, translating_errors():
            if self.is_writing:
                yield False
                return
            self._refresh()
            with self._lock.held():
                self.is_writing = True
                try:
                    self._refresh()
                    if self._unwritable:
                        raise self._unwritable
                    yield True
                finally:
                    self.is_writing = False

    @contextmanager
    def reading(self) -> Iterator[EventLog]:
        """One consistent view of the database. It never waits for another process."""
        with self._turn, translating_errors():
            if not self.is_writing and (self.inode is None or not self.db.in_transaction):
                self._refresh()
            with database.transaction(self.db, "DEFERRED"):
                yield EventLog(self.db, self.payloads)

    @contextmanager
    def on_copy(self) -> Iterator[None]:
        """Use a copy of the database that is then thrown away, so that no writer has to wait.

        Where there is no room for a copy, it takes the lock, and rolls back what was changed.
        """
        with self._turn, translating_errors():
            self.refresh()
            try:
                copy = database.temporary_copy(self.db)
            except sqlite3.Error as error:
                if not failures.cannot_write(error):
                    raise
                with self.locked(), database.rolled_back(self.db):
                    yield
                return
            real = self.db, self.payloads, self.files
            self.db, self.files = copy, TrackedFiles(copy)
            self.payloads = Payloads(copy, self.offloaded)
            try:
                with closing(copy), database.rolled_back(copy):
                    yield
            finally:
                self.db, self.payloads, self.files = real

    def count_uses(self, reads: Iterable[str] = (), recalls: Iterable[str] = ()) -> None:
        if self.counts_uses:
            with self._turn, translating_errors():
                self._uses.count(self.db, reads, recalls)

    def notify_commit(self) -> None:
        """Tell running nodes of a commit. They also poll, so a failure only costs a second."""
        self.on_commit()
        with (
            suppress(OSError),
            open(f"{self.root}/{COMMIT_SIGNAL}/ring", "ab", buffering=0) as signal,
        ):
            if signal.write(b".") and signal.tell() > 4000:
                signal.truncate(0)
