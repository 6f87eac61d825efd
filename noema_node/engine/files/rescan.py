"""Before a listing or a search: bring the index up to the disk, and say which traces count."""

import time

from noema_node.engine import edits, write_path
from noema_node.engine.engine import Core, explained
from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.text.frontmatter import Value
from noema_node.store.fs import process_lock
from noema_node.store.index.search import Filter

_LARGE = 2000


class Lookout:
    """With `patience`, it waits so long for a busy watcher and never does that watcher's work."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._fresh_until = 0.0
        self.patience: float | None = None
        self.is_behind = False

    def look(self) -> None:
        core, start = self._core, time.monotonic()
        self.is_behind = False
        while start >= self._fresh_until and not process_lock.is_raised(core.root, "watch"):
            if self.patience is None or not process_lock.is_raised(core.root, "watcher"):
                self._scan()
                return
            if time.monotonic() - start > self.patience:
                self.is_behind = True
                return
            time.sleep(0.001)

    def _scan(self) -> None:
        """A large cortex is looked at less often, so that scans take a twentieth of the time."""
        start = time.monotonic()
        with explained():
            write_path.take_in(self._core)
        if (cost := time.monotonic() - start) > 0.02:
            with self._core.reading():
                if self._core.records.count() > _LARGE:
                    self._fresh_until = time.monotonic() + min(20 * cost, 5)


def only(
    type: str | None, tags: Value | None, author: str | None, origin: str | None, area: str
) -> Filter:
    if area not in (*names.AREAS, "all"):
        raise NoemaError(f"{area!r} is not an area. Use active, archive, trash or all.")
    given = edits.checked({"type": type, "tags": tags or []})
    areas = tuple(names.AREAS) if area == "all" else (area,)
    return Filter(areas, type and str(given["type"]), tuple(given["tags"]), author, origin)
