"""The node's side of `engine.files.node_probe`."""

import asyncio
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from noema_node.engine.files import node_probe
from noema_node.engine.files.node_probe import NodeState


async def answer_probes(root: Path, state: Callable[[], NodeState]) -> None:
    loop, token = asyncio.get_running_loop(), secrets.token_hex(16).encode()
    # A new object, so that a run that is ending does not remove its successor's entry.
    node_probe.in_process[root] = entry = partial(state)
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as listener:
            listener.bind((node_probe.HOST, 0))
            listener.setblocking(False)
            (root / node_probe.FILE).write_bytes(b"%d %s\n" % (listener.getsockname()[1], token))
            while True:
                # Windows reports here that an earlier asker has gone.
                with suppress(ConnectionError):
                    question, asker = await loop.sock_recvfrom(listener, 65536)
                    if question == token:
                        await loop.sock_sendto(listener, state().value, asker)
    finally:
        if node_probe.in_process.get(root) is entry:
            del node_probe.in_process[root]
