"""Turn failures of the disk and of SQLite into errors that a user can act on."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from noema_node.model.errors import NoemaError, StorageError
from noema_node.store.db.database import PATH, DamagedError
from noema_node.store.fs import system

# What the database and the file system raise.
STORAGE_ERRORS = (sqlite3.Error, OSError)
# Damage that SQLite reports as an ordinary error.
_DAMAGE = (
    "no such table",
    "no such column",
    "unsupported file format",
    "invalid fts5 file format",
    "vtable constructor failed",
    "Could not decode to UTF-8",
)


class QueryError(NoemaError):
    """SQLite refused a statement, and nothing shows that the database is at fault."""

    def __init__(self, how: sqlite3.Error) -> None:
        super().__init__(
            f"SQLite refused this request ({how}). If it is a very large one, make it smaller. "
            "Otherwise run `noema verify`."
        )
        self.how = str(how)


@contextmanager
def translating_errors() -> Iterator[None]:
    """Turn failures of the disk and the database into errors that a user can act on."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise NoemaError("That text is not valid UTF-8. Convert it, then try again.") from error
    except OverflowError as error:
        raise NoemaError(
            f"A number or a text is too large ({error}). Give a smaller one."
        ) from error
    except STORAGE_ERRORS as error:
        raise explain(error) from error


def explain(error: sqlite3.Error | OSError) -> NoemaError:
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        if system.means_in_use(error):
            return StorageError(f"{where}it is open in another program or node. Close that first.")
        return StorageError(
            f"{where}{error.strerror or error}. Check the path, its permissions and free space."
        )
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or str(error).startswith(_DAMAGE):
        return DamagedError(str(error))
    if name == "SQLITE_IOERR_READ":
        return StorageError(f"Cannot read {PATH} ({error}). Check the disk, then try again.")
    if cannot_write(error):
        cause = f"Cannot write {PATH} ({error})"
        way_out = "Free some space or check the folder's permissions"
        return StorageError(
            f"{cause}, so this was not saved. {way_out}, then try again.", f"{cause}. {way_out}."
        )
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL")):
        return StorageError(f"Another program keeps {PATH} locked. Close it and try again.")
    return QueryError(error)


def cannot_write(error: sqlite3.Error) -> bool:
    name: str = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY"))
