"""What needs the user's attention, and how each peer is doing."""

from collections.abc import Iterator
from typing import Any

from noema_node.engine.engine import Engine
from noema_node.engine.peer_status import peer_statuses
from noema_node.engine.receive_events import SKEW_MS
from noema_node.model import names
from noema_node.model.log.event import NEWER
from noema_node.store.db import members, notices, streams
from noema_node.store.fs import system
from noema_node.store.index import trace_rows

_PENDING = (
    "SELECT count(*) FROM traces WHERE status != '' AND status = 'pending' AND area = 'active'"
)


def status(engine: Engine) -> dict[str, Any]:
    with engine.reading():
        db, settings = engine.db, engine.settings
        query = "SELECT area, count(*) FROM traces WHERE id NOT GLOB ? GROUP BY area"
        areas = dict(db.execute(query, (names.DIVERGENCE + "*",)).fetchall())
        query = "SELECT id FROM traces WHERE diverged != '' AND area != 'trash' ORDER BY id"
        diverged = [row[0] for row in db.execute(query)]
        held = [
            (path, hold.reason)
            for path, hold in engine.files.held_files().items()
            if hold.kind != "unknown"
        ]
        return {
            "id": settings.id,
            "name": settings.name,
            "path": str(engine.root),
            "traces": areas.get("active", 0),
            "archived": areas.get("archive", 0),
            "trashed": areas.get("trash", 0),
            "events": streams.end(db),
            "divergences": len(diverged),
            "diverged": diverged,
            "pending": db.execute(_PENDING).fetchone()[0],
            "held": [{"path": path, "reason": reason} for path, reason in held],
            "warnings": [{"path": path, "reason": reason} for path, reason in _warnings(engine)],
            "peers": peer_statuses(engine),
        }


def _warnings(engine: Engine) -> Iterator[tuple[str, str]]:
    db = engine.db
    problems = (engine.settings_error, *engine.settings.warnings)
    yield from (("cortex.md", problem) for problem in problems if problem)
    if engine.settings.founder and not members.role(db, engine.settings.id):
        yield "team", "the log does not show this cortex as a member; sync, or else join again"
    for file in engine.root.glob("noema-*.key"):
        if not system.is_private(file):
            yield file.name, "other users can read it; run `chmod 600` on it"
    for path, diverged in db.execute(
        "SELECT path, diverged FROM traces WHERE diverged != '' AND locked_by != ''"
    ).fetchall():
        with engine.reading() as log:
            events = [log.version(hash).event for hash in diverged.split()]
        for rival in (event.origin for event in events if event.locked):
            yield (
                path,
                f"{rival} has locked it too, so nodes may differ; one of the two must unlock it",
            )
    yield from (
        (p, hold.reason) for p, hold in engine.files.held_files().items() if hold.kind == "unknown"
    )
    query = "SELECT path, warning FROM traces WHERE warning != '' AND area != 'trash' ORDER BY path"
    yield from ((path, warning) for path, warning in db.execute(query))
    for trace_id, reason in engine.files.blocked_writes().items():
        row, tracked = trace_rows.row(db, trace_id), engine.files.of(trace_id)
        path = row["path"] if row else tracked.path if tracked else trace_id
        yield path, f"its latest state is in the log and cannot be written: {reason}"
    query = (
        "SELECT reason, count(*), group_concat(DISTINCT nullif(trace_id, '')) FROM events"
        " WHERE state != 'live' GROUP BY reason"
    )
    for reason, count, trace_ids in db.execute(query):
        if reason == NEWER:
            yield "log", f"{count} events need a newer version of Noema; upgrade it"
        elif reason:
            named = ", ".join(trace_ids.split(",")[:5]) if trace_ids else ""
            see = f". See `noema events` for {named}" * bool(named)
            yield "log", f"{count} of its events had no effect: {reason}{see}"
        else:
            yield "log", f"{count} events wait for an earlier version; sync with more peers"
    if lacking := db.execute("SELECT count(*) FROM events WHERE content = 'lacking'").fetchone()[0]:
        yield "log", f"versions whose text has not arrived: {lacking}; peers are asked for it"
    for (trace_id,) in db.execute("SELECT * FROM deferred"):
        yield trace_id, "its merge needs an offloaded version, and waits until the bucket answers"
    yield from notices.current(db)
    for peer in peer_statuses(engine):
        if abs(peer["skew_seconds"]) * 1000 > SKEW_MS:
            minutes = round(abs(peer["skew_seconds"]) / 60)
            yield peer["name"], f"its clock is {minutes:,} minutes off this one; correct the skew"
        if peer["refused"]:
            yield peer["name"], peer["refused"]
