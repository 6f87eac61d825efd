"""Run a node until it is told to stop."""

import asyncio
import errno
import os
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiohttp import web

from ..federation.endpoint import Endpoint
from ..model.errors import NoemaError
from .app import make_app
from .door import make_door
from .mcp_http import McpRoute
from .node import Node
from .tools import Agent


@asynccontextmanager
async def serving(
    local: Endpoint,
    host: str,
    port: int,
    *,
    watch: bool = True,
    read_only: bool = False,
    tls: tuple[str | None, str | None] = (None, None),
    ceiling: str | None = None,
    also: Sequence[str] = (),
) -> AsyncIterator[str]:
    """Listen, watch and sync. Yields the node's address."""
    root = local.reader.root
    door = make_door(root, local.reader.manifest.access, host, *tls)
    mcp = McpRoute(local, lambda: Agent(root, ceiling, "", also), read_only)
    runner = web.AppRunner(
        make_app(local, door, mcp), access_log=None, handler_cancellation=True, shutdown_timeout=2
    )
    await runner.setup()
    node = None
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=door.tls).start()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            hint = "Is a node running already? " * (error.errno == errno.EADDRINUSE)
            raise NoemaError(
                f"Cannot listen on {host} port {port}: {why}. {hint}Choose another with --port."
            ) from error
        node = asyncio.create_task(Node(local, watch=watch).run())
        scheme, name = "https" if door.tls else "http", f"[{host}]" if ":" in host else host
        yield f"{scheme}://{name}:{runner.addresses[0][1]}"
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
    local: Endpoint, host: str, port: int, ready: Callable[[str], None], **options: Any
) -> None:
    stopped = asyncio.create_task(until_stopped())
    try:
        async with serving(local, host, port, **options) as address:
            ready(address)
            await stopped
    finally:
        local.close()
