"""The lock that every writer of a cortex takes, in any process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from noema_node.model.errors import NoemaError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_TIMEOUT_SECONDS = 600


class WriteLock:
    """A thread that holds it may take it again."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock: BaseFileLock | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        import filelock  # Slow to import, and most reads never lock.

        self._lock = self._lock or filelock.FileLock(self._root / "db/write.lock")
        try:
            held = self._lock.acquire(timeout=_TIMEOUT_SECONDS, poll_interval=0.002)
        except filelock.Timeout as error:
            raise NoemaError(
                f"Another Noema process has been writing to {self._root} for ten minutes. "
                "Wait for it or stop it, then try again."
            ) from error
        with held:
            yield
