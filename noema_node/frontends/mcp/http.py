"""MCP as Streamable HTTP. The SDK loads at the first call, so a node that only syncs is small."""

import asyncio
import importlib
from collections.abc import Callable
from typing import Any

from aiohttp import web
from aiohttp_asgi.resource import ASGIContext

from noema_node.api import Principal
from noema_node.api.vocabulary import MESSAGE_BYTES, AgentKey
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.feed_tools import feed_tools
from noema_node.frontends.mcp.tools import tools


class McpRoute:
    """One server for the callers that are `principal`, and one for each agent with its own key."""

    def __init__(self, principal: Principal, make_agent: Callable[[Principal], Agent]) -> None:
        self._principal, self._make_agent = principal, make_agent
        self._servers: dict[Principal, tuple[asyncio.Task[None], asyncio.Future[Any]]] = {}

    async def _run(self, principal: Principal, ready: "asyncio.Future[Any]") -> None:
        await asyncio.to_thread(importlib.import_module, "mcp")
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from noema_node.frontends.mcp.clients import naming_sessions
        from noema_node.frontends.mcp.server import make_server

        agent = await asyncio.to_thread(self._make_agent, principal)
        manager = StreamableHTTPSessionManager(
            make_server(agent, tools | feed_tools),
            json_response=True,
            stateless=True,
            max_request_body_size=MESSAGE_BYTES,
        )
        try:
            async with manager.run():
                ready.set_result(naming_sessions(manager.handle_request))
                await asyncio.Event().wait()
        finally:
            agent.close()

    async def handle(self, request: web.Request, key: AgentKey | None) -> web.StreamResponse:
        principal = self._principal.holding(key) if key else self._principal
        if principal not in self._servers:
            ready = asyncio.get_running_loop().create_future()
            self._servers[principal] = asyncio.create_task(self._run(principal, ready)), ready
        running, ready = self._servers[principal]
        await asyncio.wait([running, ready], return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            self._servers.pop(principal, None)
            running.result()
        return await ASGIContext(ready.result(), request, "").get_response()

    async def close(self, app: web.Application) -> None:
        running = [task for task, _ in self._servers.values()]
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
