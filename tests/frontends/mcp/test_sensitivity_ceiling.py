"""To an agent, a trace above its sensitivity ceiling does not exist."""

import json

from clients import raw_http, raw_stdio
from support import agree, clock_off, configure, save, swap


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


def test_a_divergence_is_as_sensitive_as_its_most_sensitive_version(a, b):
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
