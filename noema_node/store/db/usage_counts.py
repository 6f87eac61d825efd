"""Count reads and recalls. A read never waits for a writer in order to be counted."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from noema_node.store.db import database
from noema_node.store.db.database import Database


class UsageCounts:
    """Counts that could not be saved at once go with the next ones."""

    def __init__(self) -> None:
        self._reads: Counter[str] = Counter()
        self._recalls: Counter[str] = Counter()

    def count(self, db: Database, reads: Iterable[str], recalls: Iterable[str]) -> None:
        self._reads.update(reads)
        self._recalls.update(recalls)
        rows = [(i, self._reads[i], self._recalls[i]) for i in self._reads | self._recalls]
        if not rows or db.in_transaction:
            return
        with (
            suppress(sqlite3.OperationalError),
            database.busy_timeout(db, 0),
            database.without_fsync(db),
            database.transaction(db),
        ):
            db.executemany(
                "INSERT INTO uses VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
                " SET reads = reads + ?2, recalls = recalls + ?3",
                rows,
            )
            self._reads, self._recalls = Counter(), Counter()


def totals(db: Database) -> tuple[int, int]:
    """The reads and the recalls of all traces that exist."""
    query = "SELECT total(reads), total(recalls) FROM uses JOIN traces ON id = trace_id"
    reads, recalls = db.execute(query).fetchone()
    return int(reads), int(recalls)
