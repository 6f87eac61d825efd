"""How the server on stdio starts and ends."""

import json
import subprocess

from clients import GREETING, raw_stdio, request
from support import NOEMA, indexed, until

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
