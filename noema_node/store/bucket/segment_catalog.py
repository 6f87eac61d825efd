"""Which segments a bucket has, and which events are in each, as far as this node knows."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from noema_node.store.db.attachment_queries import IS_ATTACHMENT_EVENT
from noema_node.store.db.database import Database, execute_in

NOT_HERE = "content IN ('erased', 'lacking', 'offloaded')"

_IS_WHOLE = (
    "EXISTS (SELECT 1 FROM shelved CROSS JOIN segments ON id = segment"
    " WHERE shelved.n = events.n AND has_payload AND delta_base IS NULL AND bucket = ?)"
)


class Segment(NamedTuple):
    """`mark` changes when the object does. `state` is whole, partial or damaged.

    A damaged segment has a count of `events` only if this log had stored them all before.
    """

    id: int
    mark: str
    state: str
    events: int
    bytes: int


class Summary(NamedTuple):
    """`held` has each event's hash, and whether with its payload, which may be a delta.

    `bases` has the base of each delta. A segment is not `sound` if it also has items that no node
    would accept.
    """

    held: dict[str, bool]
    bases: dict[str, str]
    bytes: int
    sound: bool


class SegmentCatalog:
    def __init__(self, db: Database, bucket: str) -> None:
        self._db, self._bucket = db, bucket

    def segments(self) -> dict[str, Segment]:
        query = "SELECT name, id, mark, state, events, bytes FROM segments WHERE bucket = ?"
        return {name: Segment(*rest) for name, *rest in self._db.execute(query, (self._bucket,))}

    def note(self, name: str, mark: str, summary: Summary) -> None:
        """A segment is whole only if this log has all that is needed to write it again."""
        held, bases, size, sound = summary
        query = "SELECT hash, n, content = 'lacking' FROM events WHERE hash IN ?"
        rows = execute_in(self._db, query, held).fetchall()
        sound = sound and not any(is_lacking and hash in bases for hash, _, is_lacking in rows)
        state = "whole" if sound and len(rows) == len(held) else "partial"
        segment = self._replace(name, mark, state, len(held), size)
        self._db.executemany(
            "INSERT INTO shelved VALUES (?, ?, ?, ?)",
            [(n, segment, held[hash], bases.get(hash)) for hash, n, _ in rows],
        )

    def note_damaged(self, name: str, mark: str) -> None:
        before = self.segments().get(name)
        events = before.events if before and before.state != "partial" else 0
        self._replace(name, mark, "damaged", events, 0)

    def _replace(self, name: str, mark: str, state: str, events: int, size: int) -> int | None:
        self.drop([name])
        values = self._bucket, name, mark, state, events, size
        query = "INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        return self._db.execute(query, values).lastrowid

    def drop(self, gone: Iterable[str]) -> None:
        query = "DELETE FROM segments WHERE (bucket, name) = (?, ?) RETURNING id"
        for name in gone:
            for (segment,) in self._db.execute(query, (self._bucket, name)).fetchall():
                self._db.execute("DELETE FROM shelved WHERE segment = ?", (segment,))

    def segments_with(self, content: str) -> set[str]:
        """The segments with the payload of an event that is erased, lacking or offloaded here."""
        query = (
            "SELECT DISTINCT name FROM events CROSS JOIN shelved USING (n)"
            f" CROSS JOIN segments ON segments.id = segment WHERE {NOT_HERE}"
            " AND content = ? AND has_payload AND bucket = ?"
        )
        return {name for (name,) in self._db.execute(query, (content, self._bucket))}

    def segments_with_deltas(self) -> set[str]:
        query = (
            "SELECT name FROM segments WHERE bucket = ? AND id IN"
            " (SELECT segment FROM shelved INDEXED BY shelved_deltas WHERE delta_base IS NOT NULL)"
        )
        return {name for (name,) in self._db.execute(query, (self._bucket,))}

    def segments_with_payload(self, event: str) -> list[str]:
        """Those that have it whole come first."""
        query = (
            "SELECT name FROM events CROSS JOIN shelved USING (n) CROSS JOIN segments"
            " ON id = segment WHERE hash = ? AND has_payload AND bucket = ? ORDER BY delta_base"
        )
        return [name for (name,) in self._db.execute(query, (event, self._bucket))]

    def never_whole(self, numbers: Iterable[int]) -> set[int]:
        """Those of these events whose payload no segment has whole."""
        query = (
            "SELECT n FROM events WHERE n IN (SELECT value FROM json_each(?))"
            f" AND content = 'stored' AND NOT {_IS_WHOLE}"
        )
        return {n for (n,) in self._db.execute(query, (json.dumps([*numbers]), self._bucket))}

    def without_base(self) -> list[int]:
        """The events that the bucket has only as deltas, from bases that are erased or lacking."""
        query = (
            "SELECT n FROM events WHERE n IN (SELECT shelved.n FROM events CROSS JOIN shelved"
            f"  ON delta_base = hash WHERE {NOT_HERE} AND content != 'offloaded')"
            f" AND content = 'stored' AND NOT {_IS_WHOLE}"
        )
        return [n for (n,) in self._db.execute(query, (self._bucket,))]

    def lacking(self, after: int) -> list[int]:
        """The events that the bucket lacks, or has without a payload that is stored here."""
        query = (
            "SELECT n FROM events WHERE n > ? AND NOT EXISTS"
            " (SELECT 1 FROM shelved CROSS JOIN segments ON id = segment WHERE shelved.n = events.n"
            "  AND bucket = ? AND (has_payload OR content NOT IN ('stored', 'broken')))"
        )
        return [n for (n,) in self._db.execute(query, (after, self._bucket))]

    def attachments_not_uploaded(self) -> set[str]:
        """The ids of those with an event that the bucket lacks."""
        query = (
            "SELECT trace_id FROM events INDEXED BY events_of_attachments"
            f" WHERE {IS_ATTACHMENT_EVENT} AND NOT EXISTS (SELECT 1 FROM shelved"
            "  CROSS JOIN segments ON id = segment WHERE shelved.n = events.n AND bucket = ?)"
        )
        return {trace_id for (trace_id,) in self._db.execute(query, (self._bucket,))}

    def events_of(self, segments: Iterable[str]) -> list[int]:
        known = self.segments()
        query = "SELECT n FROM shelved WHERE segment IN ?"
        return [n for (n,) in execute_in(self._db, query, (known[name].id for name in segments))]

    def give_up(self) -> None:
        """Have peers asked for the offloaded payloads that no bucket is known to hold any more."""
        self._db.execute(
            f"UPDATE events SET content = 'lacking' WHERE {NOT_HERE} AND content = 'offloaded'"
            " AND NOT EXISTS (SELECT 1 FROM shelved WHERE shelved.n = events.n"
            "  AND has_payload AND delta_base IS NULL)"
        )
