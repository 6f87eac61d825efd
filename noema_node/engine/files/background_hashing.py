"""Hash attachments on other threads, so that a saved note never waits behind a large file."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor

from noema_node.model import limits, names
from noema_node.store.blobs.hashing import Hashes

# So much takes a few milliseconds, which is less than handing it over does.
_AT_ONCE = 4 * limits.MIB


class BackgroundHashing:
    """`on_hashed` is called on the event loop with each path whose result is ready."""

    def __init__(self, hashes: Hashes, on_hashed: Callable[[str], object]) -> None:
        self._hashes, self._on_hashed = hashes, on_hashed
        self._loop, self._stop = asyncio.get_running_loop(), threading.Event()
        # Two, so that one huge file does not hold up the rest.
        self._threads = ThreadPoolExecutor(2, "hashing")

    def take_over(self, changed: Mapping[str, int]) -> list[str]:
        """Of some changed files and their sizes, those that are not to be logged yet."""
        hashes = self._hashes
        unread = {
            path: size
            for path, size in changed.items()
            if not (names.is_note(path) or hashes.is_ready(path))
        }
        if sum(unread.values()) <= _AT_ONCE or self._stop.is_set():
            return []
        for path in sorted(unread.keys() - {*hashes.under_way}, key=unread.__getitem__):
            hashes.under_way[path] = unread[path]
            self._threads.submit(self._hash, path)
        return [*unread]

    def _hash(self, path: str) -> None:
        self._hashes.prepare(path, self._end_if_stopped)
        self._loop.call_soon_threadsafe(self._done, path)

    def _end_if_stopped(self, count: int) -> None:
        if self._stop.is_set():
            raise CancelledError

    def _done(self, path: str) -> None:
        if not self._stop.is_set():
            self._hashes.under_way.pop(path, None)
            self._on_hashed(path)

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._hashes.under_way.clear()
