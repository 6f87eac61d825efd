"""Run a node until it is told to stop."""

import asyncio
import errno
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from ..federation.endpoint import Endpoint
from ..model.errors import NoemaError
from .app import is_loopback, make_app
from .node import Node


@asynccontextmanager
async def serving(
    local: Endpoint, host: str, port: int, *, watch: bool = True
) -> AsyncIterator[str]:
    """Listen, watch and sync. Yields the node's address."""
    if not is_loopback(host):
        raise NoemaError(f"Without TLS a node listens on loopback only. Use 127.0.0.1, not {host}.")
    runner = web.AppRunner(
        make_app(local), access_log=None, handler_cancellation=True, shutdown_timeout=2
    )
    await runner.setup()
    node = None
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            hint = "Is a node running already? " * (error.errno == errno.EADDRINUSE)
            raise NoemaError(
                f"Cannot listen on {host} port {port}: {why}. {hint}Choose another with --port."
            ) from error
        node = asyncio.create_task(Node(local, watch=watch).run())
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
        if node:
            node.cancel()
            with suppress(asyncio.CancelledError):
                await node


async def until_stopped() -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    await stop.wait()


async def serve(
    local: Endpoint, host: str, port: int, watch: bool, ready: Callable[[str], None]
) -> None:
    stopped = asyncio.create_task(until_stopped())
    try:
        async with serving(local, host, port, watch=watch) as address:
            ready(address)
            await stopped
    finally:
        local.close()
