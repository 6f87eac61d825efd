"""Questions about the event log as a whole, which need no trace's history."""

from collections.abc import Iterable
from typing import NamedTuple

from noema_node.model.log.event import NEWER
from noema_node.store.db import streams
from noema_node.store.db.database import Database, execute_in


class Ineffective(NamedTuple):
    """Events that have no effect for one reason. With no reason, they wait for a parent."""

    reason: str
    events: int
    trace_ids: list[str]


def trace_ids(db: Database, prefix: str = "") -> list[str]:
    """Every id that the log knows, also of traces that were purged or forgotten."""
    query = "SELECT DISTINCT trace_id FROM events WHERE trace_id > ?1 AND trace_id < ?1 || '~'"
    return [trace_id for (trace_id,) in db.execute(query, (prefix,))]


def signed_header(db: Database, n: int) -> tuple[str, str]:
    header, signature = db.execute(
        "SELECT header, signature FROM events WHERE n = ?", (n,)
    ).fetchone()
    return header, signature


def erased_payloads(db: Database, trace_ids: Iterable[str]) -> set[tuple[str, str]]:
    """The trace id and the payload's hash of each erased version of these traces."""
    query = "SELECT trace_id, payload_hash FROM events WHERE trace_id IN ? AND content = 'erased'"
    return {(trace_id, hash) for trace_id, hash in execute_in(db, query, trace_ids)}


def ineffective(db: Database) -> list[Ineffective]:
    query = (
        "SELECT reason, count(*), group_concat(DISTINCT nullif(trace_id, '')) FROM events"
        " WHERE state != 'live' GROUP BY reason"
    )
    return [Ineffective(why, n, ids.split(",") if ids else []) for why, n, ids in db.execute(query)]


def count_lacking_payloads(db: Database) -> int:
    return int(db.execute("SELECT count(*) FROM events WHERE content = 'lacking'").fetchone()[0])


def is_all_understood(db: Database) -> bool:
    """Whether no attachment's event lacks its payload or a parent, or has yet to be interpreted."""
    query = (
        "SELECT 1 FROM outdated WHERE trace_id GLOB 'file--*' UNION ALL "
        "SELECT 1 FROM events WHERE content = 'lacking' AND trace_id GLOB 'file--*' UNION ALL"
        " SELECT 1 FROM events WHERE state != 'live'"
        " AND (reason = ? OR (state = 'waiting' AND trace_id GLOB 'file--*'))"
    )
    return not db.execute(query, (NEWER,)).fetchone()


def defer_merge(db: Database, trace_id: str) -> None:
    """Remember a trace whose merge needs an offloaded version that cannot be fetched now."""
    db.execute("REPLACE INTO deferred VALUES (?)", (trace_id,))


def deferred_merges(db: Database) -> list[str]:
    return [trace_id for (trace_id,) in db.execute("SELECT * FROM deferred")]


def clear_deferred_merges(db: Database, trace_ids: Iterable[str]) -> None:
    execute_in(db, "DELETE FROM deferred WHERE trace_id IN ?", trace_ids)


def revision(db: Database) -> str:
    """It changes with each new event, and when the payload of an earlier one arrives."""
    return f"{streams.end(db)}-{count_lacking_payloads(db)}"


def not_in_effect(db: Database) -> set[int]:
    """The numbers of the events that are void, wait for a parent, or lack their payload."""
    query = (
        "SELECT n FROM events WHERE state != 'live' AND trace_id != ''"
        " UNION ALL SELECT n FROM events WHERE content = 'lacking'"
    )
    return {n for (n,) in db.execute(query)}


def needing_no_payload(db: Database, hashes: Iterable[str]) -> set[str]:
    """Those of these events that are stored, and whose payload is here, offloaded or erased."""
    query = "SELECT hash FROM events WHERE hash IN ? AND content != 'lacking'"
    return {hash for (hash,) in execute_in(db, query, hashes)}
