"""Check a cortex from the bottom up: the database, the log, the index, and then the files."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from noema_node.engine import reindex
from noema_node.engine.attachments.downloads import Downloads
from noema_node.engine.engine import Engine, Progress
from noema_node.engine.files import rules
from noema_node.engine.maintenance.salvage import salvage
from noema_node.engine.transaction import Transaction
from noema_node.engine.write_path import finish_reindex, ingest_changes, writing
from noema_node.model import attachment, limits, names
from noema_node.model.ignore_rules import IgnoreRules
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge import divergence
from noema_node.model.results import Verification, VerifyFinding
from noema_node.model.scan_plan import FileStat, TrackedFile
from noema_node.store.blobs import hashing
from noema_node.store.db import checkpoints, database, integrity, log_queries, members, streams
from noema_node.store.db.database import DamagedError
from noema_node.store.db.failures import QueryError, translating_errors
from noema_node.store.db.tracked_files import Hold
from noema_node.store.index import outdated, trace_rows
from noema_node.store.index.filters import Filter

_MOST = 100
_COMPARED = 1000
_WORDS = "search"
_REPAIR = "Run `noema verify --repair`. "
_FIXES = {
    "log": _REPAIR + "It sets the database aside and builds a new one from the events that are "
    "sound and from your files. Peers bring back the rest.",
    "index": _REPAIR + "It builds the index again from the log.",
    "files": _REPAIR + "It logs the file as it is now, and the earlier text stays in its history.",
    "waiting": "Run the node here and on a machine that has the file, or `noema remove` it.",
    "folder": "Do as that says, and run this again.",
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
            if layer == "index" and any(finding.check == layer for finding in findings):
                _replace_index(root, progress)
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
                finish_reindex(engine)
                Downloads(engine).finish_without_peers()
                findings = [*_files(engine)]
            with engine.reading():
                counts["events"] = streams.end(engine.db)
                counts["traces"] = trace_rows.count(engine.db, Filter(None, with_attachments=True))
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
    with engine.on_copy():
        return [*islice(_index(engine), _MOST)]


def _index(engine: Engine) -> Iterator[Finding]:
    db = engine.db
    if not integrity.is_search_index_sound(db):
        yield Finding("index", _WORDS, "its word list is damaged")
        return
    if outdated.is_index_old(db):
        return
    checkpoints.clear(db)
    before = db.total_changes
    members.refresh(db, engine.settings)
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
            not_in_log -= {i for i in not_in_log if attachment.original_of(i) == trace_id}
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
    if problem := (ignore := rules.current(engine)).problem:
        yield Finding("folder", names.AREAS["active"], problem)
        return
    with engine.reading():
        held, trace_ids = (
            engine.files.held_files(),
            [row.id for row in trace_rows.by_path(engine.db)],
        )
    # Writers go on meanwhile, so a file that seems wrong is looked at again under the lock.
    for done, trace_id in enumerate(trace_ids):
        if done % 1000 == 0 or names.is_attachment_id(trace_id):
            engine.progress("Checking files", done, len(trace_ids))
        with engine.reading():
            expected = _expected(engine, trace_id, ignore, held)
        if isinstance(expected, _Expected):
            found = [*_compare(engine, *expected)]
        else:
            found = [expected] if expected else []
        if found:
            with engine.locked():
                is_same = _expected(engine, trace_id, ignore, held) == expected
            yield from found if is_same else ()


class _Expected(NamedTuple):
    path: str
    digest: str
    tracked: TrackedFile | None


def _expected(
    engine: Engine, trace_id: str, ignore: IgnoreRules, held: dict[str, Hold]
) -> _Expected | Finding | None:
    """What a trace's file should be, or why it is known not to be. None if it is left out."""
    if (row := trace_rows.row(engine.db, trace_id)) is None:
        return None
    tracked, put_off = engine.files.of(row.id), engine.files.why_put_off(row.id)
    path = tracked.path if tracked else row.path
    # A deleted attachment counts as left out too, since it has no file.
    if ignore.of_file(path, row.size) or (put_off and put_off.kind in ("skipped", "ignored")):
        return None
    if path in held:
        return Finding("held", path, held[path].reason)
    if put_off:
        return Finding(put_off.kind or "held", path, put_off.reason)
    return _Expected(path, row.digest, tracked)


def _compare(
    engine: Engine, path: str, digest: str, tracked: TrackedFile | None
) -> Iterator[Finding]:
    try:
        if names.is_note(path):
            data, stat = engine.disk.read(path, limits.TRACE_BYTES)
        else:
            text, stat, *_ = hashing.hash_file(engine.disk.whole(path))
            data = text.encode()
    except OSError as error:
        yield Finding("files", path, f"it cannot be read ({error.strerror})")
    else:
        saved_just_now = not stat.ctime and tracked and stat[:3] != tracked.stat[:3]
        if names.sha256(data) != digest and not saved_just_now:
            yield Finding("files", path, "its bytes are not those in the index")


def _repair(root: Path, layer: str, subjects: list[str], progress: Progress) -> str:
    if layer == "log":
        with translating_errors():
            return salvage(root, progress)
    with closing(Engine(root)) as engine:
        engine.progress = progress
        if layer == "index":
            # Whatever stops this is found again, and the index is then replaced.
            with suppress(DamagedError, QueryError):
                reindex.in_place(engine, words=_WORDS in subjects)
            return "The index was built again from the log."
        with writing(engine), database.transaction(engine.db):
            engine.files.update_stats(dict.fromkeys(subjects, FileStat(0, 0, 0, 0)))
            trace_ids = trace_rows.ids(engine.db)
        for start in range(0, len(trace_ids), _COMPARED):
            with writing(engine), database.transaction(engine.db):
                engine.files.queue_writes_if_outdated(trace_ids[start : start + _COMPARED])
        return "The files that differed were taken in as they are."


def _replace_index(root: Path, progress: Progress) -> None:
    """The last resort, for which writers wait."""
    with closing(Engine(root, progress=progress)) as engine, engine.locked():
        reindex.from_nothing(engine)
