"""Write changes to the index, and settle which trace gets which path."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from noema_node.model import names
from noema_node.store.db import attachment_queries
from noema_node.store.db.database import Database, execute_in
from noema_node.store.index import bm25, edited_labels, passage_slots, trace_rows
from noema_node.store.index.entries import (
    Analysis,
    Entry,
    analyse,
    describe,
    parts_of,
    passage_rows,
    searchable,
    stated_in,
    wanted_path_key,
)
from noema_node.store.index.passage_slots import PASSAGE_BITS
from noema_node.store.index.trace_rows import stored_labels


class Indexer:
    """Writes to the index within one transaction, for the traces that it is told of.

    What a row has in the word index is normally worked out from its text. With `has_old_rows`,
    some may have been written under other rules, so it is read from there instead.
    """

    def __init__(
        self, db: Database, trace_ids: Iterable[str], *, has_old_rows: bool = False
    ) -> None:
        self._db, self._has_old_rows = db, has_old_rows
        known = execute_in(db, "SELECT * FROM traces WHERE id IN ?", trace_ids)
        self._old = {row["id"]: row for row in known}
        self._next = db.execute("SELECT coalesce(max(n), 0) + 1 FROM traces").fetchone()[0]
        self._wanted: set[str] = set()
        self._moved: set[str] = set()
        # Rows are gathered and written table by table. That is faster, above all for FTS5, which
        # writes a segment whenever a statement of another kind intervenes or rowids go back.
        self._new: list[dict[str, Any]] = []
        self._texts: list[tuple[int, str, str | None]] = []
        self._labels: list[tuple[str, str, int]] = []
        self._passages: dict[int, tuple[str, str] | None] = {}
        self._stale: list[int] = []

    def put(self, entry: Entry, analysis: Analysis | None = None) -> None:
        """`analysis` is of the entry's text, and spares work if the trace is new."""
        if old := self._old.get(entry.id):
            self._update(entry, old)
            return
        doc, (stated, labels, passages) = entry.doc, analysis or analyse(entry.doc)
        n, self._next = self._next, self._next + 1
        fields = describe(entry, stated)
        self._wanted.add(fields["claim_key"])
        self._new.append(fields | {"n": n, "path": names.join(doc.area, doc.path)})
        self._put_text(n, entry, fields["digest"], None)
        self._labels += [(*label, n) for label in labels]
        self._passages.update(enumerate(passages, n << PASSAGE_BITS))

    def _put_text(self, n: int, entry: Entry, digest: str, extracted: str | None) -> None:
        self._texts.append((n, entry.doc.text, extracted))
        if names.is_attachment_id(entry.id):
            attachment_queries.index_blocks(self._db, digest, entry.doc.text)

    def _update(self, entry: Entry, old: sqlite3.Row) -> None:
        db, doc, n = self._db, entry.doc, old["n"]
        parts = parts_of(doc.path, doc.text)
        fields = describe(entry, stated_in(doc, parts))
        self._wanted |= {fields["claim_key"], old["claim_key"]}
        changes = {key: value for key, value in fields.items() if old[key] != value}
        if "area" in changes or "claim" in changes:
            self._moved.add(fields["claim_key"])
        is_same = "digest" not in changes and "claim" not in changes
        was = None if is_same or self._has_old_rows else trace_rows.parts(db, n)
        before = passage_rows(old["claim"], was) if was else []
        if changes:
            settings = ", ".join(f"{key} = ?" for key in changes)
            db.execute(f"UPDATE traces SET {settings} WHERE n = ?", [*changes.values(), n])
        if is_same and not self._has_old_rows:
            return
        if extracted := trace_rows.extracted(db, n) if is_same else None:
            parts = parts_of(doc.path, doc.text, extracted)
        self._put_text(n, entry, fields["digest"], extracted)
        labelled = stored_labels(db, n)
        labels = edited_labels.after_edit(doc, parts, fields["title"], was, labelled)
        if labelled - labels:
            query = "DELETE FROM labels WHERE (kind, value, trace) = (?, ?, ?)"
            db.executemany(query, [(*label, n) for label in labelled - labels])
        self._labels += [(*label, n) for label in labels - labelled]
        if self._has_old_rows:
            self._rewrite(n, passage_rows(doc.path, parts))
        else:
            self._reindex(n, before, passage_rows(doc.path, parts))

    def remove(self, trace_id: str) -> None:
        if old := self._old.get(trace_id):
            n = old["n"]
            self._wanted.add(old["claim_key"])
            self._rewrite(n, [])
            self._db.execute("DELETE FROM labels WHERE trace = ?", (n,))
            for table in ("vectors", "embedded"):
                self._db.execute(f"DELETE FROM {table} WHERE trace_id = ?", (trace_id,))
            self._db.execute("DELETE FROM texts WHERE n = ?", (n,))
            self._db.execute("DELETE FROM traces WHERE n = ?", (n,))

    def put_extracted(self, n: int, digest: str, text: str) -> None:
        """Index the text of a PDF, unless the file has changed since it was read."""
        query = (
            "UPDATE texts SET extracted = ?3 WHERE n = ?1 AND extracted IS NULL"
            " AND (SELECT digest FROM traces WHERE n = ?1) = ?2"
        )
        if self._db.execute(query, (n, digest, text)).rowcount:
            heading, *passages = passage_rows("", parts_of("", "", text))
            self._reindex(n, [heading], [heading, *passages])

    def had(self, trace_id: str) -> bool:
        return trace_id in self._old

    def _reindex(
        self, n: int, before: Sequence[tuple[str, str]], after: Sequence[tuple[str, str]]
    ) -> None:
        change = passage_slots.change(before, passage_slots.read(self._db, n), after)
        if change.slots:
            passage_slots.write(self._db, n, change.slots)
        self._stale += (n << PASSAGE_BITS | slot for slot in change.freed)
        for slot, row in change.filled.items():
            self._passages[n << PASSAGE_BITS | slot] = searchable(row)

    def _rewrite(self, n: int, after: Iterable[tuple[str, str]]) -> None:
        stored = trace_rows.stored_passages(self._db, n)
        passage_slots.write(self._db, n, ())
        for rowid, new in enumerate(map(searchable, after), n << PASSAGE_BITS):
            if stored.get(rowid) == new:
                del stored[rowid]
            else:
                self._passages[rowid] = new
        self._stale += stored

    def finish(self) -> set[str]:
        """Write the rows and settle who gets which path. Returns the traces that moved."""
        db, wanted = self._db, self._wanted
        if self._new:
            columns, marks = ", ".join(self._new[0]), ", ".join("?" * len(self._new[0]))
            values = [[*fields.values()] for fields in self._new]
            db.executemany(f"INSERT INTO traces ({columns}) VALUES ({marks})", values)
        db.executemany("REPLACE INTO texts VALUES (?, ?, ?)", self._texts)
        db.executemany("INSERT INTO labels VALUES (?, ?, ?)", self._labels)
        db.executemany("DELETE FROM passages WHERE rowid = ?", zip(sorted(self._stale)))
        rows = [(rowid, *new) for rowid, new in sorted(self._passages.items()) if new]
        db.executemany("INSERT INTO passages (rowid, title, body) VALUES (?, ?, ?)", rows)
        bm25.add_languages(db, (text for _, *texts in rows for text in texts))
        if any(map(names.looks_suffixed, wanted)):
            wanted.update(r[0] for r in db.execute("SELECT claim_key FROM traces WHERE displaced"))
        # A trace that is alone in its claim and already stands there needs no look.
        query = (
            "SELECT claim_key FROM traces WHERE claim_key IN ? GROUP BY claim_key"
            " HAVING count(*) > 1 OR max(displaced)"
        )
        unsettled = self._moved.union(key for (key,) in execute_in(db, query, wanted))
        # A path that one trace wants for its file may be a folder in the path of another.
        folders = set().union(
            *map(names.folders_above, {k.rpartition("/")[0] + "/" for k in wanted})
        )
        query = "SELECT claim_key FROM traces WHERE claim_key IN ?"
        unsettled.update(key for (key,) in execute_in(db, query, folders))
        unsettled.update(self._folders_among(wanted))
        return {trace_id for key in unsettled for trace_id in self._place(key)}

    def _folders_among(self, keys: Iterable[str]) -> list[str]:
        query = (
            "SELECT value FROM json_each(?) WHERE EXISTS"
            " (SELECT 1 FROM traces WHERE claim_key > value || '/' AND claim_key < value || '0')"
        )
        return [key for (key,) in self._db.execute(query, (json.dumps([*keys]),))]

    def _wanting(self, key: str) -> list[sqlite3.Row]:
        query = "SELECT id, area, claim, path, displaced FROM traces WHERE claim_key = ?"
        return sorted(self._db.execute(query, (key,)), key=lambda rival: rival[0])

    def _place(self, key: str) -> Iterator[str]:
        """A folder keeps a path, or else the lowest id. The others get a suffix nobody claims."""
        rivals = enumerate(self._wanting(key), len(self._folders_among([key])))
        for rank, (trace_id, area, wanted_path, path, displaced) in rivals:
            place = names.join(area, wanted_path)
            if rank:
                places = (
                    names.join(area, names.suffixed(wanted_path, trace_id, i)) for i in count(1)
                )
                place = next(p for p in places if not self._wanting(wanted_path_key(p)))
            if (place, bool(rank)) != (path, displaced):
                query = "UPDATE traces SET path = ?, displaced = ? WHERE id = ?"
                self._db.execute(query, (place, bool(rank), trace_id))
                yield trace_id
