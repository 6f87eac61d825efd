"""The folders that hold notes."""

from noema_node.store.db.database import Database

_FIRST = (
    "SELECT folder FROM traces INDEXED BY traces_by_folder WHERE folder >= ? AND folder < ?"
    " AND area = 'active' AND type != 'attachment' ORDER BY folder LIMIT 1"
)


def inside(db: Database, parent: str, limit: int) -> list[str]:
    """The paths of a folder's own folders. It costs one seek for each, whatever they hold."""
    # `0` is the character after `/`.
    start, end = parent + "\x01", parent[:-1] + "0" if parent else "\U0010ffff"
    found: list[str] = []
    while len(found) < limit and (row := db.execute(_FIRST, (start, end)).fetchone()):
        found.append(parent + row[0][len(parent) :].partition("/")[0])
        start = found[-1] + "0"
    return found
