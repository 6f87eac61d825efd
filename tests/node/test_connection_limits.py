"""Limits on connections that have not authenticated."""

import asyncio
import socket
from contextlib import closing

from teams import ask, invite

from noema_node.node import connection_limits
from noema_node.node.http_server import serving
from noema_node.sync.local_node import LocalNode


async def test_idle_strangers_cannot_shut_a_member_out(a, monkeypatch, stack):
    monkeypatch.setattr(connection_limits, "MOST_UNAUTHENTICATED", 4)
    invite(a)
    with closing(LocalNode(a.path)) as local:
        async with serving(local, "127.0.0.1", 0, watch=False) as url:
            port = int(url.rpartition(":")[2])
            idle = [
                stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
                for _ in range(12)
            ]
            assert (await asyncio.to_thread(ask, port, "/healthz", member=a))[0] == 200
            assert await asyncio.to_thread(idle[0].recv, 1) == b""
            monkeypatch.setattr(connection_limits, "AUTHENTICATION_SECONDS", 0.1)
            last = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
            assert await asyncio.to_thread(last.recv, 1) == b""
