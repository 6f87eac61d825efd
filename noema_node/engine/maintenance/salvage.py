"""Replace a damaged database, and carry over every event that can still be proved."""

import gc
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from noema_node.engine import receive_events
from noema_node.engine.engine import Engine, Progress
from noema_node.engine.files import scan
from noema_node.engine.files.write_to_disk import write_pending
from noema_node.model import limits, names
from noema_node.model.scan_plan import FileStat, TrackedFile
from noema_node.store.db import database, integrity, log_queries, streams
from noema_node.store.db.database import Database
from noema_node.store.db.event_log import EventLog
from noema_node.store.db.tracked_files import TrackedFiles
from noema_node.store.fs.write_lock import WriteLock
from noema_node.store.index import trace_rows

_PAGE_EVENTS, _PAGE_BYTES = 500, 4 * limits.MIB


def salvage(root: Path, progress: Progress) -> str:
    lock = WriteLock(root)
    with lock.held():
        gc.collect()  # A cursor that failed keeps the file open, which on Windows stops a rename.
        kept = database.set_aside(root, "damaged")
        old = database.read_only(root / kept)
        with closing(old), closing(Engine(root, lock)) as engine, engine.locked():
            engine.progress = progress
            with integrity.skipping_damage():
                for cortex_id, key in streams.all_pins(old):
                    streams.pin(engine.db, cortex_id, key)
            events, keys = integrity.readable_events(old), dict[str, str]()
            while page := _next_page(events):
                receive_events.receive(
                    engine, receive_events.unpack(page, keys, verify=True)[0], kept
                )
            carried = streams.end(engine.db)
            with database.transaction(engine.db):
                _restore_tracking(engine, old)
            scan.scan(engine, scan.EVERYWHERE, Engine.locked)
            write_pending(engine)
    return f"The damaged database is kept as {kept}. Sound events carried over: {carried:,}."


def _next_page(events: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    page, size = [], 0
    for event in events:
        page.append(event)
        size += len(event["payload"] or "")
        if len(page) == _PAGE_EVENTS or size >= _PAGE_BYTES:
            break
    return page


def _restore_tracking(engine: Engine, old: Database) -> None:
    """Record which versions each file came from, so that it is logged as an edit of those.

    Where those were lost, a node with peers logs the file with no parents, and it merges when they
    bring its history. On a node alone, the file can only be newer than what is left.
    """
    tracked_files: dict[str, TrackedFile] = {}
    with integrity.skipping_damage():
        tracked_files.update(
            (tracked.trace_id, tracked) for tracked in TrackedFiles(old).everything()
        )
    log = EventLog(engine.db, engine.payloads)
    for trace_id in filter(log.heads, log_queries.trace_ids(engine.db)):
        row, was = trace_rows.row(engine.db, trace_id), tracked_files.get(trace_id)
        path = was.path if was else row.path if row else ""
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
