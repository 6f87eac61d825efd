"""Bring the index up to date with the disk before it is used, unless a node keeps it so."""

import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from noema_node.engine import lookup, offloaded, reindex, write_path
from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe, rules, scan
from noema_node.engine.files.node_probe import NodeState
from noema_node.model import names
from noema_node.model.errors import StorageError
from noema_node.model.merge.fold import version_name
from noema_node.store.db import attachment_queries
from noema_node.store.db.failures import translating_errors
from noema_node.store.fs import write_lock
from noema_node.store.fs.process_lock import ProcessLock
from noema_node.store.index import outdated

_LARGE = 2000
# How long a read waits for the write lock. Its holder may be suspended.
LOCK_SECONDS = 60.0
# How long a file system event may take to reach the watcher.
_EVENT_SECONDS = 0.05
# How long to wait for a busy watcher, instead of scanning, before a trace counts as unknown.
_WATCHER_SECONDS = 1.0
# It gives no counts, since those would tell an agent of traces that are hidden from it.
_REBUILDING = "The index is being rebuilt, so this may be incomplete."


@contextmanager
def answering_anyway(engine: Engine) -> Iterator[None]:
    """If changes cannot be logged, as on a full disk, a read answers from the index and warns."""

    def gives_up(waited: float) -> bool:
        limit = LOCK_SECONDS if engine.max_wait is None else engine.max_wait
        return waited >= limit or node_probe.ask(engine.root) is NodeState.SILENT

    try:
        with write_lock.giving_up_when(gives_up), translating_errors():
            yield
    except StorageError as error:
        engine.warn(
            f"The latest changes to the files may be missing from this answer. {error.cause}"
        )


def before_read(engine: Engine) -> None:
    _scan_if_due(engine)
    renew_index(engine)


def before_status(engine: Engine) -> None:
    """Unlike a read, a status shows a save of an instant ago.

    For a large cortex, giving the watcher time to hear of that save is quicker than a scan.
    """
    if is_watched := _is_large(engine) and _watcher_has_all(engine):
        time.sleep(_EVENT_SECONDS)
    paths: Collection[str] = scan.EVERYWHERE
    if is_watched and _watcher_has_all(engine):
        with engine.reading():
            paths = [p for p, hold in engine.files.held_files().items() if hold.kind == "unknown"]
    if paths:
        with answering_anyway(engine):
            write_path.ingest_changes(engine, paths)
    renew_index(engine)


def _watcher_has_all(engine: Engine) -> bool:
    """A node takes seconds to notice new rules, and may take minutes to read an attachment."""
    now = rules.current(engine)
    if now.problem or not rules.are_applied(engine, now):
        return False
    return _ask_watcher(engine, _WATCHER_SECONDS) is NodeState.CAUGHT_UP


def _is_large(engine: Engine) -> bool:
    with engine.reading():
        return engine.files.has_more_than(_LARGE)


def renew_index(engine: Engine) -> None:
    """Finish a rebuild, unless a node or another command does, or the caller may not wait."""
    with engine.reading():
        if not outdated.is_index_old(engine.db):
            return
    may_wait = engine.max_wait is None and not engine.is_writing
    if may_wait and node_probe.ask(engine.root) is NodeState.ABSENT:
        with closing(ProcessLock(engine.root, "reindex")) as lock, answering_anyway(engine):
            write_path.finish_reindex(engine, lock.acquire)
    with engine.reading():
        if outdated.is_index_old(engine.db):
            engine.warn(_REBUILDING)


def _scan_if_due(engine: Engine) -> None:
    """A large cortex is scanned less often, so that scans take a twentieth of the time."""
    if time.monotonic() < engine.fresh_until or not _needs_scan(engine, 0):
        return
    start = time.monotonic()
    with answering_anyway(engine):
        write_path.ingest_changes(engine)
        if (cost := time.monotonic() - start) > 0.02 and _is_large(engine):
            engine.fresh_until = time.monotonic() + min(20 * cost, 5)


def index_pdfs(engine: Engine) -> None:
    """Before a search. A running node does this in the background."""
    with engine.reading():
        is_due = engine.max_wait is None and attachment_queries.unread_pdfs(engine.db)
    if is_due and node_probe.ask(engine.root) is NodeState.ABSENT:
        from noema_node.engine.attachments import pdf_text

        with answering_anyway(engine):
            pdf_text.index_new(engine)


@contextmanager
def writing_to(engine: Engine, ref: str, version: str | None = None) -> Iterator[None]:
    """The write lock, with one trace up to date, and its history here if `version` is an old one.

    What may take long comes before the lock: a scan of the whole folder, and asking a bucket.
    """
    if is_outermost := not engine.is_writing:
        refresh(engine, ref)
    if is_outermost and version:
        with engine.reading():
            row = lookup.exact(engine, ref)
        if not row or version != version_name(row.text_heads):
            offloaded.fetch_history(engine, [row.id if row else ref])
    with write_path.writing(engine):
        refresh(engine, ref, anywhere=not is_outermost)
        yield


def refresh(engine: Engine, ref: str, *, anywhere: bool = True) -> None:
    """Bring one trace up to date with its file and the rules. An unknown one may be in any file."""
    with engine.reading():
        row = lookup.exact(engine, ref)
        tracked = engine.files.of(row.id) if row else None
        due = write_path.has_unfinished_work(engine) or (
            tracked and tracked.path in engine.files.held_files()
        )
        note = row.id.removeprefix(names.DIVERGENCE) if row else ""
        is_old = note and outdated.includes(engine.db, note)
    if is_old:
        with write_path.writing(engine):
            reindex.rebuild(engine, [note])
    if tracked:
        if due or not (
            names.is_note(tracked.path) and engine.disk.has(tracked.path, tracked.digest)
        ):
            write_path.ingest_changes(engine, [tracked.path])
    elif anywhere:
        _look_for(engine, ref)
    with engine.reading():
        if outdated.is_index_old(engine.db) and not lookup.exact(engine, ref, engine.access):
            engine.warn(_REBUILDING)


def _look_for(engine: Engine, ref: str) -> None:
    # The watcher cannot finish while this thread holds the write lock.
    wait = 0 if engine.is_writing else _WATCHER_SECONDS
    if _needs_scan(engine, wait):
        write_path.ingest_changes(engine)
        return
    # It may not have heard yet of a file that was saved an instant ago.
    write_path.ingest_changes(engine, lookup.likely_files(engine, ref))
    with engine.reading():
        if lookup.has_match(engine, ref):
            return
    time.sleep(_EVENT_SECONDS)
    if _needs_scan(engine, wait):
        write_path.ingest_changes(engine)


def _ask_watcher(engine: Engine, wait: float) -> NodeState:
    deadline = time.monotonic() + (wait if engine.max_wait is None else engine.max_wait)
    while (state := node_probe.ask(engine.root)) is NodeState.BUSY and time.monotonic() < deadline:
        time.sleep(0.002)
    return state


def _needs_scan(engine: Engine, wait: float) -> bool:
    """A caller with `max_wait` never does the work of a watcher that is busy."""
    state = _ask_watcher(engine, wait)
    if state is NodeState.BUSY and engine.max_wait is not None:
        engine.warn("The cortex is still being indexed, so this may be incomplete.")
        return False
    return state not in (NodeState.CAUGHT_UP, NodeState.HASHING)
