"""Hear of each commit to a cortex, by any process, and wake whatever waits for one."""

import asyncio
import time
from contextlib import suppress

from noema_node.engine.engine import Engine
from noema_node.engine.files.fs_events import FolderEvents
from noema_node.model.errors import NoemaError
from noema_node.node.thread_jobs import Stop
from noema_node.store.db import streams
from noema_node.store.store import COMMIT_SIGNAL
from noema_node.sync import block_protocol
from noema_node.sync.local_node import LocalNode

# For so many seconds after its own commit, a node leaves its threads to passing the change on.
_PASSING_ON = 0.015


def _end_and_stamp(engine: Engine) -> tuple[tuple[int, int], str]:
    with engine.reading():
        stamp = block_protocol.file_status(engine)["stamp"]
        return (engine.openings, streams.end(engine.db)), stamp


class Commits:
    """`last` is the monotonic time of the latest one that it heard of."""

    def __init__(self, local: LocalNode) -> None:
        self._local = local
        self._signal: FolderEvents | None = None
        self._look, self._heard = asyncio.Event(), asyncio.Event()
        self._log_end, self._last_own = (0, 0), 0.0
        self.last = time.monotonic()
        self.thread_jobs: set[Stop] = set()

    def listen(self) -> bool:
        """Also looks at once. False means that other processes' commits show only that way."""
        soon, writer = asyncio.get_running_loop().call_soon_threadsafe, self._local.writer
        writer.on_commit = lambda: soon(self._hear_own, streams.end(writer.db))
        if self._signal and not self._signal.is_intact():
            self._signal.close()
            self._signal = None
        if self._signal is None:
            with suppress(OSError):
                self._signal = FolderEvents(
                    writer.root, [COMMIT_SIGNAL], lambda *_: soon(self._hear)
                )
        self._look.set()
        return bool(self._signal)

    def close(self) -> None:
        self._local.writer.on_commit = lambda: None
        if self._signal:
            self._signal.close()

    async def wait(self, seconds: float) -> None:
        """For the next commit, but no longer than this."""
        self._heard.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._heard.wait()

    def _hear_own(self, end: int) -> None:
        self._wake_if_moved((self._local.reader.openings, end))
        self._last_own = time.monotonic()
        self._hear()

    def _hear(self) -> None:
        self._look.set()
        self._heard.set()
        self.last = time.monotonic()

    def _wake_if_moved(self, log_end: tuple[int, int]) -> None:
        if log_end != self._log_end:
            self._log_end = log_end
            self._local.wake_waiters()

    async def follow(self) -> None:
        """Wake long polls, sync sessions and jobs when the log or the files have changed."""
        last_stamp = None
        while True:
            self._look.clear()
            # The node's tick reports a database that cannot be read.
            with suppress(NoemaError):
                end, stamp = await self._local.read(_end_and_stamp)
                self._wake_if_moved(end)
                if stamp != last_stamp:
                    self._local.files.wake_waiters()
                last_stamp = stamp
            for job in self.thread_jobs:
                job.news.set()
            await self._look.wait()
            await asyncio.sleep(self._last_own + _PASSING_ON - time.monotonic())
