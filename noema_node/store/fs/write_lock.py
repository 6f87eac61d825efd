"""The lock that every writer of a cortex takes, in any process."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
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
# Whoever is next in line may be suspended, so after this long a writer passes it.
_IN_LINE_SECONDS = 0.2
_POLL_SECONDS = 0.002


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

    It is fair. A writer holds `db/next.lock` while it waits, and all go through that first. So a
    job that unlocks after a batch cannot lock again before whoever was waiting.

    A shared folder's cortex writes the same files as the one around it, so they have one lock.
    """

    def __init__(self, root: Path) -> None:
        self._root = shares.outer_of(root) or root
        self._locks: tuple[BaseFileLock, BaseFileLock] | None = None

    @property
    def is_held(self) -> bool:
        """By this thread."""
        return bool(self._locks and self._locks[0].is_locked)

    @contextmanager
    def held(self) -> Iterator[None]:
        with nullcontext() if self.is_held else self._acquire():
            yield

    def _acquire(self) -> AbstractContextManager[object]:
        import filelock  # Slow to import, and most reads never lock.

        lock, next_in_line = self._locks = self._locks or (
            filelock.FileLock(self._root / "db/write.lock"),
            filelock.FileLock(self._root / "db/next.lock"),
        )
        start = time.monotonic()
        with ExitStack() as line:
            while True:
                if not next_in_line.is_locked:
                    with suppress(filelock.Timeout):
                        line.enter_context(next_in_line.acquire(_IN_LINE_SECONDS, _POLL_SECONDS))
                with suppress(filelock.Timeout):
                    return lock.acquire(0.2 if next_in_line.is_locked else 0, _POLL_SECONDS)
                if _gives_up.get()(waited := time.monotonic() - start):
                    raise StorageError(
                        f"Another Noema process has held the write lock of {self._root} for "
                        f"{waited:.1f} s. Wait for it, resume it or stop it, then try again."
                    )
