"""MCP as Streamable HTTP. The SDK loads at the first call, so a node that only syncs is small."""

import asyncio
import importlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

from aiohttp import web
from aiohttp_asgi.resource import ASGIContext

from noema_node.api.vocabulary import MESSAGE_BYTES
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.feed_tools import feed_tools
from noema_node.frontends.mcp.tools import tools


class McpRoute:
    """It keeps no sessions, so a client outlives a restart of the node."""

    def __init__(self, make_agent: Callable[[], Agent]) -> None:
        self._make_agent = make_agent
        self._running: asyncio.Task[None] | None = None

    @cached_property
    def _ready(self) -> "asyncio.Future[Any]":
        return asyncio.get_running_loop().create_future()

    async def _run(self) -> None:
        await asyncio.to_thread(importlib.import_module, "mcp")
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from noema_node.frontends.mcp.server import make_server

        agent = await asyncio.to_thread(self._make_agent)
        manager = StreamableHTTPSessionManager(
            make_server(agent, tools | feed_tools),
            json_response=True,
            stateless=True,
            max_request_body_size=MESSAGE_BYTES,
        )
        try:
            async with manager.run():
                self._ready.set_result(manager.handle_request)
                await asyncio.Event().wait()
        finally:
            agent.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        running = self._running = self._running or asyncio.create_task(self._run())
        await asyncio.wait([running, self._ready], return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            self._running = None
            running.result()
        return await ASGIContext(self._ready.result(), request, "").get_response()

    async def close(self, app: web.Application) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.gather(self._running, return_exceptions=True)
