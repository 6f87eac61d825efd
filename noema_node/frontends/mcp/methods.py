"""Answer the requests for tools and resources, whichever transport has brought them."""

import json
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from noema_node.api import NoemaError
from noema_node.frontends.mcp import resources
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.schema import Result, Tool

log = logging.getLogger("noema")
NAME_CHARS = 60


class Client(NamedTuple):
    """`connection` tells apart two that have one name, where the protocol allows it."""

    name: str
    connection: str


def _said(words: str, **more: Any) -> Result:
    return {"content": [{"type": "text", "text": words}], "isError": False, **more}


class Methods:
    """Writes take turns on one thread, and reads on another.

    A `NoemaError` from a future means that the request's parameters were wrong.
    """

    def __init__(self, agent: Agent, tools: dict[str, Tool]) -> None:
        self._agent, self._tools = agent, tools
        self._threads = {writes: ThreadPoolExecutor(1, "tools") for writes in (False, True)}

    def hold_until(self, ready: Callable[[], object]) -> None:
        """Let no later request run before `ready` has returned."""
        for thread in self._threads.values():
            thread.submit(ready)

    def start(self, method: str, params: dict[str, Any], client: Client) -> "Future[Result]":
        tool = self._tools.get(params["name"]) if method == "tools/call" else None
        thread = self._threads[bool(tool and tool.writes)]
        return thread.submit(self.answer, method, params, client)

    def answer(self, method: str, params: dict[str, Any], client: Client) -> Result:
        if method == "tools/call":
            return self._call(params["name"], params.get("arguments") or {}, client)
        if method == "tools/list":
            may_write = self._agent.reader.may_write
            return {
                "tools": [t.listing() for t in self._tools.values() if may_write or not t.writes]
            }
        caller = self._agent.for_connection(client.connection)
        if method == "resources/list":
            return resources.listing(caller, params.get("cursor"))
        if method == "resources/read":
            return resources.read(caller, params["uri"])
        return {"resourceTemplates": [resources.TEMPLATE]}

    def _call(self, name: str, arguments: dict[str, Any], client: Client) -> Result:
        try:
            result = self._run(name, arguments, client)
        except NoemaError as error:
            return _said(str(error)[:2000], isError=True)
        except Exception:
            log.exception("%s failed", name)
            return _said("The tool failed unexpectedly. See the server's log.", isError=True)
        words = (
            (result["text"] or result.get("note", ""))
            if "text" in result
            else json.dumps(result, ensure_ascii=False)
        )
        return _said(words, structuredContent=result)

    def _run(self, name: str, arguments: dict[str, Any], client: Client) -> Result:
        agent, tool = self._agent, self._tools.get(name)
        if tool is None or (tool.writes and not agent.writer.may_write):
            raise NoemaError(f"This server has no tool {name[:60]!r}.")
        if tool.writes:
            agent.write_as(client.name)
        caller = agent.for_connection(client.connection)
        result: Result = {**tool.function(caller, **tool.read(arguments))}
        used = [agent.writer] if tool.writes else [agent.reader, *agent.also]
        notes = [result.get("note"), *(said for cortex in used for said in cortex.warnings())]
        return result | ({"note": " ".join(filter(None, notes))} if any(notes) else {})
