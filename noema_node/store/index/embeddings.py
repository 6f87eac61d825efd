"""The stored vectors of passages, and which traces still lack them."""

import json
from collections.abc import Iterable, Iterator, Sequence

from noema_node.store.db.database import Database, execute_in, get_meta, set_meta
from noema_node.store.index.passage_slots import PASSAGE_BITS
from noema_node.store.index.trace_rows import TraceRow

_MISSING = (
    "FROM traces LEFT JOIN embedded ON trace_id = id"
    " WHERE (model, embedded.digest) IS NOT (?, traces.digest) AND area != 'trash'"
    " AND type != 'attachment'"
)

DROPPED_AT_ONCE = 5000


def missing(db: Database, model: str, limit: int = -1, without: Iterable[int] = ()) -> list[str]:
    """The traces whose current text this model has not embedded. `without` has trace numbers."""
    query = f"SELECT id {_MISSING} AND n NOT IN (SELECT value FROM json_each(?)) LIMIT ?"
    return [i for (i,) in db.execute(query, (model, json.dumps([*without]), limit))]


def count_passages(db: Database, model: str) -> int:
    return int(db.execute("SELECT count(*) FROM vectors WHERE model = ?", (model,)).fetchone()[0])


def text_length(db: Database, trace_ids: Iterable[str]) -> int:
    query = "SELECT total(length(text)) FROM traces JOIN texts USING (n) WHERE id IN ?"
    return int(execute_in(db, query, trace_ids).fetchone()[0])


def by_digest(db: Database, model: str, digests: Iterable[str]) -> dict[str, bytes]:
    query = "SELECT digest, model, vector FROM vectors WHERE digest IN ? GROUP BY digest, model"
    rows = execute_in(db, query, digests)
    return {digest: vector for digest, made_by, vector in rows if made_by == model}


def of_trace(db: Database, model: str, trace_id: str) -> list[bytes]:
    query = "SELECT vector FROM vectors WHERE trace_id = ? AND model = ?"
    return [vector for (vector,) in db.execute(query, (trace_id, model))]


def of_numbers(db: Database, model: str, numbers: Iterable[int]) -> list[tuple[int, bytes]]:
    """Each current vector of these traces, with its trace's number."""
    query = (
        "SELECT n, vector FROM traces JOIN embedded ON embedded.trace_id = traces.id"
        " JOIN vectors USING (trace_id) WHERE n IN (SELECT value FROM json_each(?))"
        " AND embedded.digest = traces.digest AND vectors.model = ?"
    )
    return [(n, vector) for n, vector in db.execute(query, (json.dumps([*numbers]), model))]


def pages_after(
    db: Database, model: str, last_id: int, without: Iterable[int]
) -> Iterator[list[tuple[int, bytes]]]:
    query = (
        "SELECT id, vector FROM vectors WHERE id > ? AND model = ? AND trace_id NOT IN"
        " (SELECT id FROM traces WHERE n IN (SELECT value FROM json_each(?))) ORDER BY id"
    )
    rows = db.execute(query, (last_id, model, json.dumps([*without])))
    while page := rows.fetchmany(8192):
        yield page


def passages_of(db: Database, vector_ids: Iterable[int]) -> dict[int, int | None]:
    """The passage's rowid for each vector that still exists, or None if its trace has changed."""
    query = (
        "SELECT vectors.id, n, slot, embedded.digest = traces.digest FROM vectors"
        " JOIN embedded USING (trace_id) JOIN traces ON traces.id = trace_id WHERE vectors.id IN ?"
    )
    return {
        vector_id: n << PASSAGE_BITS | slot if is_current else None
        for vector_id, n, slot, is_current in execute_in(db, query, vector_ids)
    }


def put(db: Database, model: str, row: TraceRow, vectors: Sequence[tuple[str, bytes]]) -> None:
    """`vectors` has a digest and a vector for each passage of the trace, in order."""
    db.execute("DELETE FROM vectors WHERE trace_id = ?", (row.id,))
    db.executemany(
        "INSERT INTO vectors VALUES (NULL, ?, ?, ?, ?, ?)",
        [(row.id, slot, model, *vector) for slot, vector in enumerate(vectors, 1)],
    )
    db.execute("REPLACE INTO embedded VALUES (?, ?, ?)", (row.id, model, row.digest))


def clear_some(db: Database) -> bool:
    """Drop the vectors of some traces, which then count as not embedded. True if more are left."""
    query = "SELECT trace_id FROM vectors LIMIT ?"
    trace_ids = {trace_id for (trace_id,) in db.execute(query, (DROPPED_AT_ONCE,))}
    for table in ("vectors", "embedded"):
        execute_in(db, f"DELETE FROM {table} WHERE trace_id IN ?", trace_ids)
    if not trace_ids:
        db.execute("DELETE FROM embedded")
    set_meta(db, "vectors", str(int(generation(db).strip(".") or 0) + 1))
    return bool(trace_ids)


def generation(db: Database) -> str:
    """It changes with each `clear_some`, so that a copy in memory knows to start again."""
    return get_meta(db, "vectors")
