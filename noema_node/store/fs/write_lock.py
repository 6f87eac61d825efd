"""The lock that every writer of a cortex takes, in any process."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from noema_node.model.errors import StorageError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_timeout: ContextVar[float] = ContextVar("seconds to wait for the write lock", default=600)


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """It holds for this thread alone, so other threads' writes wait as long as ever."""
    token = _timeout.set(seconds)
    try:
        yield
    finally:
        _timeout.reset(token)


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
            held = self._lock.acquire(timeout=_timeout.get(), poll_interval=0.002)
        except filelock.Timeout as error:
            raise StorageError(
                f"Another Noema process has held the write lock of {self._root} for "
                f"{_timeout.get():g} s. Wait for it, resume it or stop it, then try again."
            ) from error
        with held:
            yield
