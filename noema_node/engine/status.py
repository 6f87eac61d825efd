"""What needs the user's attention, and how each peer is doing."""

from collections.abc import Iterator
from typing import Any

from noema_node.engine.engine import Core
from noema_node.engine.receive_events import SKEW_MS
from noema_node.model import clock, names
from noema_node.model.log.event import NEWER
from noema_node.store.db import members, notices, streams
from noema_node.store.fs import system
from noema_node.store.index import trace_rows

# A node that runs reports on each peer at least once per interval.
_SLACK_MS = 15_000
_PENDING = (
    "SELECT count(*) FROM traces WHERE status != '' AND status = 'pending' AND area = 'active'"
)


def status(core: Core) -> dict[str, Any]:
    with core.reading():
        db, settings = core.db, core.manifest
        query = "SELECT area, count(*) FROM traces WHERE id NOT GLOB ? GROUP BY area"
        areas = dict(db.execute(query, (names.DIVERGENCE + "*",)).fetchall())
        query = "SELECT id FROM traces WHERE diverged != '' AND area != 'trash' ORDER BY id"
        diverged = [row[0] for row in db.execute(query)]
        held = [
            (path, hold.reason)
            for path, hold in core.records.holds().items()
            if hold.kind != "unknown"
        ]
        return {
            "id": settings.id,
            "name": settings.name,
            "path": str(core.root),
            "traces": areas.get("active", 0),
            "archived": areas.get("archive", 0),
            "trashed": areas.get("trash", 0),
            "events": streams.end(db),
            "divergences": len(diverged),
            "diverged": diverged,
            "pending": db.execute(_PENDING).fetchone()[0],
            "held": [{"path": path, "reason": reason} for path, reason in held],
            "warnings": [{"path": path, "reason": reason} for path, reason in _warnings(core)],
            "peers": peers(core),
        }


def _warnings(core: Core) -> Iterator[tuple[str, str]]:
    db = core.db
    problems = (core.manifest_error, *core.manifest.warnings)
    yield from (("cortex.md", problem) for problem in problems if problem)
    if core.manifest.founder and not members.role(db, core.manifest.id):
        yield "team", "the log does not show this cortex as a member; sync, or else join again"
    for file in core.root.glob("noema-*.key"):
        if not system.is_private(file):
            yield file.name, "other users can read it; run `chmod 600` on it"
    for path, diverged in db.execute(
        "SELECT path, diverged FROM traces WHERE diverged != '' AND locked_by != ''"
    ).fetchall():
        with core.reading() as log:
            events = [log.version(hash).event for hash in diverged.split()]
        for rival in (event.origin for event in events if event.locked):
            yield (
                path,
                f"{rival} has locked it too, so nodes may differ; one of the two must unlock it",
            )
    yield from (
        (p, hold.reason) for p, hold in core.records.holds().items() if hold.kind == "unknown"
    )
    query = "SELECT path, warning FROM traces WHERE warning != '' AND area != 'trash' ORDER BY path"
    yield from ((path, warning) for path, warning in db.execute(query))
    for trace_id, reason in core.records.blocked().items():
        row, record = trace_rows.row(db, trace_id), core.records.of(trace_id)
        path = row["path"] if row else record.path if record else trace_id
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
    for peer in peers(core):
        if abs(peer["skew_seconds"]) * 1000 > SKEW_MS:
            minutes = round(abs(peer["skew_seconds"]) / 60)
            yield peer["name"], f"its clock is {minutes:,} minutes off this one; mend the skew"
        if peer["refused"]:
            yield peer["name"], peer["refused"]


def peers(core: Core) -> list[dict[str, Any]]:
    """The peers in `cortex.md`, and then any others that have dialled this node."""
    with core.reading():
        reports, ours = notices.peers(core.db), streams.vclock(core.db)
        revoked = {m.id for m in members.everyone(core.db).values() if m.role == "revoked"}
    found = []
    for peer in core.manifest.peers:
        report = reports.get(peer.name, {})
        report = report if report.get("endpoint") == peer.endpoint else {}
        found.append(_peer(core, peer.name, peer.endpoint, report, ours))
        found[-1]["state"] = "paused" if peer.paused else found[-1]["state"]
    dialled = {peer["cortex_id"] for peer in found}
    for key, report in reports.items():
        if key.startswith("@") and key[1:] not in dialled | revoked:
            found.append(_peer(core, report["name"], None, report, ours))
    return found


def _peer(
    core: Core, name: str, endpoint: str | None, report: dict[str, Any], ours: dict[str, int]
) -> dict[str, Any]:
    contact, theirs = report.get("contact"), report.get("vclock")
    recent = contact and clock.now_ms() - contact < core.manifest.interval * 1000 + _SLACK_MS
    state = "ok" if recent else "idle" if contact else "new"
    return {
        "name": name,
        "endpoint": endpoint,
        "cortex_id": report.get("id"),
        "state": "failing" if report.get("error") else state,
        "last_contact": clock.stamp(contact) if contact else None,
        "behind": None if theirs is None else clock.ahead(ours, theirs),
        "ahead": None if theirs is None else clock.ahead(theirs, ours),
        "last_error": report.get("error") or report.get("refused") or None,
        "refused": report.get("refused") or None,
        "skew_seconds": round(report.get("skew", 0) / 1000),
    }
