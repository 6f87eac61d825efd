import json
import subprocess

import pytest
from clients import GREETING, raw_http, raw_stdio, request, sdk_http, sdk_stdio
from support import (
    NOEMA,
    agree,
    clock_off,
    configure,
    data,
    read,
    repository,
    run,
    save,
    swap,
    until,
)

from noema_node.store.fs import process_lock

WRITES = {
    f"{verb}_trace"
    for verb in ("create", "update", "append", "archive", "unarchive", "delete", "recover")
} | {"resolve_divergence"}


@pytest.mark.parametrize("connect", [sdk_stdio, sdk_http, raw_stdio, raw_http])
def test_the_cases_on_every_transport(a, connect, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    save(a, "broken.md", "---\ntitle: a: b\n---\n温室")
    save(a, "utf16.md", "text".encode("utf-16"))
    with connect(a) as tools:
        for case in (listing, s4_tags, s5_other_scripts, s7_pages, s8_stale_base, a_traces_life):
            case(a, tools)


def listing(a, tools):
    listed = tools.listed()
    spelt = json.dumps([*listed.values()])
    assert len(spelt) < 14_000 and "$ref" not in spelt and "anyOf" not in spelt
    assert {n for n, tool in listed.items() if not tool["annotations"]["readOnlyHint"]} >= WRITES
    assert listed["delete_trace"]["annotations"]["destructiveHint"]
    assert "takes: id" in tools.refused("get_trace", trace="x")
    assert "`id` is missing" in tools.refused("get_trace")
    assert "no trace" in tools.refused("get_trace", id="nothing")


def s4_tags(a, tools):
    for tags in (["a", "b"], '["a", "b"]', "a, b"):
        made = tools("create_trace", title="Tagged", tags=tags)
        assert a.get(made["id"]).tags == ["a", "b"]
    tools("update_trace", id=made["id"], title="Renamed", tags=None)
    assert a.get(made["id"]).tags == ["a", "b"]
    assert len(tools("list_traces", tags="b", limit="2")["traces"]) == 2


def s5_other_scripts(a, tools):
    assert tools("search_traces", query="温室")["traces"][0]["snippet"] == "温室"
    assert "> 温室" in tools.raw("recall_context", query="温室")["content"][0]["text"]


def s7_pages(a, tools):
    for number in range(20):
        a.add(f"Large {number}", f"zebra {number} " + "filler words. " * 3000)
    found = tools("search_traces", query="zebra", limit=20)
    assert len(found["traces"]) == 20 and len(json.dumps(found)) < 20_000
    assert tools("search_traces", query="zebra", limit=5)["next_offset"] == 5
    body = "".join(f"line {number}\n" for number in range(20_000))
    trace = a.add("Huge", body)
    pages = [tools("get_trace", id=trace.id)]
    assert "cut at character" in pages[0]["note"]
    while "next_offset" in pages[-1]:
        pages.append(tools("get_trace", id=trace.id, offset=pages[-1]["next_offset"]))
    assert "".join(page["body"] for page in pages) == body and len(pages) > 9


def s8_stale_base(a, tools):
    made = tools("create_trace", title="Kiln", body="one\n\ntwo\n")
    a.update(made["id"], body="ONE\n\ntwo\n")
    stale = {"id": made["id"], "base_version": made["version"]}
    merged = tools("update_trace", body="one\n\nTWO\n", **stale)
    assert merged["version"] in tools.refused("update_trace", body="uno\n\ntwo\n", **stale)
    assert a.get(made["id"]).body == "ONE\n\nTWO\n"


def a_traces_life(a, tools):
    source = tools("create_trace", title="Source", body="We use PostgreSQL for it.")["id"]
    made = tools("create_trace", title="Child", derived_from=[source])["id"]
    tools("append_trace", id=made, content="more")
    for verb, area in (
        ("archive", "archive"),
        ("unarchive", "active"),
        ("delete", "trash"),
        ("recover", "active"),
    ):
        assert tools(f"{verb}_trace", id=made)["area"] == area
    assert len(tools("trace_history", id=made)["events"]) == 6
    assert tools("trace_lineage", id=source)["derived_by"][0]["id"] == made
    assert tools("browse", entity="postgresql")["traces"][0]["id"] == source
    assert tools("federation_status") == {"peers": []}
    again = tools("create_trace", title="The source", body="We use PostgreSQL for it!")
    assert again["duplicate_of"] == source


def test_s6_it_answers_and_exits_while_it_indexes(a):
    for number in range(20_000):
        (a.path / f"traces/{number}.md").write_text(f"note {number}")
    with raw_stdio(a) as tools:
        until(lambda: a._engine.files.count())
        tools.process.stdin.close()
        assert tools.process.wait(30) == 0
    assert a._engine.files.count() < 20_000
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


def test_two_agents_on_two_nodes_share_a_change_of_mind(a, b, serve, home):
    repository(home)
    b.add_peer("a", serve(a).url)
    with sdk_stdio(a) as one, sdk_stdio(b) as other:
        decision = {"type": "decision", "title": "Job queue"}
        old = one("create_trace", body="Jobs go through Redis.", **decision)["id"]
        until(lambda: "Redis" in other("recall_context", query="job queue")["text"])
        one("create_trace", body="Jobs go in a Postgres table.", supersedes=[old], **decision)
        until(lambda: "Postgres" in other("recall_context", query="job queue")["text"])
        for query in ("job queue", "redis"):
            pack = other("recall_context", query=query)
            assert "Postgres" in pack["text"] and "Redis" not in pack["text"]
            assert pack["withheld"] == {"superseded": 1}
        assert other("search_traces", query="redis")["traces"][0]["superseded_by"]
        assert b.get(old).project == "github.com/acme/kiln"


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


def test_the_ceiling_holds_for_every_tool(a):
    hidden = a.add("Salary", "Hush: PayRoll", sensitivity="confidential")
    was = a.add("Once hidden", "Hush", sensitivity="restricted")
    a.update(was.id, body="open", sensitivity="public")
    open_ = a.add("Open", "PayRoll, see [[Salary]]", derived_from=[was.id])
    a.update(a.add("Follower", "PayRoll", derived_from=[open_.id]).id, sensitivity="restricted")
    by_id = "get_trace", "trace_history", "trace_lineage", "delete_trace"
    with raw_http(a) as tools:
        said = [
            tools.raw(name, **arguments)
            for name, arguments in [
                ("recall_context", {"query": "payroll hush"}),
                ("search_traces", {"query": "payroll hush"}),
                *((name, {"id": ref}) for name in by_id for ref in (hidden.id, hidden.path, "2")),
                ("get_trace", {"id": was.id, "version": was.version}),
                ("trace_lineage", {"id": open_.id}),
                ("list_traces", {"area": "all"}),
                ("browse", {"entity": "PayRoll"}),
                ("sync_events", {}),
            ]
        ]
        assert not [
            word
            for word in ("Hush", "Salary", "Follower")
            if word in json.dumps(said).replace("[[Salary]]", "")
        ]
        assert "duplicate_of" not in tools("create_trace", title="Salary", body="Hush: PayRoll")
        configure(a, "access", max_sensitivity="confidential")
        assert tools("get_trace", id=hidden.id)["area"] == "active"


def test_an_agent_resolves_a_divergence(a, b):
    trace = a.add("Kiln", "old")
    agree(a, b)
    for node in (a, b):
        swap(node, trace.path, "old", f"from {node.name}")
    agree(a, b)
    with raw_stdio(a) as tools:
        assert "diverged" in tools("recall_context", query="kiln")["text"]
        seen = tools("get_trace", id=f"divergence--{trace.id}")
        tools("resolve_divergence", id=trace.id, body="both", base_version=seen["version"])
    assert read(a, trace.path).endswith("both") and a.status()["divergences"] == 0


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


def test_a_divergence_is_as_guarded_as_its_most_guarded_version(a, b):
    price = a.add("Price", "1M")
    save(a, "bad.md", "---\nstatus: quarantined\n---\nvenom")
    agree(a, b)
    b.update(price.id, body="9M", sensitivity="restricted")
    with clock_off(1000):
        a.update(price.id, body="2M")
    for node in (a, b):
        swap(node, "bad.md", "venom", f"venom {node.name}")
    agree(a, b)
    with raw_stdio(a) as tools:
        assert "no trace" in tools.refused("resolve_divergence", id=price.id, body="0")
        assert tools("search_traces", query="venom 9M")["traces"] == []
