"""Accept connections, and bound what those can hold that have not shown who they are."""

import asyncio
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

from noema_node.node.authentication import Authenticator

MOST = 512
MOST_UNAUTHENTICATED = 128
AUTHENTICATION_SECONDS = 15


class ConnectionLimiter:
    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator
        self._open: WeakSet[socket.socket] = WeakSet()
        self._unauthenticated: dict[asyncio.Task[None], tuple[str, int]] = {}

    def mark_authenticated(self, address: tuple[str, int]) -> None:
        """Let a connection stay, because a request on it was authenticated."""
        for task, theirs in [*self._unauthenticated.items()]:
            if theirs == address[:2]:
                del self._unauthenticated[task]
                task.cancel()

    async def run(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        loop = asyncio.get_running_loop()
        try:
            while True:
                try:
                    connection, address = await loop.sock_accept(listener)
                except OSError:
                    await asyncio.sleep(0.1)
                    continue
                self._make_room()
                if sum(other.fileno() >= 0 for other in self._open) >= MOST:
                    connection.close()
                    continue
                self._open.add(connection)
                self._unauthenticated[
                    asyncio.create_task(self._serve_until_authenticated(connection, protocol))
                ] = address[:2]
                # A task that is cancelled before it starts would never close its socket.
                await asyncio.sleep(0)
        finally:
            for task in self._unauthenticated:
                task.cancel()

    def _make_room(self) -> None:
        """The oldest from the busiest address leaves, so that a flood cannot shut members out."""
        if len(self._unauthenticated) >= MOST_UNAUTHENTICATED:
            ((busiest, _),) = Counter(
                host for host, _ in self._unauthenticated.values()
            ).most_common(1)
            next(t for t, (host, _) in self._unauthenticated.items() if host == busiest).cancel()

    async def _serve_until_authenticated(
        self, connection: socket.socket, protocol: Callable[[], asyncio.Protocol]
    ) -> None:
        task, transport = asyncio.current_task(), None
        assert task
        try:
            with suppress(OSError):
                async with asyncio.timeout(AUTHENTICATION_SECONDS):
                    loop = asyncio.get_running_loop()
                    transport, _ = await loop.connect_accepted_socket(
                        protocol, connection, ssl=self._authenticator.tls
                    )
                    await loop.create_future()
        finally:
            if self._unauthenticated.pop(task, None) and transport and not transport.is_closing():
                transport.abort()
