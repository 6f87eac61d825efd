"""Serve the tools with the MCP SDK, which is used for HTTP only, as it takes a second to import."""

import asyncio
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from noema_node.api import NoemaError
from noema_node.frontends.mcp import clients
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.methods import Methods
from noema_node.frontends.mcp.schema import Tool
from noema_node.frontends.mcp.tools import INSTRUCTIONS, SERVER


def make_server(agent: Agent, tools: dict[str, Tool]) -> Server[Any]:
    methods = Methods(agent, tools)

    def handler(result: Any) -> Any:
        async def handle(ctx: Any, params: Any) -> Any:
            job = methods.start(ctx.method, dict(params or ()), clients.calling(ctx))
            try:
                return result.model_validate(await asyncio.wrap_future(job))
            except NoemaError as error:
                raise MCPError(types.INVALID_PARAMS, str(error)[:2000]) from error

        return handle

    return Server(
        SERVER["name"],
        version=SERVER["version"],
        instructions=INSTRUCTIONS,
        on_list_tools=handler(types.ListToolsResult),
        on_call_tool=handler(types.CallToolResult),
        on_list_resources=handler(types.ListResourcesResult),
        on_list_resource_templates=handler(types.ListResourceTemplatesResult),
        on_read_resource=handler(types.ReadResourceResult),
    )
