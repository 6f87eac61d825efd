"""Run a cortex's node, which watches its files and syncs with its peers.

It is slow to import, so only the commands that run a node do.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from noema_node import lazy
from noema_node.node.node import Node
from noema_node.node.shutdown import on_stop_signal, run_until_signalled
from noema_node.store.config import cortex_md
from noema_node.store.config.cortex_md import DEFAULT_PORT
from noema_node.sync.local_node import LocalNode
from noema_node.sync.team import addresses, published_addresses

if TYPE_CHECKING:
    from noema_node.node.routes import McpRoute

__all__ = ["is_listening", "on_stop_signal", "run_until_signalled", "running_node", "serve_http"]


@asynccontextmanager
async def running_node(path: Path, *, watch: bool = True) -> AsyncIterator[None]:
    """Watch and sync while no other process does. It listens on no port."""
    lazy.load_all()
    node = Node(LocalNode(path), watch=watch)
    running = asyncio.create_task(node.run())
    try:
        await node.started.wait()
        yield
    finally:
        running.cancel()
        await asyncio.wait([running])
        await asyncio.to_thread(node.local.close)


def is_listening(path: Path) -> bool:
    """Whether this machine takes connections where `invite` has set the node to listen."""
    if listen := cortex_md.read(path).listen:
        host = {addresses.EVERYWHERE: "127.0.0.1", "::": "::1"}.get(listen[0], listen[0])
        with suppress(OSError), socket.create_connection((host, listen[1]), 0.2):
            return True
    return False


def serve_http(
    path: Path,
    host: str | None,
    port: int | None,
    *,
    mcp: "McpRoute",
    ready: Callable[[str], None],
    watch: bool = True,
    tls: tuple[str | None, str | None] = (None, None),
) -> None:
    """Run the node and its routes until a signal stops it. `ready` is given its address.

    With no `host` it listens where `invite` or `join` has set it to, and until then on loopback.
    """
    from noema_node.node import http_server

    lazy.load_all()
    with closing(LocalNode(path)) as local:
        recorded = local.reader.settings.listen
        follow = host is None and (port is None or not recorded)
        if port is None:
            port = (
                DEFAULT_PORT
                if host
                else addresses.free_port(published_addresses.own_port(local.reader) or DEFAULT_PORT)
            )
        site = http_server.serving(
            local, host or "", port, follow=follow, watch=watch, tls=tls, mcp=mcp
        )
        asyncio.run(run_until_signalled(site, ready))
