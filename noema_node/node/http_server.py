"""Run a node together with its listening socket and its routes."""

import asyncio
import errno
import logging
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from noema_node.model.errors import NoemaError
from noema_node.node.authentication import Authenticator
from noema_node.node.connection_limits import ConnectionLimiter
from noema_node.node.idle_checks import LONGEST_REST
from noema_node.node.node import Node
from noema_node.node.restart_jobs import Job, cancel_all
from noema_node.node.routes import McpRoute, make_app
from noema_node.store.config import vault
from noema_node.sync.local_node import LocalNode
from noema_node.sync.team import addresses, published_addresses

log = logging.getLogger("noema")


class _Listener:
    """The listening socket. With no host, or with `follow`, it moves as `cortex.md` says."""

    def __init__(
        self, local: LocalNode, authenticator: Authenticator, place: tuple[str, int], follow: bool
    ) -> None:
        self._local, self._authenticator, self._default, self._follow = (
            local,
            authenticator,
            place,
            follow,
        )
        self._place: tuple[str, int] | None = None
        self._socket: socket.socket | None = None
        self._accepting: asyncio.Task[None] | None = None
        self._problem, self._published_at = "", -1.0
        self.limiter = ConnectionLimiter(authenticator)
        self.protocol: Any = None

    def _wanted(self) -> tuple[str, int]:
        settings = self._local.reader.settings
        host, port = self._default
        if self._follow and settings.listen:
            port = settings.listen[1]
        return host or addresses.host_to_listen_on(settings), port

    @property
    def url(self) -> str:
        host, port = self._wanted()
        port = self._socket.getsockname()[1] if self._socket else port
        scheme = "https" if self._authenticator.tls else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"

    async def listen(self) -> None:
        """An address that this machine does not have yet, as before a VPN is up, is waited for."""
        await self._authenticator.refresh()
        if (wanted := self._wanted()) == self._place:
            return
        host, port = wanted
        self._authenticator.check(host)
        await self.close()
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = await asyncio.to_thread(socket.create_server, wanted, family=family)
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            if error.errno != errno.EADDRNOTAVAIL:
                hint = "Is a node running already? " * (error.errno == errno.EADDRINUSE)
                raise NoemaError(
                    f"Cannot listen on {host} port {port}: {why}. {hint}Choose another with --port."
                ) from error
            self._complain(f"this machine does not have the address {host}; waiting for it")
        else:
            self._socket.setblocking(False)
            self._place, self._problem = wanted, ""
            self._accept(self._socket)

    def _accept(self, listening: socket.socket) -> None:
        self._accepting = asyncio.create_task(self.limiter.run(listening, self.protocol))
        self._accepting.add_done_callback(lambda _: self._local.wake_waiters())

    def _complain(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem

    async def keep_listening(self) -> None:
        """The node wakes it when the log, the settings or this machine's addresses change."""
        changed, may_rest = self._local.log_changed, False
        while True:
            before = self._place, self.url
            with suppress(TimeoutError):
                # Not `wait_for`, which in Python 3.11 loses a cancellation that meets the event.
                async with asyncio.timeout(LONGEST_REST if may_rest and not self._problem else 1):
                    await changed.wait()
            # `publish` may pass over a change, so one more look follows each.
            changed, may_rest = self._local.log_changed, not changed.is_set()
            if self._socket and (ended := self._accepting) and ended.done():
                self._accept(self._socket)
                ended.result()
            try:
                await self.listen()
            except NoemaError as error:
                self._complain(str(error))
            if self._place and (self._place, self.url) != before:
                log.info("now listening at %s", self.url)
            await self.publish()

    async def publish(self) -> None:
        """Tell the team where this node listens. It checks often, since the log may be replaced."""
        settings = self._local.reader.settings
        if (
            settings.founder
            and self._socket
            and self._place
            and time.monotonic() > self._published_at + 0.9
        ):
            self._published_at = time.monotonic()
            urls = addresses.to_publish(settings, self._place[0], self._socket.getsockname()[1])
            if await self._local.read(published_addresses.is_outdated, urls):
                await self._local.write(published_addresses.publish, urls)

    async def close(self) -> None:
        if self._accepting and self._socket:
            await cancel_all([self._accepting])
            self._socket.close()
        self._accepting = self._socket = self._place = None


@asynccontextmanager
async def serving(
    local: LocalNode,
    host: str,
    port: int,
    *,
    follow: bool = False,
    watch: bool = True,
    tls: tuple[str | None, str | None] = (None, None),
    mcp: McpRoute | None = None,
) -> AsyncIterator[str]:
    """Listen, watch and sync. Yields the node's address."""
    authenticator = Authenticator(local, *tls)
    listener = _Listener(local, authenticator, (host, port), follow)
    app = make_app(local, authenticator, listener.limiter, mcp)
    # A malformed request is not worth a line in the log.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, shutdown_timeout=2, keepalive_timeout=120
    )
    await runner.setup()
    listener.protocol, tasks = runner.server, []
    try:
        await listener.listen()
        await listener.publish()
        listening = Job("listening", listener.keep_listening, 5)
        node = Node(local, watch=watch, also=[listening], serve=partial(_serve_share, watch))
        tasks = [asyncio.create_task(node.run())]
        yield listener.url
    finally:
        await cancel_all(tasks)
        await listener.close()
        await runner.cleanup()


async def _serve_share(watch: bool, local: LocalNode) -> None:
    async with serving(local, "", 0, follow=True, watch=watch) as url:
        log.info("%s is shared at %s", vault.folder_of(local.reader.root), url)
        await asyncio.Event().wait()


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError)
    )
