"""Serve one agent on stdin and stdout, and watch and sync if no other process does."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from typing import Any, BinaryIO, NoReturn, cast

import anyio
from mcp.server.stdio import stdio_server

from noema_node.api.serving import on_stop_signal, running_node
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.server import make_server
from noema_node.frontends.mcp.tools import tools


def _leave() -> NoReturn:
    """End at once, also in the midst of indexing. The write path is made to be cut off."""
    sys.stderr.flush()
    os._exit(0)


def _take_stdin() -> BinaryIO:
    """On Windows, loading a library can hang while a read of the standard input is waiting."""
    wire = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return wire


async def _lines(agent: Agent) -> AsyncIterator[str]:
    """The SDK drops calls in progress when stdin ends, so the end waits a moment for them."""
    async for line in anyio.wrap_file(_take_stdin()):
        yield line.decode(errors="replace")
    for _ in range(60):
        was_busy = agent.calls
        await asyncio.sleep(0.05)
        if not (was_busy or agent.calls):
            return


async def serve_stdio(agent: Agent, *, watch: bool) -> None:
    server = make_server(agent, tools)
    on_stop_signal(_leave)
    # The node starts first, so that a tool sees its watcher and starts no scan of its own.
    async with running_node(agent.reader.path, watch=watch):
        async with stdio_server(cast(Any, _lines(agent))) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
        _leave()
