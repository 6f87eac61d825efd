"""Split work on many traces into batches, each of which holds the write lock only briefly."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from noema_node.model import limits
from noema_node.store.db.database import Database

# Together they keep a batch to about a tenth of a second. One larger note is a batch by itself.
TRACES, BYTES = 200, 100_000
TEXT_BYTES = 16 * limits.MIB
# What a version and a row cost to work out, as bytes of text that take as long to index.
_EVENT_BYTES, _ROW_BYTES = 200, 400


def cost(trace_id: str) -> str:
    """SQL for the cost in bytes of the trace whose id is in some column."""
    return (
        f"{_ROW_BYTES} + {_EVENT_BYTES} *"
        f" (SELECT count(*) FROM events WHERE events.trace_id = {trace_id}) + coalesce("
        " (SELECT length(CAST(text || coalesce(extracted, '') AS BLOB))"
        f"  FROM traces JOIN texts USING (n) WHERE traces.id = {trace_id}),"
        " (SELECT 4 * max(length(data)) FROM events JOIN payloads USING (n)"
        f"  WHERE events.trace_id = {trace_id}), 0)"
    )


def first(db: Database, trace_ids: Iterable[str]) -> list[str]:
    """As many as make one batch, from the front."""
    query = f"SELECT given.value, {cost('given.value')} FROM json_each(?) AS given"
    batch, room = list[str](), BYTES
    for trace_id, size in db.execute(query, (json.dumps([*islice(trace_ids, TRACES)]),)):
        if (room := room - size) < 0 and batch:
            break
        batch.append(trace_id)
    return batch


def split_texts(db: Database, trace_ids: Sequence[str], most: int) -> Iterator[Sequence[str]]:
    """For work that has all texts of a batch in memory. Each is worked out when its turn comes."""
    query = (
        "SELECT (SELECT length(CAST(text AS BLOB)) FROM traces JOIN texts USING (n)"
        " WHERE traces.id = given.value) FROM json_each(?) AS given"
    )
    done = 0
    while some := trace_ids[done : done + most]:
        count, room = 0, TEXT_BYTES
        for (size,) in db.execute(query, (json.dumps(some[:-1]),)) if some[1:] else ():
            if (room := room - (size or 0)) < 0:
                break
            count += 1
        yield some[: count + 1]
        done += count + 1


def split(db: Database, trace_ids: Sequence[str]) -> list[list[str]]:
    found, done = [], 0
    while batch := first(db, trace_ids[done : done + TRACES]):
        found.append(batch)
        done += len(batch)
    return found
