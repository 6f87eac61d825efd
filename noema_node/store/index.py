"""The index: one row per trace, with its text, labels, passages and place on disk."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import count, zip_longest
from typing import Any, NamedTuple

from ..model import clock, entities, frontmatter, names, terms, trace
from ..model.event import Event
from ..model.fold import State
from ..model.frontmatter import Parts
from ..model.trace import Doc
from .database import Database, among, get_meta, set_meta

# Raise this when the rules below, or those for void events, change: cortexes then reindex.
RULES = "1"
PASSAGE_BITS = 16
UNEMBEDDED = (
    "FROM traces LEFT JOIN embedded ON trace_id = id"
    " WHERE (model, embedded.digest) IS NOT (?, traces.digest) AND area != 'trash'"
)

_NAMING_KEYS = ("tags", "aliases")
_POINTING_KEYS = ("derived_from", "supersedes", "files")
# Entities come from the start of a trace, so that an append to a long one stays cheap.
_NAMING_CHARS = 20_000
_UNSEARCHED_KEYS = frozenset(
    {"id", "title", "type", "tier", "origin", "created", "updated", "derived_from", "supersedes"}
    | {
        "content_hash",
        "source_hash",
        "source_locked",
        "locked_by",
        "status",
        "sensitivity",
        "project",
    }
    | {
        "valid_from",
        "valid_until",
        "source",
        "reviewed",
        "amends",
        "amends_version",
        "evidence",
        "evidence_from",
    }
    | {"author", *_NAMING_KEYS}
)


class Entry(NamedTuple):
    """What the fold concluded of a trace. `first` began it, and `last` is its newest shown head."""

    id: str
    doc: Doc
    state: State
    first: Event
    last: Event
    locked_by: str = ""
    # What the other versions of a diverged trace demand.
    sensitivity: str = ""
    status: str = ""


def claim_key(path: str) -> str:
    return names.fold_case(path)


def row(db: Database, trace_id: str) -> sqlite3.Row | None:
    found: sqlite3.Row | None = db.execute(
        "SELECT * FROM traces WHERE id = ?", (trace_id,)
    ).fetchone()
    return found


def rows(db: Database, trace_ids: Iterable[str]) -> dict[str, sqlite3.Row]:
    return {
        found["id"]: found for found in among(db, "SELECT * FROM traces WHERE id IN ?", trace_ids)
    }


def text(db: Database, n: int) -> str:
    found = db.execute("SELECT text FROM texts WHERE n = ?", (n,)).fetchone()
    if found is None:
        raise sqlite3.DatabaseError("a trace is missing from the index")
    return str(found[0])


def describe(entry: Entry, parts: Parts) -> dict[str, Any]:
    """A trace's row, apart from its place."""
    doc, last = entry.doc, entry.last
    # An editor leaves `updated` as it was, so for an edited trace the event's time counts too.
    created = trace.time_of(parts, "created")
    stated = trace.time_of(parts, "updated") or created
    updated = max(stated or 0, last.time) if last.parents or stated is None else stated
    period = {key: trace.time_of(parts, key) for key in ("valid_from", "valid_until")}
    unread = [key for key, time in period.items() if time is None and parts.scalar(key)]
    return {
        "id": entry.id,
        "area": doc.area,
        "claim": doc.path,
        "claim_key": claim_key(names.join(doc.area, doc.path)),
        "digest": names.sha256(doc.text.encode()),
        "shown": " ".join(entry.state.shown),
        "diverged": " ".join(entry.state.diverged),
        "locked_by": entry.locked_by,
        "changed": last.time,
        "title": trace.title(parts, doc.path),
        "type": trace.choice(parts, "type", trace.TYPES, "note"),
        "tags": json.dumps(trace.listed(parts, "tags")),
        "tier": trace.choice(parts, "tier", trace.TIERS, "short"),
        "author": parts.scalar("author"),
        "origin": parts.scalar("origin") or entry.first.origin,
        "created": clock.stamp(entry.first.time if created is None else created),
        "updated": clock.stamp(updated),
        "project": parts.scalar("project"),
        "status": entry.status or trace.status(parts),
        "source": parts.scalar("source"),
        "vouched": trace.is_vouched(parts),
        "sensitivity": entry.sensitivity or trace.sensitivity(parts),
        **{key: "" if time is None else clock.stamp(time) for key, time in period.items()},
        "warning": parts.warning
        or "; ".join(f"`{key}` is no date like 2026-03-29" for key in unread),
    }


def _labels(doc: Doc, parts: Parts, title: str) -> set[tuple[str, str]]:
    called = (names.stem(doc.path), title, *trace.listed(parts, "aliases"))
    return {
        *(("tag", names.fold_case(tag)) for tag in trace.listed(parts, "tags")),
        *(("name", names.fold_case(name)) for name in called),
        *(("link", target.rpartition("/")[2]) for target in trace.links(doc.text)),
        *((key, value) for key in _POINTING_KEYS for value in trace.listed(parts, key)),
        *(
            ("entity", entity)
            for entity in entities.named(f"{title}\n{parts.body[:_NAMING_CHARS]}")
        ),
    }


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    else:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)


def heading(path: str, parts: Parts) -> tuple[str, str]:
    """Row 0 of a trace: what it is called, and the rest of its frontmatter."""
    title, name = trace.title(parts, path), names.stem(path)
    called = [title, *(item for key in _NAMING_KEYS for item in trace.listed(parts, key))]
    if name != title and not names.is_dated_id(name):
        called.append(name)
    block = parts.block
    rest = (
        v
        for key, value in block.fields.items()
        if key not in _UNSEARCHED_KEYS
        for v in _values(value)
    )
    return "\n".join(called), block.text if block.problem else "\n".join(rest)


def _rows(path: str, parts: Parts) -> list[tuple[str, str]]:
    return [heading(path, parts), *(("", passage) for passage in terms.passages(parts.body))]


class Indexer:
    """Writes to the index within one transaction, for the traces that it is told of."""

    def __init__(self, db: Database, trace_ids: Iterable[str]) -> None:
        self._db = db
        self._old = rows(db, trace_ids)
        self._next = db.execute("SELECT coalesce(max(n), 0) + 1 FROM traces").fetchone()[0]
        self._claims: set[str] = set()
        self._moved: set[str] = set()
        # Rows are gathered and written table by table. That is faster, above all for FTS5, which
        # writes a segment whenever a statement of another kind intervenes or rowids go back.
        self._new: list[dict[str, Any]] = []
        self._texts: list[tuple[int, str]] = []
        self._labels: list[tuple[str, str, int]] = []
        self._passages: dict[int, tuple[str, str] | None] = {}
        self._stale: list[int] = []

    def put(self, entry: Entry) -> None:
        db, doc = self._db, entry.doc
        parts = frontmatter.split(doc.text)
        fields = describe(entry, parts)
        old = self._old.get(entry.id)
        self._claims.add(fields["claim_key"])
        if old is None:
            n, self._next = self._next, self._next + 1
            self._new.append(fields | {"n": n, "path": names.join(doc.area, doc.path)})
            before, labelled = [], set()
        else:
            n = old["n"]
            self._claims.add(old["claim_key"])
            changes = {key: value for key, value in fields.items() if old[key] != value}
            if "area" in changes or "claim" in changes:
                self._moved.add(fields["claim_key"])
            if changes:
                settings = ", ".join(f"{key} = ?" for key in changes)
                db.execute(f"UPDATE traces SET {settings} WHERE n = ?", [*changes.values(), n])
            if "digest" not in changes and "claim" not in changes:
                return
            before = _rows(old["claim"], frontmatter.split(text(db, n)))
            labelled = _stored_labels(db, n)
        self._texts.append((n, doc.text))
        labels = _labels(doc, parts, fields["title"])
        if labelled - labels:
            query = "DELETE FROM labels WHERE (kind, value, trace) = (?, ?, ?)"
            db.executemany(query, [(*label, n) for label in labelled - labels])
        self._labels += [(*label, n) for label in labels - labelled]
        self._reindex(n, before, _rows(doc.path, parts))

    def remove(self, trace_id: str) -> None:
        if old := self._old.get(trace_id):
            n = old["n"]
            self._claims.add(old["claim_key"])
            self._reindex(n, _rows(old["claim"], frontmatter.split(text(self._db, n))), [])
            self._db.execute("DELETE FROM labels WHERE trace = ?", (n,))
            for table in ("vectors", "embedded"):
                self._db.execute(f"DELETE FROM {table} WHERE trace_id = ?", (trace_id,))
            self._db.execute("DELETE FROM texts WHERE n = ?", (n,))
            self._db.execute("DELETE FROM traces WHERE n = ?", (n,))

    def had(self, trace_id: str) -> bool:
        return trace_id in self._old

    def _reindex(
        self, n: int, before: Iterable[tuple[str, str]], after: Iterable[tuple[str, str]]
    ) -> None:
        for rowid, (old, new) in enumerate(zip_longest(before, after), n << PASSAGE_BITS):
            if old != new:
                self._passages[rowid] = new
                if old:
                    self._stale.append(rowid)

    def finish(self) -> set[str]:
        """Write the rows and settle who gets which path. Returns the traces that moved."""
        db, claims = self._db, self._claims
        if self._new:
            columns, marks = ", ".join(self._new[0]), ", ".join("?" * len(self._new[0]))
            values = [[*fields.values()] for fields in self._new]
            db.executemany(f"INSERT INTO traces ({columns}) VALUES ({marks})", values)
        db.executemany("REPLACE INTO texts VALUES (?, ?)", self._texts)
        db.executemany("INSERT INTO labels VALUES (?, ?, ?)", self._labels)
        db.executemany("DELETE FROM passages WHERE rowid = ?", zip(sorted(self._stale)))
        db.executemany(
            "INSERT INTO passages (rowid, title, body) VALUES (?, ?, ?)",
            [(rowid, *_searchable(new)) for rowid, new in sorted(self._passages.items()) if new],
        )
        if grown := sum(map(bool, self._passages.values())) - len(self._stale):
            set_meta(db, "passages", str(int(get_meta(db, "passages") or 0) + grown))
        if any(map(names.looks_suffixed, claims)):
            claims.update(r[0] for r in db.execute("SELECT claim_key FROM traces WHERE displaced"))
        # A trace that is alone in its claim and already stands there needs no look.
        query = (
            "SELECT claim_key FROM traces WHERE claim_key IN ? GROUP BY claim_key"
            " HAVING count(*) > 1 OR max(displaced)"
        )
        unsettled = self._moved.union(key for (key,) in among(db, query, claims))
        return {trace_id for key in unsettled for trace_id in self._place(key)}

    def _claimants(self, key: str) -> list[sqlite3.Row]:
        query = "SELECT id, area, claim, path, displaced FROM traces WHERE claim_key = ?"
        return sorted(self._db.execute(query, (key,)), key=lambda claimant: claimant[0])

    def _place(self, key: str) -> Iterator[str]:
        """The lowest id keeps a path. The others get a suffix that nobody claims."""
        for rank, (trace_id, area, claim, path, displaced) in enumerate(self._claimants(key)):
            place = names.join(area, claim)
            if rank:
                places = (names.join(area, names.suffixed(claim, trace_id, i)) for i in count(1))
                place = next(p for p in places if not self._claimants(claim_key(p)))
            if (place, bool(rank)) != (path, displaced):
                query = "UPDATE traces SET path = ?, displaced = ? WHERE id = ?"
                self._db.execute(query, (place, bool(rank), trace_id))
                yield trace_id


def clear(db: Database) -> None:
    for table in ("traces", "texts", "labels"):
        db.execute(f"DELETE FROM {table}")
    # Made anew, because deleting rows from a damaged FTS5 table leaves it damaged.
    (schema,) = db.execute("SELECT sql FROM sqlite_master WHERE name = 'passages'").fetchone()
    db.execute("DROP TABLE passages")
    db.execute(schema)
    set_meta(db, "passages", "0")


def holds(db: Database, entry: Entry) -> bool:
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
        and _stored_labels(db, n) == _labels(doc, parts, fields["title"])
        and [*map(tuple, passages)] == [*map(_searchable, _rows(doc.path, parts))]
    )


def _stored_labels(db: Database, n: int) -> set[tuple[str, str]]:
    return set(map(tuple, db.execute("SELECT kind, value FROM labels WHERE trace = ?", (n,))))


def _searchable(passage: tuple[str, str]) -> tuple[str, str]:
    return passage[0] and terms.indexed(passage[0]), terms.indexed(passage[1])
