"""Bring the index up to date with the disk before it is used, unless a node keeps it so."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from noema_node.engine import lookup
from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe
from noema_node.engine.files.node_probe import NodeState
from noema_node.engine.write_path import has_unfinished_work, ingest_changes
from noema_node.model.errors import StorageError
from noema_node.store.db.failures import translating_errors
from noema_node.store.fs import write_lock

_LARGE = 2000
# How long a read waits for the write lock. Its holder may be suspended.
LOCK_SECONDS = 5.0
# How long to wait for a busy watcher, instead of scanning, before a trace counts as unknown.
_WATCHER_SECONDS = 1.0


@contextmanager
def answering_anyway(engine: Engine) -> Iterator[None]:
    """If changes cannot be logged, as on a full disk, a read answers from the index and warns."""
    try:
        with write_lock.waiting_at_most(engine.max_wait or LOCK_SECONDS), translating_errors():
            yield
    except StorageError as error:
        engine.warn(f"The latest changes on the disk may be missing from this answer. {error}")


def before_read(engine: Engine) -> None:
    """A large cortex is scanned less often, so that scans take a twentieth of the time."""
    if time.monotonic() < engine.fresh_until or not _needs_scan(engine, 0):
        return
    start = time.monotonic()
    with answering_anyway(engine):
        ingest_changes(engine)
        if (cost := time.monotonic() - start) > 0.02:
            with engine.reading():
                if engine.files.count() > _LARGE:
                    engine.fresh_until = time.monotonic() + min(20 * cost, 5)


def refresh(engine: Engine, ref: str) -> None:
    """Log any change to one trace's file. An unknown trace could be in any file."""
    with engine.reading():
        row = lookup.exact(engine, ref)
        tracked = engine.files.of(row.id) if row else None
        due = has_unfinished_work(engine) or (tracked and tracked.path in engine.files.held_files())
    if tracked:
        if due or not engine.disk.has(tracked.path, tracked.digest):
            ingest_changes(engine, [tracked.path])
    # The watcher cannot finish while this thread holds the write lock.
    elif _needs_scan(engine, 0 if engine.is_writing else _WATCHER_SECONDS):
        ingest_changes(engine)
    else:
        # The watcher may not have heard yet of a file that was saved an instant ago.
        ingest_changes(engine, lookup.likely_files(engine, ref))


def _needs_scan(engine: Engine, wait: float) -> bool:
    """A caller with `max_wait` never does the work of a watcher that is busy."""
    deadline = time.monotonic() + (wait if engine.max_wait is None else engine.max_wait)
    while (state := node_probe.ask(engine.root)) is NodeState.BUSY and time.monotonic() < deadline:
        time.sleep(0.002)
    if state is NodeState.BUSY and engine.max_wait is not None:
        engine.warn("The cortex is still being indexed, so this may be incomplete.")
        return False
    return state is not NodeState.CAUGHT_UP
