"""Check a cortex from the bottom up: the database, the log, the index, and then the files."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from noema_node.engine.engine import Engine, Progress
from noema_node.engine.maintenance.salvage import salvage
from noema_node.engine.transaction import Transaction, reindex
from noema_node.engine.write_path import ingest_changes, writing
from noema_node.model import limits, names
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge import divergence
from noema_node.model.results import Verification, VerifyFinding
from noema_node.model.scan_plan import FileStat
from noema_node.store.db import database, integrity, log_queries, members, streams
from noema_node.store.db.database import DamagedError
from noema_node.store.db.failures import QueryError, translating_errors
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter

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


def verify(root: Path, repair: bool, progress: Progress) -> Verification:
    repaired = []
    findings, counts = _check(root, progress)
    # A fault in one layer hides those above it.
    for layer in ("log", "index", "files") if repair else ():
        if damaged := [finding.subject for finding in findings if finding.check == layer]:
            repaired.append(_repair(root, layer, damaged, progress))
            findings, counts = _check(root, progress)
    listed = [
        VerifyFinding(check=check, subject=subject, problem=problem, fix=_FIXES[check])
        for check, subject, problem in findings[:_MOST]
    ]
    return Verification(
        ok=not findings,
        events=counts["events"],
        traces=counts["traces"],
        findings=listed,
        repaired=repaired,
    )


def _check(root: Path, progress: Progress) -> tuple[list[Finding], dict[str, int]]:
    counts = {"events": 0, "traces": 0}
    try:
        with closing(Engine(root)) as engine:
            engine.progress = progress
            if not (findings := stored_findings(engine)):
                ingest_changes(engine)
                with engine.locked():
                    findings = [*_files(engine)]
            with engine.reading():
                counts["events"] = streams.end(engine.db)
                counts["traces"] = trace_rows.count(engine.db, Filter(None))
    # With locks and the disk ruled out, a check that runs on every other cortex has met damage.
    except (DamagedError, QueryError) as error:
        findings = [Finding("log", database.PATH, f"it is damaged ({error.how})")]
    return findings, counts


def stored_findings(engine: Engine) -> list[Finding]:
    """What is wrong within the database. Nothing is changed."""
    with engine.reading():
        pages = [
            (database.PATH, f"it is damaged ({how})") for how in integrity.page_problems(engine.db)
        ]
        problems = pages or [*islice(integrity.event_problems(engine.db, engine.progress), _MOST)]
    if problems:
        return [Finding("log", *problem) for problem in problems]
    with engine.locked(), database.rolled_back(engine.db):
        return [*islice(_index(engine), _MOST)]


def _index(engine: Engine) -> Iterator[Finding]:
    db = engine.db
    if database.get_meta(db, "rules") != trace_rows.RULES:
        return
    if not integrity.is_search_index_sound(db):
        yield Finding("index", "search", "its word list is damaged")
        return
    before = db.total_changes
    members.refresh(db, engine.settings.founder)
    if db.total_changes != before:
        yield Finding("index", "members", "the index does not match the log")
    not_in_log = set(trace_rows.ids(db))
    trace_ids = log_queries.trace_ids(db)
    for done, trace_id in enumerate(trace_ids):
        if done % 1000 == 0:
            engine.progress("Checking the index", done, len(trace_ids))
            txn = Transaction(engine)
        before = db.total_changes
        txn.log.mark_outdated(trace_id)
        try:
            entries = txn.entries(trace_id)
        except MissingPayloadError:
            not_in_log -= {trace_id, divergence.id_for(trace_id)}
            continue
        not_in_log -= {entry.id for entry in entries}
        if db.total_changes != before or not all(
            trace_rows.matches(db, entry) for entry in entries
        ):
            yield Finding("index", trace_id, "the index does not match the log")
    yield from (Finding("index", i, "the log has no such trace") for i in sorted(not_in_log))


def _files(engine: Engine) -> Iterator[Finding]:
    """Every byte is read, so this sees a change that left the size and times as they were."""
    tracked_files = engine.files
    held, blocked = tracked_files.held_files(), tracked_files.blocked_writes()
    for row in trace_rows.by_path(engine.db):
        tracked = tracked_files.of(row.id)
        path = tracked.path if tracked else row.path
        if reason := held[path].reason if path in held else blocked.get(row.id):
            yield Finding("held", path, reason)
            continue
        try:
            data, stat = engine.disk.read(path, limits.TRACE_BYTES)
        except OSError as error:
            yield Finding("files", path, f"it cannot be read ({error.strerror})")
        else:
            saved_just_now = not stat.ctime and tracked and stat[:3] != tracked.stat[:3]
            if names.sha256(data) != row.digest and not saved_just_now:
                yield Finding("files", path, "its bytes are not those in the index")


def _repair(root: Path, layer: str, subjects: list[str], progress: Progress) -> str:
    if layer == "log":
        with translating_errors():
            return salvage(root, progress)
    with closing(Engine(root)) as engine:
        engine.progress = progress
        if layer == "index":
            # Not `writing`, which would first do the pending writes from the damaged index.
            with engine.locked():
                reindex(engine)
            return "The index was built again from the log."
        with writing(engine), database.transaction(engine.db):
            engine.files.update_stats(dict.fromkeys(subjects, FileStat(0, 0, 0, 0)))
            engine.files.queue_writes_if_outdated(trace_rows.ids(engine.db))
        return "The files that differed were taken in as they are."
