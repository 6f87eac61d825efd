"""The lock that every writer of a cortex takes, in any process."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from noema_node.model.errors import StorageError
from noema_node.store.config import shares

if TYPE_CHECKING:
    from filelock import BaseFileLock

# It is given the seconds waited so far, several times a second.
GivesUp = Callable[[float], bool]
_gives_up: ContextVar[GivesUp] = ContextVar("gives up", default=lambda waited: waited > 600)
# After a batch of a long job, a pause of this length lets a waiting writer take the lock.
TURN_SECONDS = 0.005


@contextmanager
def giving_up_when(gives_up: GivesUp) -> Iterator[None]:
    """It holds for this thread alone, so other threads' writes wait as long as ever."""
    token = _gives_up.set(gives_up)
    try:
        yield
    finally:
        _gives_up.reset(token)


class WriteLock:
    """A thread that holds it may take it again.

    A shared folder's cortex writes the same files as the one around it, so they have one lock.
    """

    def __init__(self, root: Path) -> None:
        self._root = shares.outer_of(root) or root
        self._lock: BaseFileLock | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        import filelock  # Slow to import, and most reads never lock.

        self._lock = self._lock or filelock.FileLock(self._root / "db/write.lock")
        start, held = time.monotonic(), None
        while held is None:
            with suppress(filelock.Timeout):
                held = self._lock.acquire(timeout=0.2, poll_interval=0.002)
            if held is None and _gives_up.get()(waited := time.monotonic() - start):
                raise StorageError(
                    f"Another Noema process has held the write lock of {self._root} for "
                    f"{waited:.1f} s. Wait for it, resume it or stop it, then try again."
                )
        with held:
            yield
