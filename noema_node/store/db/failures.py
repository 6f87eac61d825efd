"""Turn failures of the disk and of SQLite into errors that a user can act on."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from noema_node.model.errors import NoemaError
from noema_node.store.db.database import PATH, DamagedError
from noema_node.store.fs import system

# What the database and the file system raise.
STORAGE_ERRORS = (sqlite3.Error, OSError)


@contextmanager
def translating_errors() -> Iterator[None]:
    """Turn failures of the disk and the database into errors that a user can act on."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise NoemaError("That text is not valid UTF-8. Convert it, then try again.") from error
    except STORAGE_ERRORS as error:
        raise explain(error) from error


def explain(error: sqlite3.Error | OSError) -> NoemaError:
    """Turn a failure of the disk or the database into a message with a next step."""
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        if system.means_in_use(error):
            return NoemaError(f"{where}it is open in another program or node. Close that first.")
        return NoemaError(
            f"{where}{error.strerror or error}. Check the path, its permissions and free space."
        )
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
        return NoemaError(
            f"Cannot write {PATH} ({error}), so this was not saved. "
            "Free some space or check the folder's permissions, then try again."
        )
    if name.startswith("SQLITE_BUSY"):
        return NoemaError(f"Another program keeps {PATH} locked. Close it and try again.")
    return DamagedError(str(error))
