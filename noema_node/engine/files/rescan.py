"""Before a read, bring the index up to date with the disk, unless a watcher keeps it so."""

import time

from noema_node.engine import write_path
from noema_node.engine.engine import Engine
from noema_node.store.db.failures import translating_errors
from noema_node.store.fs import process_lock

_LARGE = 2000


class Rescanner:
    """With `max_wait`, it waits so long for a busy watcher and never does that watcher's work."""

    def __init__(self, engine: Engine, max_wait: float | None) -> None:
        self._engine = engine
        self._fresh_until = 0.0
        self.max_wait = max_wait

    def before_read(self) -> None:
        engine, start = self._engine, time.monotonic()
        while start >= self._fresh_until and not process_lock.is_locked(engine.root, "watch"):
            if self.max_wait is None or not process_lock.is_locked(engine.root, "watcher"):
                self._scan()
                return
            if time.monotonic() - start > self.max_wait:
                engine.warn("The cortex is still being indexed, so this may be incomplete.")
                return
            time.sleep(0.001)

    def _scan(self) -> None:
        """A large cortex is looked at less often, so that scans take a twentieth of the time."""
        start = time.monotonic()
        with translating_errors():
            write_path.ingest_changes(self._engine)
        if (cost := time.monotonic() - start) > 0.02:
            with self._engine.reading():
                if self._engine.files.count() > _LARGE:
                    self._fresh_until = time.monotonic() + min(20 * cost, 5)
