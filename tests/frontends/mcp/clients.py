"""Three ways to call the tools, behind one interface."""

import json
import os
import subprocess
import urllib.request
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from support import NOEMA, Served


class Tools:
    """`ask` takes a method and its parameters, and returns the result as JSON."""

    def __init__(self, ask):
        self.ask = ask

    def listed(self):
        return {tool["name"]: tool for tool in self.ask("tools/list", {})["tools"]}

    def raw(self, name, /, **arguments):
        return self.ask("tools/call", {"name": name, "arguments": arguments})

    def __call__(self, name, /, **arguments):
        result = self.raw(name, **arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]

    def refused(self, name, /, **arguments):
        result = self.raw(name, **arguments)
        assert result["isError"], result
        return result["content"][0]["text"]


GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "tester", "version": "1"},
}


def request(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


@contextmanager
def raw_stdio(cortex, *options, greeting=GREETING, **popen):
    command = [*NOEMA, "serve", "--cortex", cortex.path, *options]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **popen
    ) as process:
        lines = open(process.stdout.fileno(), "rb", closefd=False)  # noqa: SIM115

        def ask(method, params):
            process.stdin.write(request(method, params) + b"\n")
            return json.loads(lines.readline().decode())["result"]

        try:
            assert ask("initialize", greeting)["protocolVersion"] == "2025-06-18"
            process.stdin.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
            tools = Tools(ask)
            tools.process, tools.lines = process, lines
            yield tools
        finally:
            process.kill()


@contextmanager
def raw_http(cortex, *options):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Served(cortex, *options) as node:

        def ask(method, params):
            asked = urllib.request.Request(node.url + "/mcp", request(method, params), headers)
            with opener.open(asked, timeout=60) as response:
                return json.load(response)["result"]

        assert ask("initialize", GREETING)["instructions"]
        headers["MCP-Protocol-Version"] = "2025-06-18"
        yield Tools(ask)


@contextmanager
def sdk(server):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):

        def ask(method, params):
            call = client.list_tools if method == "tools/list" else client.call_tool
            return portal.call(call, *params.values()).model_dump(by_alias=True, exclude_none=True)

        yield Tools(ask)


def sdk_stdio(cortex, *options):
    arguments = [*NOEMA[1:], "serve", "--cortex", str(cortex.path), *options]
    return sdk(StdioServerParameters(command=NOEMA[0], args=arguments, env=dict(os.environ)))


@contextmanager
def sdk_http(cortex, *options):
    with Served(cortex, *options) as node, sdk(node.url + "/mcp") as tools:
        yield tools


WRITES = {
    f"{verb}_trace"
    for verb in ("create", "update", "append", "archive", "unarchive", "delete", "recover")
} | {"resolve_divergence"}
