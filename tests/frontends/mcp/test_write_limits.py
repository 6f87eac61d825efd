"""Agents that may not write, or whose writes are reviewed."""

from clients import WRITES, raw_http, raw_stdio
from support import configure, data, run


def test_a_read_only_server_has_no_write_tools(a):
    with raw_stdio(a, "--read-only") as tools:
        assert not tools.listed().keys() & (WRITES | {"sync_events"})
        assert "no tool" in tools.refused("create_trace", title="x")
    assert a.list() == []


def test_a_publisher_has_no_write_tools_over_http(a):
    a.add("Kiln")
    a.set_mode("publish")
    with raw_http(a) as tools:
        assert not tools.listed().keys() & WRITES
        assert tools("cortex_identity")["id"] == a.id
        assert "Kiln" in tools("sync_events", have={})["events"][0]["payload"]


def test_every_write_of_an_agent_can_go_to_review(a):
    trace = a.add("Kiln", "one\n\ntwo\n")
    configure(a, "review", agent_writes=True)
    with raw_stdio(a) as tools:
        new = tools("create_trace", title="Kiln news", supersedes=[trace.id])
        change = tools("append_trace", id=trace.id, content="three")
        assert new["status"] == change["status"] == "pending"
        assert "Ask the user" in tools.refused("delete_trace", id=trace.id)
        pack = tools("recall_context", query="kiln")
        assert [item["id"] for item in pack["items"]] == [trace.id] and "three" not in pack["text"]
        assert len(tools("search_traces", query="kiln")["traces"]) == 1
    a.update(trace.id, body="ONE\n\ntwo\n")
    assert data(a, "review", "accept", change["id"])["body"] == "ONE\n\ntwo\nthree\n"
    assert [(t["id"], t["author"]) for t in data(a, "review", "list")] == [(new["id"], "tester")]
    assert "--transport http" in run(a, "serve", "--port", "1", code=2).stderr
