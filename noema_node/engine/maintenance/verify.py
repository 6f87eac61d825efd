"""Check a cortex from the bottom up: the database, the log, the index, and then the files."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from noema_node.engine.engine import Core, Progress, explained
from noema_node.engine.maintenance.salvage import salvage
from noema_node.engine.transaction import Batch, reindex
from noema_node.engine.write_path import take_in, writing
from noema_node.model import limits, names
from noema_node.model.log.event import MalformedError, decode
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge import divergence
from noema_node.model.scan_plan import Stamp
from noema_node.store.db import database, members, streams
from noema_node.store.db.database import DamagedError
from noema_node.store.db.payloads import Payloads
from noema_node.store.index import trace_rows

_MOST = 100
_REPAIR = "Run `noema verify --repair`. "
_FIXES = {
    "log": _REPAIR + "It sets the database aside and builds a new one from the events that are "
    "sound and from your files. Peers bring back the rest.",
    "index": _REPAIR + "It builds the index again from the log.",
    "files": _REPAIR + "It logs the file as it is now, and the earlier text stays in its history.",
    "held": "Do as that says, or run `noema restore` with the path to get the logged text back.",
}


class Finding(NamedTuple):
    check: str
    subject: str
    problem: str


def verify(root: Path, repair: bool, progress: Progress) -> dict[str, Any]:
    repaired = []
    findings, counts = _check(root, progress)
    # A fault in one layer hides those above it.
    for layer in ("log", "index", "files") if repair else ():
        if damaged := [finding.subject for finding in findings if finding.check == layer]:
            repaired.append(_repair(root, layer, damaged, progress))
            findings, counts = _check(root, progress)
    listed = [finding._asdict() | {"fix": _FIXES[finding.check]} for finding in findings[:_MOST]]
    return {"ok": not findings, **counts, "findings": listed, "repaired": repaired}


def _check(root: Path, progress: Progress) -> tuple[list[Finding], dict[str, int]]:
    counts = {"events": 0, "traces": 0}
    try:
        with closing(Core(root)) as core:
            core.progress = progress
            if not (findings := stored_findings(core)):
                take_in(core)
                with core.locked():
                    findings = [*_files(core)]
            with core.reading():
                counts["events"] = streams.end(core.db)
                counts["traces"] = core.db.execute("SELECT count(*) FROM traces").fetchone()[0]
    except DamagedError as error:
        findings = [Finding("log", database.PATH, f"it is damaged ({error.how})")]
    return findings, counts


def stored_findings(core: Core) -> list[Finding]:
    """What is wrong within the database. Nothing is changed."""
    with core.reading():
        findings = [*_pages(core)] or [*islice(_events(core), _MOST)]
    if findings:
        return findings
    with core.locked():
        # Conclusions are drawn again in a transaction that is never committed.
        core.db.execute("BEGIN IMMEDIATE")
        try:
            return [*islice(_index(core), _MOST)]
        finally:
            core.db.rollback()


def _pages(core: Core) -> Iterator[Finding]:
    for (problem,) in core.db.execute("PRAGMA integrity_check(3)"):
        if problem != "ok" and "FTS5" not in problem:
            yield Finding("log", database.PATH, f"it is damaged ({' '.join(problem.split())})")


def _events(core: Core) -> Iterator[Finding]:
    db, total = core.db, streams.end(core.db)
    keys, payloads, tips = streams.keys(db), Payloads(db), set()
    for row in db.execute("SELECT * FROM events"):
        if row["n"] % 1000 == 0:
            core.progress("Checking events", row["n"], total)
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
            yield Finding("log", f"event {row['seq']} of stream {row['stream']}", problem)
    for stream, _ in set(streams.tips(db)) - tips:
        yield Finding("log", f"stream {stream}", "its last event is missing")


def _index(core: Core) -> Iterator[Finding]:
    db = core.db
    if database.get_meta(db, "rules") != trace_rows.RULES:
        return
    try:
        db.execute("INSERT INTO passages (passages) VALUES ('integrity-check')")
    except sqlite3.DatabaseError:
        yield Finding("index", "search", "its word list is damaged")
        return
    before = db.total_changes
    members.refresh(db, core.manifest.founder)
    if db.total_changes != before:
        yield Finding("index", "members", "the index does not match the log")
    unexplained = {row[0] for row in db.execute("SELECT id FROM traces")}
    trace_ids = [row[0] for row in db.execute("SELECT DISTINCT trace_id FROM events") if row[0]]
    for done, trace_id in enumerate(trace_ids):
        if done % 1000 == 0:
            core.progress("Checking the index", done, len(trace_ids))
            work = Batch(core)
        before = db.total_changes
        work.log.doubt(trace_id)
        try:
            entries = work.entries(trace_id)
        except MissingPayloadError:
            unexplained -= {trace_id, divergence.id_for(trace_id)}
            continue
        unexplained -= {entry.id for entry in entries}
        if db.total_changes != before or not all(trace_rows.holds(db, entry) for entry in entries):
            yield Finding("index", trace_id, "the index does not match the log")
    yield from (Finding("index", i, "the log has no such trace") for i in sorted(unexplained))


def _files(core: Core) -> Iterator[Finding]:
    """Every byte is read, so this sees a change that left the size and times as they were."""
    records = core.records
    holds, blocked = records.holds(), records.blocked()
    for row in core.db.execute("SELECT id, path, digest FROM traces ORDER BY path"):
        record = records.of(row["id"])
        path = record.path if record else row["path"]
        if reason := holds[path].reason if path in holds else blocked.get(row["id"]):
            yield Finding("held", path, reason)
            continue
        try:
            data, stamp = core.disk.read(path, limits.TRACE_BYTES)
        except OSError as error:
            yield Finding("files", path, f"it cannot be read ({error.strerror})")
        else:
            saved_just_now = not stamp.ctime and record and stamp[:3] != record.stamp[:3]
            if names.sha256(data) != row["digest"] and not saved_just_now:
                yield Finding("files", path, "its bytes are not those in the index")


def _repair(root: Path, layer: str, subjects: list[str], progress: Progress) -> str:
    if layer == "log":
        with explained():
            return salvage(root, progress)
    with closing(Core(root)) as core:
        core.progress = progress
        if layer == "index":
            # Not `writing`, which would first write owed files from the damaged index.
            with core.locked():
                reindex(core)
            return "The index was built again from the log."
        with writing(core), database.transaction(core.db):
            core.records.restamp(dict.fromkeys(subjects, Stamp(0, 0, 0, 0)))
            core.records.owe_unless_shown([i for (i,) in core.db.execute("SELECT id FROM traces")])
        return "The files that differed were taken in as they are."
