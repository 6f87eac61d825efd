"""To an agent, a trace above its sensitivity ceiling does not exist."""

import json
import re

from clients import raw_http, raw_stdio
from support import agree, clock_off, configure, files, read, save, swap

# What each tool is called with beside the id. On a trace that it may read, one of these succeeds
# or fails for another reason.
OTHER_ARGUMENTS = {
    ("get_trace", "id"): [{}],
    ("trace_history", "id"): [{}],
    ("trace_lineage", "id"): [{}],
    ("update_trace", "id"): [{"body": "new"}, {"tags": ["x"]}, {"body": "x", "base_version": "0f"}],
    ("append_trace", "id"): [{"content": "more"}],
    ("submit_claims", "id"): [{"claims": [{"kind": "lesson", "text": "x", "facts": ["F1"]}]}],
    ("resolve_divergence", "id"): [{"accept": "b"}, {"body": "both"}, {"accept": "nobody"}],
    ("archive_trace", "id"): [{}],
    ("unarchive_trace", "id"): [{}],
    ("delete_trace", "id"): [{}],
    ("recover_trace", "id"): [{}],
    ("create_trace", "supersedes"): [{"title": "Successor"}],
}
# This one accepts any id, so its call always writes. It has a test of its own.
UNCHECKED = ("create_trace", "derived_from")
# One trace in each state that some tool needs, by id.
HIDDEN = {
    "20260101-plain": "traces/plain.md",
    "20260102-diverged": "traces/diverged.md",
    "20260103-archived": "archive/traces/archived.md",
    "20260104-trashed": "trash/traces/trashed.md",
}
REFERENCES = [
    *HIDDEN,
    *HIDDEN.values(),
    *(trace_id[:10] for trace_id in HIDDEN),
    "divergence--20260102-diverged",
    "traces/divergence--20260102-diverged.md",
]


def arguments_that_take_ids(tools):
    """By the schemas that the server lists: those named for an id, or described as one."""
    return {
        (name, argument)
        for name, tool in tools.listed().items()
        for argument, schema in tool["inputSchema"]["properties"].items()
        if re.search(r"(?i)(\b|_)ids?\b", f"{argument} {schema.get('description', '')}")
    }


def answers(tools):
    """For each argument that takes an id, the answers to every way of naming a hidden trace."""
    return {
        (name, argument): [
            tools.raw(name, **{argument: ref}, **more) for ref in REFERENCES for more in others
        ]
        for (name, argument), others in OTHER_ARGUMENTS.items()
    }


def test_every_tool_answers_for_a_hidden_trace_as_for_none_and_changes_nothing(a, b):
    with raw_http(a, "--no-watch") as tools:
        assert arguments_that_take_ids(tools) == {*OTHER_ARGUMENTS, UNCHECKED}
        for_none = answers(tools)

        for trace_id, path in HIDDEN.items():
            save(a, path, f"---\nid: {trace_id}\nsensitivity: confidential\n---\nHush\n")
        agree(a, b)
        for node in (a, b):
            node.update("20260102-diverged", body=f"Hush from {node.name}\n")
        before = agree(a, b), a.events()
        assert len(before[0]) == len(HIDDEN) + 1

        for_hidden = answers(tools)
        assert [key for key in for_none if for_hidden[key] != for_none[key]] == []
        assert (files(a), a.events()) == before

        # Otherwise the calls might all have failed for a reason that is not the ceiling.
        configure(a, "access", max_sensitivity="confidential")
        for_readable = answers(tools)
        assert [key for key in for_none if for_readable[key] == for_none[key]] == []


def test_a_trace_derived_from_a_hidden_one_shows_it_as_missing(a):
    with raw_stdio(a, "--no-watch") as tools:

        def lineage_of_a_child():
            child = tools("create_trace", title="Child", derived_from=["20260101-plain"])
            return tools("trace_lineage", id=child["id"])["derived_from"]

        for_none = lineage_of_a_child()
        text = "---\nid: 20260101-plain\nsensitivity: confidential\n---\nHush\n"
        save(a, "plain.md", text)
        a.sync()
        assert lineage_of_a_child() == for_none and read(a, "plain.md") == text
        configure(a, "access", max_sensitivity="confidential")
        assert lineage_of_a_child() != for_none


def test_no_result_shows_text_from_above_the_ceiling(a):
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
