"""How the server on stdio starts and ends."""

import io
import json
import subprocess
from contextlib import closing

import pytest
from clients import GREETING, raw_stdio, request
from mcp_types import methods, version
from support import NOEMA, indexed, until

from noema_node import Principal
from noema_node.frontends.mcp import handshake
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.connection import Connection
from noema_node.store.fs import process_lock


def test_the_server_answers_and_exits_while_it_indexes(a):
    for number in range(20_000):
        (a.path / f"traces/{number}.md").write_text(f"note {number}")
    with raw_stdio(a) as tools:
        until(lambda: indexed(a))
        tools.process.stdin.close()
        assert tools.process.wait(30) == 0
    assert indexed(a) < 20_000
    assert not process_lock.is_locked(a.path, "node") and a.add("Still works")


def test_requests_that_are_piped_in_are_all_answered(a):
    call = {"name": "create_trace", "arguments": {"title": "Piped"}}
    lines = [
        request("initialize", GREETING),
        request("tools/call", call).replace(b": 1,", b": 2,", 1),
    ]
    lines.insert(1, b'{"jsonrpc": "2.0", "method": "notifications/initialized"}')
    said = subprocess.check_output(
        [*NOEMA, "serve", "--cortex", a.path], input=b"\n".join(lines) + b"\n", timeout=60
    )
    assert json.loads(said.splitlines()[1])["result"]["structuredContent"]["id"] == a.list()[0].id


def answers(a, *messages):
    """By their ids, from a connection in this process."""
    lines = (m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages)
    with closing(Agent(a.path, Principal.agent(), None, ())) as agent:
        connection = Connection(agent, out := io.BytesIO())
        connection.node_started.set()
        connection.serve(io.BytesIO(b"\n".join(lines)))
    return {said["id"]: said for said in map(json.loads, out.getvalue().splitlines())}


def test_the_versions_are_those_of_the_sdk():
    assert handshake.GREETED_VERSIONS == version.HANDSHAKE_PROTOCOL_VERSIONS
    assert handshake.STATELESS_VERSIONS == version.MODERN_PROTOCOL_VERSIONS


@pytest.mark.parametrize("spoken", version.KNOWN_PROTOCOL_VERSIONS)
def test_each_version_gets_results_that_its_schema_allows(a, spoken):
    uri = "noema://trace/" + a.add("Kiln").id
    meta = {
        "io.modelcontextprotocol/protocolVersion": spoken,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    is_greeted = spoken in handshake.GREETED_VERSIONS
    asked = {"initialize": GREETING | {"protocolVersion": spoken}} if is_greeted else {}
    asked |= {"ping" if is_greeted else "server/discover": {}, "tools/list": {}}
    asked |= {"tools/call": {"name": "list_traces"}, "resources/read": {"uri": uri}}
    asked |= {"resources/list": {}, "resources/templates/list": {}}
    more = {} if is_greeted else {"_meta": meta}
    said = answers(a, *({"id": m, "method": m, "params": p | more} for m, p in asked.items()))
    assert said.keys() == asked.keys()
    for method, answer in said.items():
        assert methods.serialize_server_result(method, spoken, answer["result"]) is not None
    assert not is_greeted or said["initialize"]["result"]["protocolVersion"] == spoken


def test_a_bad_message_gets_an_error_and_the_server_goes_on(a):
    said = answers(
        a,
        {"id": "early", "method": "tools/list"},
        {"id": "hello", "method": "initialize", "params": GREETING | {"protocolVersion": "1"}},
        b"{not json",
        {"id": "unknown", "method": "prompts/list"},
        {"id": "nameless", "method": "tools/call", "params": {"name": []}},
        {"id": "shapeless", "method": "tools/list", "params": [1]},
        {"id": "elsewhere", "method": "resources/read", "params": {"uri": "x"}},
        {"id": 0, "method": "ping"},
    )
    assert said.pop("hello")["result"]["protocolVersion"] == "2025-11-25"
    assert said.pop(0)["result"] == {}
    assert {id: answer["error"]["code"] for id, answer in said.items()} == {
        **dict.fromkeys(["early", "nameless", "elsewhere"], -32602),
        **{None: -32700, "unknown": -32601, "shapeless": -32600},
    }
