"""Notice a database file that does not belong with the write-ahead log (WAL) beside it.

That happens when a backup or a sync tool puts back one of the two. SQLite lays the WAL's pages over
whatever file it finds, and the mixture can answer queries wrongly with no error. So each commit
raises a counter. SQLite starts a WAL only after the whole previous one is in the database file, so
that file's count is at least the one before the WAL's first, and at most the WAL's last.

Two cases still pass, and are left to `noema verify`: a copy that was taken in the midst of a
checkpoint, and a pair that another program has opened, which merges the two files.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

# The counter follows a random mark, by which it is found in the WAL. No trace can imitate that.
_MARK, _DIGITS = 32, 16
_CHUNK = 1 << 18


def count_commit(db: sqlite3.Connection) -> None:
    db.execute(
        "INSERT INTO meta VALUES ('commits', hex(randomblob(16)) || printf('%016d', 1))"
        " ON CONFLICT DO UPDATE"
        " SET value = substr(value, 1, 32) || printf('%016d', substr(value, 33) + 1)"
    )


def file_matches_wal(db: sqlite3.Connection, path: Path) -> bool:
    """It looks twice, since a checkpoint between the reads of one look can mislead it."""
    return _matches(db, path) or _matches(db, path)


def is_counting(db: sqlite3.Connection) -> bool:
    return bool(_counter(db)[0])


def _matches(db: sqlite3.Connection, path: Path) -> bool:
    try:
        first = _first_in_wal(Path(f"{path}-wal"), _counter(db)[0])
    except FileNotFoundError:
        return True
    if (in_file := _counter_in_file(path)) is None:
        return True
    mark, last = _counter(db)
    return in_file[0] in ("", mark) and first - 1 <= in_file[1] <= last


def count_in_file(path: Path) -> int | None:
    """It never falls, unless an older file is put back."""
    return found[1] if (found := _counter_in_file(path)) else None


def _counter_in_file(path: Path) -> tuple[str, int] | None:
    try:
        # An immutable connection reads the file alone. A plain `open` would drop SQLite's locks.
        with closing(sqlite3.connect(path.as_uri() + "?immutable=1", uri=True)) as alone:
            return _counter(alone)
    except sqlite3.DatabaseError:
        return None  # A checkpoint is writing it.


def _counter(db: sqlite3.Connection) -> tuple[str, int]:
    exists = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'meta'").fetchone()
    row = exists and db.execute("SELECT value FROM meta WHERE key = 'commits'").fetchone()
    value = str(row[0]) if row else ""
    return (value[:_MARK], int(value[_MARK:])) if value[_MARK:].isdecimal() else ("", 0)


def _first_in_wal(wal: Path, mark: str) -> int:
    with wal.open("rb") as file:
        data = b""
        while mark and (chunk := file.read(_CHUNK)):
            data = data[-_MARK - _DIGITS :] + chunk
            digits = data.partition(mark.encode())[2][:_DIGITS]
            if len(digits) == _DIGITS and digits.isdigit():
                return int(digits)
    return 0
