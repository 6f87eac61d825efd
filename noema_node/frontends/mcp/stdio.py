"""Serve one agent on stdin and stdout, and watch and sync if no other process does.

Codex waits only about a second for its tools. So the client is answered first, and the node, which
is slow to import, starts afterwards.
"""

import os
import signal
import sys
import threading
from pathlib import Path
from typing import BinaryIO, NoReturn

from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.connection import Connection

# The node starts after so long even if no client asks for the tools.
_HEAD_START_SECONDS = 0.3


def _leave(*_: object) -> NoReturn:
    """End at once, also in the midst of indexing. The write path is made to be cut off."""
    sys.stderr.flush()
    os._exit(0)


def _take_stdio() -> tuple[BinaryIO, BinaryIO]:
    """On Windows, loading a library can hang while a read of the standard input is waiting.

    What a library prints would break the protocol, so it goes to stderr.
    """
    wires = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return wires


def _run_node(path: Path, watch: bool, started: threading.Event) -> None:
    import asyncio

    from noema_node.api.serving import on_stop_signal, running_node

    async def run() -> None:
        on_stop_signal(_leave)
        async with running_node(path, watch=watch):
            # A tool now sees the watcher, and starts no scan of its own.
            started.set()
            await asyncio.Event().wait()

    asyncio.run(run())


def serve_stdio(agent: Agent, *, watch: bool) -> None:
    lines, out = _take_stdio()
    connection = Connection(agent, out)

    def answer() -> None:
        try:
            connection.serve(lines)
        finally:
            _leave()

    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _leave)
        threading.Thread(target=answer, daemon=True).start()
        connection.listed.wait(_HEAD_START_SECONDS)
        _run_node(agent.reader.path, watch, connection.node_started)
    finally:
        # If the node cannot start, the process ends only once the tools' threads have.
        connection.node_started.set()
