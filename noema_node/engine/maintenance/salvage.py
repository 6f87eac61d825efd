"""Replace a damaged database, and carry over every event that can still be proved."""

import gc
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from noema_node.engine import receive_events
from noema_node.engine.engine import Engine, Progress
from noema_node.engine.files import scan
from noema_node.engine.files.write_to_disk import write_pending
from noema_node.model import names
from noema_node.model.scan_plan import FileStat, TrackedFile
from noema_node.store.db import database, streams
from noema_node.store.db.database import DamagedError, Database
from noema_node.store.db.event_log import EventLog
from noema_node.store.db.payloads import Payloads
from noema_node.store.db.tracked_files import TrackedFiles
from noema_node.store.fs.write_lock import WriteLock
from noema_node.store.index import trace_rows

# What SQLite, or the code above it, raises on reading rows that are not as they were written.
_UNREADABLE = (sqlite3.Error, DamagedError, ValueError, TypeError, AttributeError)


def salvage(root: Path, progress: Progress) -> str:
    lock = WriteLock(root)
    with lock.held():
        gc.collect()  # A cursor that failed keeps the file open, which on Windows stops a rename.
        kept = database.set_aside(root, "damaged")
        old = database.read_only(root / kept)
        with closing(old), closing(Engine(root, lock)) as engine, engine.locked():
            engine.progress = progress
            with suppress(*_UNREADABLE):
                for cortex_id, key in old.execute("SELECT * FROM pins"):
                    streams.pin(engine.db, cortex_id, key)
            events, keys = _readable_events(old), dict[str, str]()
            while page := [*islice(events, 500)]:
                receive_events.receive(
                    engine, receive_events.unpack(page, keys, verify=True)[0], kept
                )
            carried = streams.end(engine.db)
            with database.transaction(engine.db):
                _restore_tracking(engine, old)
            scan.scan(engine, scan.EVERYWHERE, Engine.locked)
            write_pending(engine)
    return f"The damaged database is kept as {kept}. {carried:,} sound events were carried over."


def _readable_events(old: Database) -> Iterator[dict[str, Any]]:
    """An event whose payload is unreadable goes without it, and peers are asked for that."""
    payloads = Payloads(old)
    with suppress(*_UNREADABLE):
        for n, header, signature in old.execute("SELECT n, header, signature FROM events"):
            payload = None
            with suppress(*_UNREADABLE):
                payload = (payloads.get(n) or b"").decode() or None
            yield {"header": header, "signature": signature, "payload": payload}


def _restore_tracking(engine: Engine, old: Database) -> None:
    """Record which versions each file came from, so that it is logged as an edit of those.

    Where those were lost, a node with peers logs the file with no parents, and it merges when they
    bring its history. On a node alone, the file can only be newer than what is left.
    """
    tracked_files: dict[str, TrackedFile] = {}
    with suppress(*_UNREADABLE):
        tracked_files.update(
            (tracked.trace_id, tracked) for tracked in TrackedFiles(old).everything()
        )
    log, heads = (
        EventLog(engine.db, engine.payloads),
        "SELECT DISTINCT trace_id FROM events WHERE head",
    )
    for (trace_id,) in engine.db.execute(heads).fetchall():
        row, was = trace_rows.row(engine.db, trace_id), tracked_files.get(trace_id)
        path = was.path if was else row["path"] if row else ""
        if was and all(map(log.find, was.parents)):
            parents = was.parents
        else:
            parents = () if engine.settings.federated else tuple(log.heads(trace_id))
        if path and engine.disk.exists(path):
            wanted_path, id_key = (
                (was.wanted_path, was.id_key) if was else (names.split(path)[1], "")
            )
            unread = path, "", id_key, FileStat(0, 0, 0, 0)
            engine.files.put(TrackedFile(*unread, trace_id, wanted_path, parents, ()))
