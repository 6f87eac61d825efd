"""The index: one row per trace, with its text, labels, passages and place on disk."""

import sqlite3
from collections.abc import Iterable

from noema_node.model.text import frontmatter
from noema_node.store.db.database import Database, execute_in, set_meta
from noema_node.store.index.entries import Entry, describe, labels_of, passage_rows, searchable

# Raise this when the rules below, or those for void events, change: cortexes then reindex.
RULES = "1"
PASSAGE_BITS = 16
UNEMBEDDED = (
    "FROM traces LEFT JOIN embedded ON trace_id = id"
    " WHERE (model, embedded.digest) IS NOT (?, traces.digest) AND area != 'trash'"
)


def row(db: Database, trace_id: str) -> sqlite3.Row | None:
    found: sqlite3.Row | None = db.execute(
        "SELECT * FROM traces WHERE id = ?", (trace_id,)
    ).fetchone()
    return found


def rows(db: Database, trace_ids: Iterable[str]) -> dict[str, sqlite3.Row]:
    return {
        found["id"]: found
        for found in execute_in(db, "SELECT * FROM traces WHERE id IN ?", trace_ids)
    }


def starting_with(db: Database, prefix: str, limit: int) -> list[sqlite3.Row]:
    query = "SELECT * FROM traces WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT ?2"
    return db.execute(query, (prefix, limit)).fetchall()


def text(db: Database, n: int) -> str:
    found = db.execute("SELECT text FROM texts WHERE n = ?", (n,)).fetchone()
    if found is None:
        raise sqlite3.DatabaseError("a trace is missing from the index")
    return str(found[0])


def clear(db: Database) -> None:
    for table in ("traces", "texts", "labels"):
        db.execute(f"DELETE FROM {table}")
    # Made anew, because deleting rows from a damaged FTS5 table leaves it damaged.
    (schema,) = db.execute("SELECT sql FROM sqlite_master WHERE name = 'passages'").fetchone()
    db.execute("DROP TABLE passages")
    db.execute(schema)
    set_meta(db, "passages", "0")


def matches(db: Database, entry: Entry) -> bool:
    """Whether the index has exactly what `put` would write for an entry."""
    doc, found = entry.doc, row(db, entry.id)
    parts = frontmatter.split(doc.text)
    fields = describe(entry, parts)
    if found is None or any(found[key] != value for key, value in fields.items()):
        return False
    n = found["n"]
    texts = db.execute("SELECT text FROM texts WHERE n = ?", (n,)).fetchall()
    passages = db.execute(
        "SELECT title, body FROM passages WHERE rowid >= ? AND rowid < ?",
        (n << PASSAGE_BITS, n + 1 << PASSAGE_BITS),
    )
    return (
        [stored for (stored,) in texts] == [doc.text]
        and stored_labels(db, n) == labels_of(doc, parts, fields["title"])
        and [*map(tuple, passages)] == [*map(searchable, passage_rows(doc.path, parts))]
    )


def stored_labels(db: Database, n: int) -> set[tuple[str, str]]:
    return set(map(tuple, db.execute("SELECT kind, value FROM labels WHERE trace = ?", (n,))))
