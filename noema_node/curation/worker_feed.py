"""Which events a worker gets next: each one once it takes effect, and after its parents."""

import json
from typing import NamedTuple

from noema_node.model.log.history import Version
from noema_node.store.db import database, log_queries
from noema_node.store.db.database import Database
from noema_node.store.db.event_log import EventLog


class Position(NamedTuple):
    """The worker has had every event up to the number `end`, except those in `skipped`."""

    end: int
    skipped: frozenset[int]


def load(db: Database, worker: str) -> Position:
    end = int(database.get_meta(db, f"worker {worker}") or 0)
    if stored := database.get_meta(db, f"skipped by worker {worker}"):
        return Position(end, frozenset(json.loads(stored)))
    return Position(end, frozenset(n for n in log_queries.not_in_effect(db) if n <= end))


def save(db: Database, worker: str, position: Position) -> None:
    with database.transaction(db):
        database.set_meta(db, f"worker {worker}", str(position.end))
        database.set_meta(db, f"skipped by worker {worker}", json.dumps(sorted(position.skipped)))


def next_batch(log: EventLog, position: Position, limit: int) -> tuple[list[Version], Position]:
    """The events that are due, and the position once the worker has had them all."""
    held_back = log_queries.not_in_effect(log.db)
    new = [*log.since(position.end, limit)]
    end = new[-1].arrival if new else position.end
    met = [*log.numbered(position.skipped - held_back), *new]
    # An event is due with the last to arrive of itself and its ancestors.
    due_at: dict[str, int] = {}
    for version in sorted(met, key=lambda version: version.depth):
        if version.arrival not in held_back:
            parents = (
                due_at.get(p) or log.version(p).arrival
                for p in version.event.parents
                if version.event.trace_id
            )
            due_at[version.event.hash] = max(version.arrival, *parents, 0)
    due = [version for version in met if due_at.get(version.event.hash, end + 1) <= end]
    due.sort(key=lambda version: (due_at[version.event.hash], version.depth))
    skipped = position.skipped.union(v.arrival for v in new).difference(v.arrival for v in due)
    return due, Position(end, skipped)
