"""The versions of a note that an open editor may still hold, since Noema has written over them."""

from collections.abc import Collection
from typing import NamedTuple

from noema_node.model.scan_plan import TrackedFile
from noema_node.store.db.database import Database, execute_in

# The oldest is kept beyond this number, since it is what an editor last saved.
_MOST = 200


class Overwritten(NamedTuple):
    digest: str
    parents: tuple[str, ...]
    seen: tuple[str, ...]


def add(db: Database, trace_id: str, old: Overwritten | TrackedFile) -> None:
    db.execute(
        "INSERT INTO overwritten VALUES (NULL, ?, ?, ?, ?)",
        (trace_id, old.digest, " ".join(old.parents), " ".join(old.seen)),
    )
    db.execute(
        "DELETE FROM overwritten WHERE n IN (SELECT n FROM overwritten WHERE trace_id = ?1"
        " AND n > (SELECT min(n) FROM overwritten WHERE trace_id = ?1)"
        " ORDER BY n DESC LIMIT -1 OFFSET ?2)",
        (trace_id, _MOST),
    )


def newest_first(db: Database, trace_id: str) -> list[Overwritten]:
    query = "SELECT digest, parents, seen FROM overwritten WHERE trace_id = ? ORDER BY n DESC"
    rows = db.execute(query, (trace_id,))
    return [
        Overwritten(d, tuple(parents.split()), tuple(seen.split())) for d, parents, seen in rows
    ]


def clear(db: Database, trace_ids: Collection[str]) -> None:
    if trace_ids:
        execute_in(db, "DELETE FROM overwritten WHERE trace_id IN ?", trace_ids)


def mark_stale(db: Database, trace_id: str, digest: str, time: int, since: int) -> None:
    db.execute("DELETE FROM stale_saves WHERE time < ?", (since,))
    db.execute("REPLACE INTO stale_saves VALUES (?, ?, ?)", (trace_id, digest, time))


def unmark_stale(db: Database, trace_id: str) -> None:
    db.execute("DELETE FROM stale_saves WHERE trace_id = ?", (trace_id,))


def was_stale(db: Database, trace_id: str, digest: str, since: int) -> bool:
    query = "SELECT 1 FROM stale_saves WHERE trace_id = ? AND digest = ? AND time >= ?"
    return bool(db.execute(query, (trace_id, digest, since)).fetchone())
