"""Serve the tools with the MCP SDK. It is slow to import, so only a server imports this."""

import asyncio
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from noema_node import __version__
from noema_node.api import NoemaError
from noema_node.frontends.mcp import clients, resources
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.schema import Result, Tool
from noema_node.frontends.mcp.tools import INSTRUCTIONS

log = logging.getLogger("noema")


def _said(words: str, **more: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=words)], **more)


def make_server(agent: Agent, tools: dict[str, Tool]) -> Server[Any]:
    """Writes take turns on one thread, and reads on another."""
    threads = {writes: ThreadPoolExecutor(1, "tools") for writes in (False, True)}

    asking = asyncio.Lock()
    may_ask_for_roots = not (agent.project or agent.reader.principal.over_http)

    def run(name: str, arguments: dict[str, Any], client: clients.Client) -> Result:
        tool = tools.get(name)
        if tool is None or (tool.writes and not agent.writer.may_write):
            raise NoemaError(f"This server has no tool {name[:60]!r}.")
        if tool.writes:
            agent.write_as(client.name)
        caller = agent.for_connection(client.connection)
        result: Result = {**tool.function(caller, **tool.read(arguments))}
        used = [agent.writer] if tool.writes else [agent.reader, *agent.also]
        notes = [result.get("note"), *(said for cortex in used for said in cortex.warnings())]
        return result | ({"note": " ".join(filter(None, notes))} if any(notes) else {})

    async def list_tools(ctx: Any, params: Any) -> types.ListToolsResult:
        may_write = await asyncio.wrap_future(threads[False].submit(lambda: agent.reader.may_write))
        offered = (tool.listing() for tool in tools.values() if may_write or not tool.writes)
        return types.ListToolsResult(tools=[*map(types.Tool.model_validate, offered)])

    async def find_project(ctx: Any) -> None:
        """Some hosts start a server in the home folder, and name their workspace only as a root."""
        nonlocal may_ask_for_roots
        async with asking:
            if may_ask_for_roots:
                may_ask_for_roots = False
                for folder in await clients.workspace_folders(ctx):
                    agent.work_in(folder)

    async def of_resources(
        ctx: Any, function: Callable[[Agent, Any], Result], given: Any
    ) -> Result:
        caller = agent.for_connection(clients.calling(ctx).connection)
        try:
            return await asyncio.wrap_future(threads[False].submit(function, caller, given))
        except NoemaError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)[:2000]) from error

    async def list_resources(ctx: Any, params: Any) -> types.ListResourcesResult:
        found = await of_resources(ctx, resources.listing, params and params.cursor)
        return types.ListResourcesResult.model_validate(found)

    async def list_templates(ctx: Any, params: Any) -> types.ListResourceTemplatesResult:
        found = {"resourceTemplates": [resources.TEMPLATE]}
        return types.ListResourceTemplatesResult.model_validate(found)

    async def read_resource(ctx: Any, params: Any) -> types.ReadResourceResult:
        found = await of_resources(ctx, resources.read, str(params.uri))
        return types.ReadResourceResult.model_validate(found)

    async def call_tool(ctx: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        writes = params.name in tools and tools[params.name].writes
        agent.calls += 1
        try:
            await find_project(ctx)
            job = threads[writes].submit(
                run, params.name, params.arguments or {}, clients.calling(ctx)
            )
            result = await asyncio.wrap_future(job)
        except NoemaError as error:
            return _said(str(error)[:2000], is_error=True)
        except Exception:
            log.exception("%s failed", params.name)
            return _said("The tool failed unexpectedly. See the server's log.", is_error=True)
        finally:
            agent.calls -= 1
        words = (
            (result["text"] or result.get("note", ""))
            if "text" in result
            else json.dumps(result, ensure_ascii=False)
        )
        return _said(words, structured_content=result)

    return Server(
        "noema",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
    )
