"""Check the database's pages and events, and read what is still sound from a damaged one."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

from noema_node.model.log.event import MalformedError, decode
from noema_node.store.db import streams
from noema_node.store.db.database import DamagedError, Database
from noema_node.store.db.payloads import Payloads


def page_problems(db: Database) -> Iterator[str]:
    """Those of the search index are left out, since it can be rebuilt."""
    for (problem,) in db.execute("PRAGMA integrity_check(3)"):
        if problem != "ok" and "FTS5" not in problem:
            yield " ".join(problem.split())


def is_search_index_sound(db: Database) -> bool:
    try:
        db.execute("INSERT INTO passages (passages) VALUES ('integrity-check')")
    except sqlite3.DatabaseError:
        return False
    return True


def event_problems(
    db: Database, progress: Callable[[str, int, int], None]
) -> Iterator[tuple[str, str]]:
    """Each event or stream that fails a check, and how."""
    total = streams.end(db)
    keys, payloads, tips = streams.keys(db), Payloads(db), set()
    for row in db.execute("SELECT * FROM events"):
        if row["n"] % 1000 == 0:
            progress("Checking events", row["n"], total)
        try:
            event = decode(row["header"], row["signature"])
            payload = payloads.get(row["n"])
        except (MalformedError, DamagedError) as error:
            problem = error.how if isinstance(error, DamagedError) else str(error)
        else:
            filed = ("hash", "stream", "seq", "trace_id", "payload_hash")
            if any(row[key] != getattr(event, key) for key in filed):
                problem = "its header does not match its hash or its place in the log"
            elif not event.is_signed_by(event.key or keys.get(event.stream, "")):
                problem = "its signature is wrong"
            elif event.prev and streams.position(db, event.prev) != (event.stream, event.seq - 1):
                problem = "the event before it is missing from its chain"
            elif (payload is not None) != (row["content"] in ("stored", "broken")):
                problem = "its payload is missing" if payload is None else "it was not erased"
            else:
                problem = ""
            tips.discard((event.stream, event.prev))
        tips.add((row["stream"], row["hash"]))
        if problem:
            yield (f"event {row['seq']} of stream {row['stream']}", problem)
    for stream, _ in set(streams.tips(db)) - tips:
        yield (f"stream {stream}", "its last event is missing")


def skipping_damage() -> AbstractContextManager[None]:
    """Stop quietly at whatever is raised on reading rows that are not as they were written."""
    return suppress(sqlite3.Error, DamagedError, ValueError, TypeError, AttributeError)


def readable_events(old: Database) -> Iterator[dict[str, Any]]:
    """An event whose payload is unreadable goes without it, and peers are asked for that."""
    payloads = Payloads(old)
    with skipping_damage():
        for n, header, signature in old.execute("SELECT n, header, signature FROM events"):
            payload = None
            with skipping_damage():
                payload = (payloads.get(n) or b"").decode() or None
            yield {"header": header, "signature": signature, "payload": payload}
