"""End a node's process on SIGINT or SIGTERM, within seconds whatever it is doing."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from noema_node.store.fs import system

log = logging.getLogger("noema")
DEADLINE_SECONDS = 5


def on_stop_signal(callback: Callable[[], object]) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        if system.LOOP_HANDLES_SIGNALS:
            # Unlike `signal.signal`, this wakes the loop when the signal reaches another thread.
            loop.add_signal_handler(number, callback)
        else:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))


def _exit_now() -> None:
    """A thread may be indexing or waiting for the write lock. The write path survives a kill."""
    log.warning("stopping without waiting any longer; the next start finishes the work in hand")
    os._exit(0)


async def run_until_signalled(
    site: AbstractAsyncContextManager[str], ready: Callable[[str], None]
) -> None:
    """`ready` is given the site's address."""
    stopped = asyncio.Event()

    def stop() -> None:
        deadline = threading.Timer(DEADLINE_SECONDS, _exit_now)
        deadline.daemon = True
        deadline.start()
        stopped.set()

    on_stop_signal(stop)
    async with site as address:
        ready(address)
        await stopped.wait()
