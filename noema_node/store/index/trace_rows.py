"""Read the index's row and text of a trace, and list and count traces."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from noema_node.model import attachment, names
from noema_node.model.text.frontmatter import Parts
from noema_node.store.db.database import DamagedError, Database, execute_in
from noema_node.store.index.entries import (
    Entry,
    describe,
    labels_of,
    parts_of,
    passage_rows,
    searchable,
    stated_in,
)
from noema_node.store.index.filters import Filter
from noema_node.store.index.passage_slots import PASSAGE_BITS, InOrder

# Raise this when `entries`, or the rules for void events, change. Cortexes then reindex.
# Old rows stay in use meanwhile, so rules that hide more from agents need a migration like 0012.
RULES = "8"


class TraceRow(NamedTuple):
    """The columns of `traces`, in their order. `n` is the trace's number in this index.

    `shown`, `diverged` and `included` are hashes of heads with spaces between. `tags` is JSON.
    """

    n: int
    id: str
    area: str
    wanted_path: str
    wanted_path_key: str
    path: str
    displaced: bool
    digest: str
    shown: str
    diverged: str
    locked_by: str
    changed: int
    title: str
    type: str
    tags: str
    tier: str
    author: str
    origin: str
    created: str
    updated: str
    project: str
    status: str
    sensitivity: str
    valid_from: str
    valid_until: str
    source: str
    approved: bool
    warning: str
    modified: int
    size: int
    included: str
    folder: str
    agents: str

    @property
    def readers(self) -> frozenset[str] | None:
        """The agents that may read it. None means any."""
        return frozenset(json.loads(self.agents)) if self.agents else None

    @property
    def heads(self) -> list[str]:
        return [*self.shown.split(), *self.diverged.split()]

    @property
    def text_heads(self) -> list[str]:
        """Those whose fold gives its text, and so name its version."""
        return self.heads if self.included else self.shown.split()


_RENAMED = {"claim": "wanted_path", "claim_key": "wanted_path_key", "vouched": "approved"}
_WIDTH = len(TraceRow._fields)


def read(columns: Sequence[Any] | sqlite3.Row) -> TraceRow:
    """From a result that begins with `traces.*`."""
    return TraceRow._make(columns[:_WIDTH])


def select(db: Database, rest: str, *values: Any) -> list[TraceRow]:
    return [*map(TraceRow._make, db.execute(f"SELECT traces.* FROM {rest}", values))]


def unstored(entry: Entry) -> TraceRow:
    """The row that a version would have if it were the current one."""
    fields = describe(entry, stated_in(entry.doc, parts_of(entry.doc.path, entry.doc.text)))
    path = names.join(entry.doc.area, entry.doc.path)
    renamed = {_RENAMED.get(column, column): value for column, value in fields.items()}
    return TraceRow(n=0, path=path, displaced=False, **renamed)


def row(db: Database, trace_id: str) -> TraceRow | None:
    found = db.execute("SELECT * FROM traces WHERE id = ?", (trace_id,)).fetchone()
    return TraceRow._make(found) if found else None


def rows(db: Database, trace_ids: Iterable[str]) -> dict[str, TraceRow]:
    found = map(TraceRow._make, execute_in(db, "SELECT * FROM traces WHERE id IN ?", trace_ids))
    return {one.id: one for one in found}


def numbered(db: Database, numbers: Iterable[int], only: Filter) -> list[TraceRow]:
    where, values = only.sql()
    rest = f"traces WHERE n IN (SELECT value FROM json_each(?)) AND {where} ORDER BY n"
    return select(db, rest, json.dumps([*numbers]), *values)


def numbers(db: Database, only: Filter) -> list[int]:
    where, values = only.sql()
    return [n for (n,) in db.execute(f"SELECT n FROM traces WHERE {where}", values)]


def projects(db: Database) -> list[str]:
    return [
        name for (name,) in db.execute("SELECT DISTINCT project FROM traces WHERE project != ''")
    ]


def starting_with(db: Database, prefix: str, only: Filter, limit: int) -> list[TraceRow]:
    where, values = only.sql()
    rest = f"traces WHERE id >= ? AND id < ? || '~' AND {where} ORDER BY id LIMIT ?"
    return select(db, rest, prefix, prefix, *values, limit)


def newest(db: Database, only: Filter, limit: int | None, offset: int = 0) -> list[TraceRow]:
    where, values = only.sql()
    rest = f"traces WHERE {where} ORDER BY updated DESC, changed DESC, n DESC LIMIT ? OFFSET ?"
    return select(db, rest, *values, -1 if limit is None else limit, offset)


def by_path(db: Database) -> Iterator[TraceRow]:
    return map(TraceRow._make, db.execute("SELECT * FROM traces ORDER BY path"))


def wanting(db: Database, key: str) -> list[TraceRow]:
    """The traces that ask for a path, given as `entries.wanted_path_key`."""
    return select(db, "traces WHERE claim_key = ? ORDER BY changed DESC", key)


def ids_wanting(db: Database, keys: Iterable[str]) -> dict[str, str]:
    """The same for many paths: the id of each trace, with the path as it asks for it."""
    found = execute_in(db, "SELECT id, area, claim FROM traces WHERE claim_key IN ?", keys)
    return {trace_id: names.join(area, path) for trace_id, area, path in found}


def displaced(db: Database) -> list[TraceRow]:
    return select(db, "traces WHERE displaced")


def attachments(db: Database) -> list[TraceRow]:
    return select(db, "traces WHERE type = 'attachment' ORDER BY path")


def ids(db: Database) -> list[str]:
    return [trace_id for (trace_id,) in db.execute("SELECT id FROM traces")]


def ids_not_in_log(db: Database) -> list[str]:
    """Divergences and conflict copies have no events of their own, and are left out."""
    query = "SELECT id FROM traces WHERE NOT EXISTS (SELECT 1 FROM events WHERE trace_id = id)"
    found = (trace_id for (trace_id,) in db.execute(query))
    return [i for i in found if not (i.startswith(names.DIVERGENCE) or attachment.original_of(i))]


def diverged(db: Database) -> list[TraceRow]:
    return select(db, "traces WHERE diverged != '' AND type != 'attachment' ORDER BY id")


def with_warnings(db: Database) -> list[TraceRow]:
    return select(db, "traces WHERE warning != '' AND area != 'trash' ORDER BY path")


def trashed_by(db: Database, time: int) -> list[str]:
    query = "SELECT id FROM traces WHERE area = 'trash' AND changed <= ? ORDER BY id"
    return [trace_id for (trace_id,) in db.execute(query, (time,))]


def has_any(db: Database, only: Filter) -> bool:
    where, values = only.sql()
    return bool(db.execute(f"SELECT 1 FROM traces WHERE {where} LIMIT 1", values).fetchone())


def count(db: Database, only: Filter) -> int:
    where, values = only.sql()
    return int(db.execute(f"SELECT count(*) FROM traces WHERE {where}", values).fetchone()[0])


def count_by_area(db: Database) -> dict[str, int]:
    """Divergence files are left out, and attachments count only in the trash."""
    # Most rows are active notes. Indexes find the others, and SQLite counts a whole table quickly.
    query = (
        "SELECT area, count(*), sum(id NOT GLOB ?1 AND (type != 'attachment' OR area = 'trash'))"
        " FROM traces WHERE n IN (SELECT n FROM traces WHERE claim_key < 'traces/'"
        " UNION ALL SELECT n FROM traces WHERE claim_key > 'traces0'"
        " UNION ALL SELECT n FROM traces WHERE type = 'attachment'"
        " UNION ALL SELECT n FROM traces WHERE id GLOB 'divergence--*') GROUP BY area"
    )
    others = db.execute(query, (names.DIVERGENCE + "*",)).fetchall()
    total = db.execute("SELECT count(*) FROM traces").fetchone()[0]
    active = total - sum(rows for _, rows, _ in others)
    return {area: counted for area, _, counted in others} | {"active": active}


def count_by_tier(db: Database) -> dict[str, int]:
    query = (
        "SELECT tier, count(*) FROM traces WHERE area = 'active' AND type != 'attachment'"
        " GROUP BY tier"
    )
    return dict(db.execute(query).fetchall())


def text(db: Database, n: int) -> str:
    found = db.execute("SELECT text FROM texts WHERE n = ?", (n,)).fetchone()
    if found is None:
        raise DamagedError("a trace is missing from the index")
    return str(found[0])


def parts(db: Database, n: int) -> Parts:
    """What is indexed of a trace."""
    query = "SELECT claim, text, extracted FROM traces JOIN texts USING (n) WHERE n = ?"
    if (found := db.execute(query, (n,)).fetchone()) is None:
        raise DamagedError("a trace is missing from the index")
    return parts_of(found[0], found[1], found[2] or "")


def extracted(db: Database, n: int) -> str | None:
    """The text of a PDF, once it has been read."""
    found = db.execute("SELECT extracted FROM texts WHERE n = ?", (n,)).fetchone()
    return found[0] if found else None


def texts(db: Database, of: Iterable[TraceRow]) -> dict[int, str]:
    """By each trace's `n`."""
    numbers = [one.n for one in of]
    found = dict(execute_in(db, "SELECT n, text FROM texts WHERE n IN ?", numbers).fetchall())
    return {n: found.get(n) or text(db, n) for n in numbers}


def clear(db: Database) -> None:
    for table in ("traces", "texts", "labels", "passage_slots"):
        db.execute(f"DELETE FROM {table}")
    clear_words(db)


def clear_words(db: Database) -> None:
    """The table is made anew, because deleting rows from a damaged one leaves it damaged."""
    (schema,) = db.execute("SELECT sql FROM sqlite_master WHERE name = 'passages'").fetchone()
    db.execute("DROP TABLE passages")
    db.execute(schema)


def matches(db: Database, entry: Entry) -> bool:
    """Whether the index has exactly what the indexer would write for an entry."""
    doc = entry.doc
    found = db.execute("SELECT * FROM traces WHERE id = ?", (entry.id,)).fetchone()
    fields = describe(entry, stated_in(doc, own := parts_of(doc.path, doc.text)))
    if found is None or any(found[key] != value for key, value in fields.items()):
        return False
    n = found["n"]
    texts = db.execute("SELECT text FROM texts WHERE n = ?", (n,)).fetchall()
    passages, in_order = stored_passages(db, n), InOrder(db)
    return (
        [stored for (stored,) in texts] == [doc.text]
        and stored_labels(db, n) == labels_of(doc, own, fields["title"])
        and sorted((in_order(rowid), row) for rowid, row in passages.items())
        == [*enumerate(map(searchable, passage_rows(doc.path, parts(db, n))), n << PASSAGE_BITS)]
    )


def stored_passages(db: Database, n: int) -> dict[int, tuple[str, str]]:
    """What the word index has of a trace, by rowid."""
    query = "SELECT rowid, title, body FROM passages WHERE rowid >= ? AND rowid < ?"
    found = db.execute(query, (n << PASSAGE_BITS, n + 1 << PASSAGE_BITS))
    return {rowid: (title, body) for rowid, title, body in found}


def stored_labels(db: Database, n: int) -> set[tuple[str, str]]:
    return set(map(tuple, db.execute("SELECT kind, value FROM labels WHERE trace = ?", (n,))))
