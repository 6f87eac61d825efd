"""Before a listing or a search: bring the index up to the disk, and say which traces count."""

import time

from noema_node.engine import edits, write_path
from noema_node.engine.engine import Engine, translating_errors
from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.text.frontmatter import Value
from noema_node.store.fs import process_lock
from noema_node.store.index.filters import Filter

_LARGE = 2000


class Rescanner:
    """With `patience`, it waits so long for a busy watcher and never does that watcher's work."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._fresh_until = 0.0
        self.max_wait: float | None = None
        self.is_behind = False

    def look(self) -> None:
        engine, start = self._engine, time.monotonic()
        self.is_behind = False
        while start >= self._fresh_until and not process_lock.is_locked(engine.root, "watch"):
            if self.max_wait is None or not process_lock.is_locked(engine.root, "watcher"):
                self._scan()
                return
            if time.monotonic() - start > self.max_wait:
                self.is_behind = True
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


def only(
    type: str | None, tags: Value | None, author: str | None, origin: str | None, area: str
) -> Filter:
    if area not in (*names.AREAS, "all"):
        raise NoemaError(f"{area!r} is not an area. Use active, archive, trash or all.")
    given = edits.checked({"type": type, "tags": tags or []})
    areas = tuple(names.AREAS) if area == "all" else (area,)
    return Filter(areas, type and str(given["type"]), tuple(given["tags"]), author, origin)
