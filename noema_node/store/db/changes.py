"""The events of traces in the order of time, with who made each."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from noema_node.model import clock
from noema_node.model.log.event import Event
from noema_node.model.text.periods import Period
from noema_node.store.db.database import Database
from noema_node.store.index.filters import Filter

# Clocks that differ by less than this are taken for right.
CLOCK_SLACK_MS = 120_000


class Row(NamedTuple):
    """`folder` is where its trace is now, and None once that is erased."""

    n: int
    time: int
    arrived: int
    action: str
    actor: str
    moved: bool
    hash: str
    stream: str
    trace_id: str
    folder: str | None

    @property
    def order(self) -> tuple[int, int]:
        return self.time, self.n


class Who(NamedTuple):
    """The events of this actor and all those of these streams, or with `both` only what is both."""

    actor: str
    streams: Sequence[str]
    both: bool = False

    def made(self, row: Row) -> bool:
        found = row.actor.lower() == self.actor.lower(), row.stream in self.streams
        return all(found) if self.both else any(found)


_SELECT = (
    "SELECT changes.*, hash, stream, trace_id, folder FROM {tables}"
    " LEFT JOIN traces ON id = trace_id WHERE state = 'live'"
)
_BY_TIME = _SELECT.format(tables="changes CROSS JOIN events USING (n)")
_BY_TRACE = _SELECT.format(tables="events CROSS JOIN changes USING (n)")


def time_of(event: Event, now: int | None = None) -> int:
    """For an event that arrives now."""
    now = now or clock.now_ms()
    return now if event.time > now + CLOCK_SLACK_MS else event.time


def add(db: Database, n: int, event: Event) -> None:
    now = clock.now_ms()
    row = n, time_of(event, now), now, event.action, event.actor, event.moved
    db.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", row)


def newest(
    db: Database,
    period: Period | None = None,
    who: Who | None = None,
    *,
    trace_id: str | None = None,
    only: Filter | None = None,
    folder: str = "",
    before: tuple[int, int] | None = None,
) -> Iterator[Row]:
    """Those that have an effect. `before` is the time and number of the last row of a page.

    With `folder`, it has the traces that are there now, and what may be a move of any other.
    """
    query, values = _BY_TRACE if trace_id else _BY_TIME, list[Any]()
    inside = Filter(None, with_attachments=True, under=folder or None).sql()
    readable = (only or Filter()).sql()
    for is_given, clause, given in (
        (trace_id, "trace_id = ?", [trace_id]),
        (period, "time >= ? AND time < ?", period or ()),
        (before, "(time, changes.n) < (?, ?)", before or ()),
        (folder, f"(moved OR (actor = '' AND depth) OR {inside[0]})", inside[1]),
        (only, readable[0], readable[1]),
    ):
        if is_given:
            query, values = f"{query} AND {clause}", [*values, *given]
    if who:
        in_streams = "stream IN (SELECT value FROM json_each(?))"
        query += f" AND (actor = ? COLLATE NOCASE {'AND' if who.both else 'OR'} {in_streams})"
        values += who.actor, json.dumps([*who.streams])
    return map(Row._make, db.execute(f"{query} ORDER BY time DESC, changes.n DESC", values))


def arrived_late(db: Database, time: int) -> Iterator[Row]:
    """Other machines' events that are dated before a time, and came after it."""
    query = f"{_BY_TIME} AND +time <= ?1 AND arrived > ?1 AND NOT local"
    return map(Row._make, db.execute(query, (time,)))


def starting_with(db: Database, prefix: str) -> list[Row]:
    query = f"{_BY_TRACE} AND hash >= ?1 AND hash < ?1 || 'g' LIMIT 5"
    return [*map(Row._make, db.execute(query, (prefix,)))]


def first_time(db: Database) -> int | None:
    """Of each stream only the first counts, since a clock may have gone wrong later."""
    firsts = "SELECT min(n) FROM events WHERE trace_id != '' GROUP BY stream"
    (time,) = db.execute(f"SELECT min(time) FROM changes WHERE n IN ({firsts})").fetchone()
    return None if time is None else int(time)


def first_events_of_streams(db: Database) -> dict[str, str]:
    query = "SELECT stream, hash FROM streams CROSS JOIN events USING (stream) WHERE seq = 1"
    return dict(db.execute(query).fetchall())


def last_arrival_before(db: Database, n: int, limit: int) -> int:
    """When the last event before this one arrived, of those that did so by a time."""
    query = "SELECT arrived FROM changes WHERE n < ? AND arrived <= ? ORDER BY n DESC LIMIT 1"
    return int((db.execute(query, (n, limit)).fetchone() or [0])[0])


def has_erasure_after(db: Database, n: int) -> bool:
    query = "SELECT 1 FROM changes WHERE n > ? AND action IN ('purge', 'forget') LIMIT 1"
    return bool(db.execute(query, (n,)).fetchone())
