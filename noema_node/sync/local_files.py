"""This node's side of the block routes. Its work has threads of its own, so notes never wait."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from noema_node.engine.attachments.downloads import Downloads, remaining_bytes
from noema_node.engine.engine import Engine
from noema_node.store.db.failures import translating_errors
from noema_node.sync import block_protocol, protocol
from noema_node.sync.block_protocol import Blocks
from noema_node.sync.protocol import Message, field, text_in

if TYPE_CHECKING:
    from noema_node.sync.local_node import LocalNode

T = TypeVar("T")


class LocalFiles:
    """One thread stores blocks and another serves them. Each opens the cortex when first needed."""

    def __init__(self, local: "LocalNode") -> None:
        self._local = local
        self._threads = ThreadPoolExecutor(1, "downloads"), ThreadPoolExecutor(1, "uploads")
        self._engines: list[Engine] = []
        self.changed = asyncio.Event()

    def _open(self) -> Engine:
        self._engines.append(engine := Engine(self._local.reader.root))
        return engine

    @cached_property
    def downloads(self) -> Downloads:
        return Downloads(self._open())

    @cached_property
    def _serving(self) -> Engine:
        return self._open()

    def close(self) -> None:
        if "downloads" in vars(self):
            self.downloads.is_stopping = True
        for threads in self._threads:
            threads.shutdown(cancel_futures=True)
        for engine in self._engines:
            engine.close()

    def wake_waiters(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    def _on(self, thread: int, work: Callable[[], T]) -> "asyncio.Future[T]":
        def run() -> T:
            with translating_errors():
                return work()

        return asyncio.wrap_future(self._threads[thread].submit(run))

    def download(self, work: Callable[[Downloads], T]) -> "asyncio.Future[T]":
        return self._on(0, lambda: work(self.downloads))

    def read(self, hashes: list[str]) -> "asyncio.Future[dict[str, bytes]]":
        return self._on(1, lambda: block_protocol.read(self._serving, hashes))

    async def _admit(self, message: Message, unless_mode: str = "") -> Message:
        caller: Message = field(message, "from", dict, {})
        await self._local.read(block_protocol.require, caller, unless_mode)
        self._local.note_caller(caller)
        return caller

    async def file_status(self, message: Message) -> Message:
        """With `wait`, the answer comes once it differs from the one whose `stamp` is given."""
        await self._admit(message)
        wait = min(field(message, "wait", (int, float), 0), protocol.MAX_WAIT)
        deadline = time.monotonic() + (wait if wait > 0 else 0)
        while True:
            changed, status = self.changed, await self._local.read(block_protocol.file_status)
            left = deadline - time.monotonic()
            if status["stamp"] != text_in(message, "stamp") or left <= 0 or self._local.closing:
                return status
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await changed.wait()

    async def get_blocks(self, message: Message) -> Blocks:
        await self._admit(message, unless_mode="subscribe")
        return await self.read(block_protocol.wanted_in(message))

    async def put_blocks(self, message: Message, blocks: Blocks) -> Message:
        """The answer names the blocks to send next. A request with `start` begins a pass."""
        caller = await self._admit(message, unless_mode="publish")
        source = f"@{text_in(caller, 'id')} {field(message, 'lane', int, 0) % 4}"
        if field(message, "start", bool, False):
            await self.download(lambda downloads: downloads.end(source))
        sender, ask_all = text_in(caller, "name") or "a peer", field(message, "last", bool, False)
        wanted = await self.download(
            lambda downloads: downloads.exchange(source, blocks, sender, ask_all=ask_all)
        )
        left = await self._local.read(remaining_bytes) if wanted else 0
        return {"blocks": wanted, "bytes": left}
