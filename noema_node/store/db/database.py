"""Open `db/noema.db`, migrate it, and run transactions on it."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from noema_node.model.errors import NoemaError
from noema_node.store.db import commit_counter

PATH = "db/noema.db"
_APPLICATION_ID = 0x4E6F4E64
# The first with materialized subqueries and RETURNING.
OLDEST_SQLITE = (3, 35)
_PACKAGE = Path(__file__).parents[2]
# The wheel carries the migrations inside the package. A checkout has them beside it.
_MIGRATIONS = sorted(_PACKAGE.glob("migrations/*.sql")) or sorted(
    _PACKAGE.parent.glob("migrations/*.sql")
)

Database = sqlite3.Connection


class DamagedError(NoemaError):
    def __init__(self, how: str) -> None:
        super().__init__(
            f"{PATH} is damaged ({how}). Your files are intact: run `noema verify --repair`."
        )
        self.how = how


@cache
def require_usable_sqlite() -> None:
    way_out = "Use a Python with another SQLite, such as one from python.org or conda-forge."
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise NoemaError(
            f"Noema needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, and this Python has "
            f"{sqlite3.sqlite_version}. {way_out}"
        )
    try:
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("SELECT json('1'), fts5_source_id()")
    except sqlite3.OperationalError as error:
        raise NoemaError(f"This Python's SQLite lacks FTS5 or JSON ({error}). {way_out}") from error


def is_current(root: Path) -> bool:
    """Whether the database is ours and needs no migration."""
    require_usable_sqlite()
    return _identify(root) == (_APPLICATION_ID, len(_MIGRATIONS))


def needs_upgrade(root: Path) -> bool:
    owner, version = _identify(root)
    return owner == _APPLICATION_ID and 0 < version < len(_MIGRATIONS)


def read_only(path: Path) -> Database:
    require_usable_sqlite()
    return _open(path.as_uri() + "?mode=ro")


def _owner_and_version(db: Database) -> tuple[int, int]:
    owner, version = (
        db.execute(f"PRAGMA {p}").fetchone()[0] for p in ("application_id", "user_version")
    )
    return owner, version


def _identify(root: Path) -> tuple[int, int]:
    path = root / PATH
    if not path.exists() or not path.stat().st_size:
        return _APPLICATION_ID, 0
    # Closing a writable connection could checkpoint another program's file.
    with closing(read_only(path)) as db:
        owner, version = _owner_and_version(db)
        if owner == _APPLICATION_ID and 0 < version <= len(_MIGRATIONS):
            require_matching_wal(db, root)
    return owner, version


def has_commits_in_wal(root: Path) -> bool:
    with suppress(FileNotFoundError):
        return bool((root / f"{PATH}-wal").stat().st_size)
    return False


def _is_sound_if_uncounted(db: Database, root: Path) -> bool:
    """The first release kept no commit counter, so a WAL that it left needs the slow check."""
    if commit_counter.is_counting(db) or not has_commits_in_wal(root):
        return True
    return str(db.execute("PRAGMA integrity_check(1)").fetchone()[0]) == "ok"


def require_matching_wal(db: Database, root: Path) -> None:
    """Closing a writable connection would merge the two files, so the finding is also stored."""
    if not get_meta(db, "mixed"):
        if commit_counter.file_matches_wal(db, root / PATH) and _is_sound_if_uncounted(db, root):
            return
        with suppress(sqlite3.Error):
            set_meta(db, "mixed", "1")
    raise DamagedError("it and noema.db-wal are from different times, as when one is copied back")


def set_aside(root: Path, label: str) -> str:
    """Rename the database and its side files, unchanged."""
    name = f"db/noema.{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    while (root / f"{name}.db").exists():
        name += "_"
    for suffix in ("-wal", "-shm", "-journal", ""):
        if (source := root / (PATH + suffix)).exists():
            source.rename(root / f"{name}.db{suffix}")
    return f"{name}.db"


def migrate(root: Path) -> str:
    """Bring the database up to date, under the write lock. Returns any warning for the user."""
    owner, version = _identify(root)
    warning = ""
    if owner != _APPLICATION_ID:
        warning = (
            f"{PATH} was written by another program. It is kept as {set_aside(root, 'other')}."
        )
        version = 0
    if version > len(_MIGRATIONS):
        raise NoemaError(f"{root / PATH} was written by a newer Noema. Upgrade to open it.")
    with closing(sqlite3.connect(root / PATH, timeout=60, isolation_level=None)) as db:
        db.execute("PRAGMA page_size = 8192")
        db.execute("PRAGMA secure_delete = ON")
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            sql = script.read_text(encoding="utf-8")
            db.executescript(f"BEGIN IMMEDIATE; {sql}; PRAGMA user_version = {number}; COMMIT")
    return warning


def _open(address: Path | str) -> Database:
    """A string is a URI."""
    db = sqlite3.connect(
        address,
        uri=isinstance(address, str),
        timeout=60,
        isolation_level=None,
        check_same_thread=False,
    )
    db.row_factory = sqlite3.Row
    return db


def connect(root: Path) -> Database:
    db = _open(root / PATH)
    # `fullfsync` is for macOS, whose plain fsync leaves the data in the drive's cache.
    db.executescript(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
        "PRAGMA cache_size = -8000; PRAGMA journal_size_limit = 16000000;"
        "PRAGMA wal_autocheckpoint = 2000;"
    )
    if not commit_counter.is_counting(db):
        with suppress(sqlite3.OperationalError), busy_timeout(db, 0):
            commit_counter.count_commit(db)
    return db


def snapshot_reader(root: Path) -> Database | None:
    """Read the file without writing anything, if it is current and no commit is in the WAL.

    It takes no locks and sees no later commit, so it serves for one read.
    """
    if not (root / PATH).exists() or has_commits_in_wal(root):
        return None
    db = _open((root / PATH).as_uri() + "?immutable=1")
    if _owner_and_version(db) == (_APPLICATION_ID, len(_MIGRATIONS)) and not get_meta(db, "mixed"):
        return db
    db.close()
    return None


@contextmanager
def transaction(db: Database, kind: str = "IMMEDIATE") -> Iterator[None]:
    """All or nothing. A DEFERRED one gives several reads one view. Inner ones join the outer."""
    if db.in_transaction:
        yield
        return
    db.execute(f"BEGIN {kind}")
    try:
        changes = db.total_changes
        yield
        if db.total_changes != changes:
            commit_counter.count_commit(db)
        db.commit()
    except BaseException:
        db.rollback()
        raise


@contextmanager
def without_fsync(db: Database, wanted: bool = True) -> Iterator[None]:
    """Commit without waiting for the disk, where a power cut that undoes it does no harm."""
    if wanted:
        db.execute("PRAGMA synchronous = NORMAL")
    try:
        yield
    finally:
        db.execute("PRAGMA synchronous = FULL")


@contextmanager
def busy_timeout(db: Database, seconds: float) -> Iterator[None]:
    db.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
    try:
        yield
    finally:
        db.execute("PRAGMA busy_timeout = 60000")


def demand_scrub(db: Database, depth: str) -> None:
    """One that is under way starts again, to the greater depth. `scrub.py` has the stages."""
    set_meta(db, "scrub", "pages" if get_meta(db, "scrub").startswith("pages") else depth)


def pragma(db: Database, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def bytes_in_use(db: Database) -> int:
    return (pragma(db, "page_count") - pragma(db, "freelist_count")) * pragma(db, "page_size")


def rewrite(db: Database) -> None:
    """It gives free pages back to the disk. Writers wait throughout."""
    db.execute("VACUUM")


def empty_wal(db: Database) -> bool:
    """False if a reader keeps it in use. Writers wait while this does, so it soon gives up."""
    with busy_timeout(db, 0.25):
        return not pragma(db, "wal_checkpoint(TRUNCATE)")


def execute_in(db: Database, query: str, values: Iterable[str | int]) -> sqlite3.Cursor:
    """Run a query whose `IN ?` stands for many values. One statement is far cheaper than many."""
    listed = query.replace("IN ?", "IN (SELECT value FROM json_each(?))")
    return db.execute(listed, (json.dumps([*values]),))


def get_meta(db: Database, key: str) -> str:
    row = db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return str(row[0]) if row else ""


def set_meta(db: Database, key: str, value: str) -> None:
    db.execute("REPLACE INTO meta VALUES (?, ?)", (key, value))


@contextmanager
def rolled_back(db: Database) -> Iterator[None]:
    """A transaction that is never committed, to see what a change would do."""
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
    finally:
        db.rollback()


def temporary_copy(db: Database) -> Database:
    """SQLite keeps it in a temporary file, which is gone however the process ends."""
    copy = _open("")
    try:
        copy.execute(f"PRAGMA page_size = {pragma(db, 'page_size')}")
        db.backup(copy)
    except BaseException:
        copy.close()
        raise
    return copy


def write_snapshot(db: Database, file: Path) -> None:
    db.execute("VACUUM INTO ?", (str(file),))


def open_snapshot(file: Path) -> Database:
    db = _open(file)
    db.execute("PRAGMA secure_delete = ON")
    return db


def use_wal(db: Database) -> None:
    """A snapshot comes without this setting."""
    db.execute("PRAGMA journal_mode = WAL")
