"""Decide who removes erased text from the database, and let other writers in between the steps.

The process that holds `db/scrub.lock` is at it, so other writers need not be. If it dies, the node
or the next command goes on.
"""

import time
from collections.abc import Callable
from contextlib import closing

from noema_node.engine import shared_folders
from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe
from noema_node.engine.files.scan import Locker
from noema_node.model.errors import StorageError
from noema_node.store.db import scrub
from noema_node.store.fs.process_lock import ProcessLock

UNFINISHED = "erased text is still being removed from the database"


def lock_of(engine: Engine) -> ProcessLock:
    return ProcessLock(engine.root, "scrub")


def take_on(engine: Engine) -> ProcessLock | None:
    """The lock, if a scrub is due and falls to this writer. A long one is left to a node."""
    if not scrub.is_due(engine.db):
        return None
    is_long = not scrub.is_small(engine.db)
    if is_long and (engine.max_wait is not None or node_probe.is_running(engine.root)):
        return None
    return lock if (lock := lock_of(engine)).acquire() else None


def run(
    engine: Engine,
    lock: ProcessLock,
    writing: Locker,
    *,
    seconds_for_readers: float = 0,
    go_on: Callable[[], bool] = lambda: True,
) -> bool:
    """Returns whether all is done. It releases the lock."""
    with closing(lock):
        # They go first, so that a crash leaves this cortex's scrub due, and theirs with it.
        for _, inner in shared_folders.each(engine):
            with inner.reading():
                is_due = scrub.is_due(inner.db)
            if is_due and not run(
                inner, lock_of(inner), writing, seconds_for_readers=seconds_for_readers, go_on=go_on
            ):
                return False
        advanced = time.monotonic()
        while go_on():
            lock.acquire()
            with writing(engine):
                has_advanced = scrub.step(engine.db, engine.root)
                if not scrub.is_due(engine.db):
                    # Under the write lock, or the next erasure could be left to this process.
                    lock.close()
                    return True
            if has_advanced:
                advanced = time.monotonic()
            elif time.monotonic() >= advanced + seconds_for_readers:
                break
    return False


def run_after_write(engine: Engine, lock: ProcessLock, writing: Locker) -> None:
    """The write has succeeded, whatever happens here."""
    try:
        run(engine, lock, writing)
    except StorageError as error:
        engine.warn(f"Some {UNFINISHED}. {error.cause}")
