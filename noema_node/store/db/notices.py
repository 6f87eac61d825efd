"""What `status` has to tell: passing notices, and the last report on each peer."""

import json
from typing import Any

from noema_node.model import clock
from noema_node.store.db.database import Database, get_meta, set_meta


def post(db: Database, key: str, subject: str, reason: str, days: float = 7) -> None:
    until = clock.now_ms() + int(days * clock.DAY_MS)
    db.execute("DELETE FROM notices WHERE until < ?", (clock.now_ms(),))
    db.execute("REPLACE INTO notices VALUES (?, ?, ?, ?)", (key, subject, reason, until))
    # Peers cause some notices, and must not be able to fill the disk with them.
    db.execute(
        "DELETE FROM notices WHERE key IN"
        " (SELECT key FROM notices ORDER BY until DESC LIMIT -1 OFFSET 200)"
    )


def withdraw(db: Database, key: str) -> None:
    db.execute("DELETE FROM notices WHERE key = ?", (key,))


def current(db: Database, key_prefix: str = "") -> list[tuple[str, str]]:
    query = "SELECT subject, reason FROM notices WHERE until >= ? AND key GLOB ? ORDER BY key"
    return [*map(tuple, db.execute(query, (clock.now_ms(), key_prefix + "*")))]


def peer(db: Database, name: str) -> dict[str, Any]:
    row = db.execute("SELECT report FROM peers WHERE name = ?", (name,)).fetchone()
    return dict(json.loads(row[0])) if row else {}


def peers(db: Database) -> dict[str, dict[str, Any]]:
    """Reports by the peer's name in `cortex.md`, or by `@` and the id of one that dialled in."""
    return {name: json.loads(report) for name, report in db.execute("SELECT * FROM peers")}


def report(db: Database, name: str, /, **fields: Any) -> None:
    db.execute("REPLACE INTO peers VALUES (?, ?)", (name, json.dumps(peer(db, name) | fields)))


def forget_contacts(db: Database) -> None:
    for name in peers(db):
        report(db, name, contact=0)


def drop_peer(db: Database, name: str) -> None:
    db.execute("DELETE FROM peers WHERE name = ?", (name,))


def failed_jobs(db: Database) -> dict[str, str]:
    """Why each background job of the last node to run has failed, by the job's name."""
    return dict(json.loads(get_meta(db, "failed jobs") or "{}"))


def set_failed_jobs(db: Database, failures: dict[str, str]) -> None:
    set_meta(db, "failed jobs", json.dumps(failures))
