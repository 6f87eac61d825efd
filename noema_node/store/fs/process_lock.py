"""Locks that a process holds for others to see, and that are released when it dies.

Each is an exclusive lock on an empty SQLite file. Unlike a lock file's, it can be probed by many
processes at once without their mistaking each other for its holder.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path


class ProcessLock:
    def __init__(self, root: Path, name: str) -> None:
        self._path = root / f"db/{name}.lock"
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    def acquire(self) -> bool:
        """Take the lock, or check that it is still ours. False if another process holds it."""
        try:
            if self._db is None or self._path.stat().st_ino != self._inode:
                self.close()
                self._db = sqlite3.connect(self._path, timeout=0, isolation_level=None)
                self._db.execute("PRAGMA journal_mode = OFF")
                self._inode = self._path.stat().st_ino
            if not self._db.in_transaction:
                self._db.execute("BEGIN EXCLUSIVE")
        except (sqlite3.Error, OSError):
            self.close()
            return False
        return True

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None


def is_locked(root: Path, name: str) -> bool:
    address = (root / f"db/{name}.lock").as_uri() + "?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True, timeout=0)) as db:
        try:
            db.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorname == "SQLITE_BUSY"
    return False
