"""Serve the tools with the MCP SDK. It is slow to import, so only a server imports this."""

import asyncio
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server

from noema_node import __version__
from noema_node.engine.engine import translating_errors
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.schema import Result, Tool
from noema_node.frontends.mcp.tools import INSTRUCTIONS
from noema_node.model.errors import NoemaError

log = logging.getLogger("noema")


def _said(words: str, **more: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=words)], **more)


def make_server(agent: Agent, offered: Callable[[], dict[str, Tool]]) -> Server[Any]:
    """Writes take turns on one thread, and reads on another."""
    threads = {writes: ThreadPoolExecutor(1, "tools") for writes in (False, True)}

    def run(tool: Tool, arguments: dict[str, Any], client: str) -> Result:
        with translating_errors():
            agent.begin()
            if tool.writes:
                agent.name = client
            result: Result = tool.function(agent, **tool.read(arguments))
            return result

    async def list_tools(ctx: Any, params: Any) -> types.ListToolsResult:
        listed = [types.Tool.model_validate(tool.listing()) for tool in offered().values()]
        return types.ListToolsResult(tools=listed)

    async def call_tool(ctx: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if (tool := offered().get(params.name)) is None:
            return _said(f"This server has no tool {params.name[:60]!r}.", is_error=True)
        greeting = ctx.session.client_params
        client = greeting.client_info.name[:60] if greeting and greeting.client_info else "agent"
        job = threads[tool.writes].submit(run, tool, params.arguments or {}, client)
        agent.calls += 1
        try:
            result = await asyncio.wrap_future(job)
        except NoemaError as error:
            return _said(str(error)[:2000], is_error=True)
        except Exception:
            log.exception("%s failed", params.name)
            return _said("The tool failed unexpectedly. See the server's log.", is_error=True)
        finally:
            agent.calls -= 1
        words = result["text"] if "text" in result else json.dumps(result, ensure_ascii=False)
        return _said(words, structured_content=result)

    return Server(
        "noema",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
