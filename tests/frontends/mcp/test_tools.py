"""The tools, through real servers and clients."""

import json

import pytest
from clients import WRITES, raw_http, raw_stdio, sdk_http, sdk_stdio
from support import agree, read, repository, save, swap, until


@pytest.mark.parametrize("connect", [sdk_stdio, sdk_http, raw_stdio, raw_http])
def test_the_tools_work_alike_on_every_transport(a, connect, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    save(a, "broken.md", "---\ntitle: a: b\n---\n温室")
    save(a, "utf16.md", "text".encode("utf-16"))
    with connect(a) as tools:
        for case in (
            the_listing_is_small_and_errors_name_the_argument,
            tags_are_read_in_any_form,
            text_in_other_scripts_is_found,
            large_results_come_in_pages,
            a_stale_base_merges_or_is_refused,
            a_trace_is_created_moved_and_traced,
        ):
            case(a, tools)


def the_listing_is_small_and_errors_name_the_argument(a, tools):
    listed = tools.listed()
    encoded = json.dumps([*listed.values()])
    assert len(encoded) < 14_000 and "$ref" not in encoded and "anyOf" not in encoded
    assert {n for n, tool in listed.items() if not tool["annotations"]["readOnlyHint"]} >= WRITES
    assert listed["delete_trace"]["annotations"]["destructiveHint"]
    assert "takes: id" in tools.refused("get_trace", trace="x")
    assert "`id` is missing" in tools.refused("get_trace")
    assert "no trace" in tools.refused("get_trace", id="nothing")


def tags_are_read_in_any_form(a, tools):
    for tags in (["a", "b"], '["a", "b"]', "a, b"):
        made = tools("create_trace", title="Tagged", tags=tags)
        assert a.get(made["id"]).tags == ["a", "b"]
    tools("update_trace", id=made["id"], title="Renamed", tags=None)
    assert a.get(made["id"]).tags == ["a", "b"]
    assert len(tools("list_traces", tags="b", limit="2")["traces"]) == 2


def text_in_other_scripts_is_found(a, tools):
    assert tools("search_traces", query="温室")["traces"][0]["snippet"] == "温室"
    assert "> 温室" in tools.raw("recall_context", query="温室")["content"][0]["text"]


def large_results_come_in_pages(a, tools):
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


def a_stale_base_merges_or_is_refused(a, tools):
    made = tools("create_trace", title="Kiln", body="one\n\ntwo\n")
    a.update(made["id"], body="ONE\n\ntwo\n")
    stale = {"id": made["id"], "base_version": made["version"]}
    merged = tools("update_trace", body="one\n\nTWO\n", **stale)
    assert merged["version"] in tools.refused("update_trace", body="uno\n\ntwo\n", **stale)
    assert a.get(made["id"]).body == "ONE\n\nTWO\n"


def a_trace_is_created_moved_and_traced(a, tools):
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
