"""What needs the user's attention."""

from collections.abc import Iterator

from noema_node.engine import scrubbing, shared_folders, team_standing
from noema_node.engine.attachments import downloads, inventory
from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe
from noema_node.engine.files.node_probe import NodeState
from noema_node.engine.files.write_to_disk import NOT_ARRIVED
from noema_node.engine.peer_status import older_members, peer_statuses
from noema_node.engine.receive_events import SKEW_MS
from noema_node.model.log.event import NEWER
from noema_node.model.results import Status
from noema_node.model.team.roster import NEVER_ADMITTED
from noema_node.store.config import vault
from noema_node.store.db import attachment_queries, log_queries, notices, scrub, streams
from noema_node.store.fs import system
from noema_node.store.index import outdated, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow


def status(engine: Engine) -> Status:
    node = node_probe.ask(engine.root)
    with engine.reading():
        db, settings = engine.db, engine.settings
        areas, clashes = trace_rows.count_by_area(db), trace_rows.diverged(db)
        diverged = [row.id for row in clashes if row.area != "trash"]
        held = [
            (path, hold.reason)
            for path, hold in engine.files.held_files().items()
            if hold.kind != "unknown"
        ]
        return {
            "id": settings.id,
            "name": settings.name,
            "path": str(engine.root),
            "running": node not in (NodeState.ABSENT, NodeState.SILENT),
            "traces": areas.get("active", 0),
            "archived": areas.get("archive", 0),
            "trashed": areas.get("trash", 0),
            "events": streams.end(db),
            "divergences": len(diverged),
            "diverged": diverged,
            "pending": trace_rows.count(db, Filter(statuses=["pending"])),
            "held": [{"path": path, "reason": reason} for path, reason in held],
            "warnings": [
                {"path": path, "reason": reason}
                for path, reason in (*_node_warnings(engine, node), *_warnings(engine, clashes))
            ],
            "peers": peer_statuses(engine),
            "folder": str(vault.folder_of(engine.root)),
            "files": engine.files.count_attachments(),
            "waiting": engine.files.unsynced()["waiting"],
            "waiting_bytes": downloads.remaining_bytes(engine),
            "skipped": inventory.skipped(engine),
            "conflicts": [{"path": p, "copy": c} for p, c in attachment_queries.conflicts(db)],
        }


def _node_warnings(engine: Engine, node: NodeState) -> Iterator[tuple[str, str]]:
    if node is NodeState.SILENT:
        yield "node", "its process does not answer, so nothing syncs; if it is suspended, resume it"
    for job, why in notices.failed_jobs(engine.db).items() if node is not NodeState.ABSENT else ():
        yield "node", f"{job} failed a short while ago, and is tried again by itself: {why}"


def _warnings(engine: Engine, clashes: list[TraceRow]) -> Iterator[tuple[str, str]]:
    db = engine.db
    problems = (engine.settings_error, *engine.settings.warnings)
    yield from (("cortex.md", problem) for problem in problems if problem)
    if outdated.has_any(db):
        done, total = outdated.progress(db)
        yield "index", f"it is being rebuilt, and {done:,} of {total:,} traces are done"
    yield from (("team", reason) for reason in team_standing.warnings(engine))
    yield from shared_folders.warnings(engine)
    for file in engine.root.glob("noema-*.key"):
        if not system.is_private(file):
            yield file.name, "other users can read it; run `chmod 600` on it"
    for path, diverged in ((row.path, row.diverged) for row in clashes if row.locked_by):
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
    yield from ((row.path, row.warning) for row in trace_rows.with_warnings(db))
    for trace_id, reason in engine.files.blocked_writes().items():
        row, tracked = trace_rows.row(db, trace_id), engine.files.of(trace_id)
        path = row.path if row else tracked.path if tracked else trace_id
        yield path, f"its latest state is in the log and cannot be written: {reason}"
    waiting = inventory.put_off(engine, "waiting")
    yield from ((path, why) for path, why in waiting.items() if why != NOT_ARRIVED.reason)
    for name in older_members(engine) if attachment_queries.last_event(db) else ():
        yield name, "it runs an older release, so it gets notes but no attachments; upgrade it"
    for reason, count, trace_ids in log_queries.ineffective(db):
        if reason == NEWER:
            yield "log", f"{count} events need a newer version of Noema; upgrade it"
        elif reason:
            named = ", ".join(trace_ids[:5])
            see = f". See `noema events` for {named}" * bool(named)
            if reason == NEVER_ADMITTED:
                see += ". Only for a cortex that you trust, give its id to `noema team vouch`"
            yield "log", f"{count} of its events had no effect: {reason}{see}"
        else:
            yield "log", f"{count} events wait for an earlier version; sync with more peers"
    if lacking := log_queries.count_lacking_payloads(db):
        yield "log", f"versions whose text has not arrived: {lacking}; peers are asked for it"
    for trace_id in log_queries.deferred_merges(db):
        yield trace_id, "its merge needs an offloaded version, and waits until the bucket answers"
    if scrub.is_due(db):
        yield "log", scrubbing.UNFINISHED
    yield from notices.current(db)
    for peer in peer_statuses(engine):
        if abs(peer["skew_seconds"]) * 1000 > SKEW_MS:
            minutes = round(abs(peer["skew_seconds"]) / 60)
            yield peer["name"], f"its clock is {minutes:,} minutes off this one; correct the skew"
        if peer["refused"]:
            yield peer["name"], peer["refused"]
