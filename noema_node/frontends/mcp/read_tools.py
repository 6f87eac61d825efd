"""The tools that read. Each is a thin call of the API, with its result cut to size."""

from collections.abc import Sequence
from typing import Any

from noema_node.engine import lookup, peer_status
from noema_node.engine.results import fields
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.schema import Result, Toolbox, flag, number, text, texts
from noema_node.model.errors import NoemaError
from noema_node.model.text import trace
from noema_node.recall import graph, semantic_search
from noema_node.recall import query as recalling
from noema_node.recall.modes import MODES
from noema_node.recall.pack import one_line
from noema_node.store.config.cortex_md import SEARCH_MODES
from noema_node.store.index import search

# Hosts cut a result at about 25,000 tokens, and some show it twice: as text and as structure.
_PAGE_CHARS = 20_000

read_tools = Toolbox()
ID = text("A trace's id.")
TYPE = text("", trace.TYPES)
PROJECT = text("Such as github.com/owner/repo. The default is the server's repository.")
FILTERS = {
    "type": TYPE,
    "tags": texts("It must have all of these."),
    "area": text("The default is active.", ("active", "archive", "trash", "all")),
}


def brief(found: dict[str, Any]) -> Result:
    """What is known of a trace, without what is empty and with no field of unbounded length."""
    kept = {key: value for key, value in found.items() if value or key == "tags"}
    short = {
        k: one_line(v, 300)
        for k, v in kept.items()
        if k in ("title", "author", "origin", "project")
    }
    return kept | short | {"tags": [tag[:60] for tag in found["tags"][:20]]}


def _page(items: Sequence[Result], limit: int) -> list[Result]:
    page, size = list[Result](), 0
    for item in items[:limit]:
        size += len(str(item))
        if size > _PAGE_CHARS and page:
            break
        page.append(item)
    return page


def _listed(agent: Agent, items: list[Result], limit: int, offset: int) -> Result:
    page = _page(items, limit)
    successors = recalling.scope_for(agent.reader._engine, None, None).successors(
        agent.reader._engine.db, [item["id"] for item in page]
    )
    for item in page:
        if (successor := successors.get(item["id"])) and agent.reader._engine.may_show(successor):
            item["superseded_by"] = successor["id"]
    more = {"truncated": True, "next_offset": offset + len(page)} if len(page) < len(items) else {}
    return agent.noted({"traces": page, **more})


@read_tools.reading(
    query=text("The task or question, in plain words."),
    budget_tokens=number("The default is 1200.", 1, 10_000),
    mode=text("", tuple(MODES)),
    project=text(PROJECT["description"] + " * means all."),
    files=texts("Paths of the files in hand."),
    as_of=text("A date: what was valid then."),
    history=flag("Include superseded and expired traces."),
)
def recall_context(
    agent: Agent,
    query: str,
    budget_tokens: int | None = None,
    project: str | None = None,
    **rest: Any,
) -> Result:
    """Get the most relevant passages from memory, within a token budget. Start here."""
    pack = agent.reader.recall(
        query,
        budget=budget_tokens,
        project=agent.project if project is None else project,
        max_sensitivity=agent.reader._engine.ceiling,
        also=agent.also,
        **rest,
    )
    items = [{key: item[key] for key in ("id", "version")} for item in pack.items]
    return agent.noted({"text": pack.text, "items": items, "withheld": pack.withheld}, pack.notes)


@read_tools.reading(
    query=text("Words. Quotes keep them together."),
    mode=text("Semantic and hybrid also match by meaning, where that is set up.", SEARCH_MODES),
    limit=number("The default is 10.", 1, 100),
    offset=number("", 0, 10_000),
    **FILTERS,
)
def search_traces(
    agent: Agent, query: str, mode: str = "", limit: int = 10, offset: int = 0, **only: Any
) -> Result:
    """Find traces, each with a snippet. Use get_trace for the whole text."""
    engine = agent.reader._current()
    found = semantic_search.find(
        engine, query, agent.only(**only), offset + limit + 1, mode, engine.warnings
    )
    with engine.reading():
        hits = [brief(fields(row)) | {"snippet": snippet} for row, _, snippet in found[offset:]]
        return _listed(agent, hits, limit, offset)


@read_tools.reading(
    id=ID, version=text("From trace_history."), offset=number("From next_offset.", 0)
)
def get_trace(agent: Agent, id: str, version: str | None = None, offset: int = 0) -> Result:
    """Read one trace. A long body comes in pages."""
    found = dict(vars(agent.get(id, version)))
    if found["status"] == "quarantined":
        raise NoemaError(f"{found['id']} is quarantined. The user can run `noema review accept`.")
    body, end = found.pop("body"), offset + _PAGE_CHARS
    del found["text"]
    result = brief(found) | {"body": body[offset:end]}
    if end < len(body):
        note = f"The body is cut at character {end} of {len(body)}. Call again with that offset."
        result |= {"truncated": True, "next_offset": end, "note": note}
    return result


@read_tools.reading(limit=number("The default is 30.", 1, 200), offset=number("", 0), **FILTERS)
def list_traces(agent: Agent, limit: int = 30, offset: int = 0, **only: Any) -> Result:
    """List traces, newest first."""
    with agent.looking():
        rows = search.listing(agent.reader._engine.db, agent.only(**only), limit + 1, offset)
        return _listed(agent, [brief(fields(row)) for row in rows], limit, offset)


@read_tools.reading(id=ID, limit=number("The default is 20.", 1, 100))
def trace_history(agent: Agent, id: str, limit: int = 20) -> Result:
    """List a trace's versions, newest first."""
    with agent.looking():
        trace_id = lookup.find(agent.reader._engine, id)["id"]
    events = agent.reader.events(trace_id, limit + 1)
    keys = ("version", "timestamp", "action", "origin", "parents", "concurrent", "diverged")
    shown = [{key: event[key] for key in keys} for event in events[:limit]]
    return {"id": trace_id, "events": shown, "truncated": len(events) > limit}


@read_tools.reading(id=ID)
def trace_lineage(agent: Agent, id: str) -> Result:
    """Show what a trace derives from, supersedes and links to, and the reverse."""
    found = agent.reader.lineage(id)
    cut = {key: value[:40] for key, value in found.items() if isinstance(value, list)}
    return found | cut | {"truncated": any(cut[key] != found[key] for key in cut)}


@read_tools.reading(
    entity=text("Leave out to list entities."), limit=number("The default is 30.", 1, 200)
)
def browse(agent: Agent, entity: str | None = None, limit: int = 30) -> Result:
    """List the names, paths and identifiers in memory, or the traces that mention one."""
    found = graph.browse(agent.reader._current(), entity or None, agent.only(), limit + 1)
    page = _page([*map(brief, found)] if entity else found, limit)
    return {"traces" if entity else "entities": page, "truncated": len(page) < len(found)}


@read_tools.reading()
def federation_status(agent: Agent) -> Result:
    """Show how sync with each peer is going."""
    return {"peers": _page(peer_status.peer_statuses(agent.reader._engine), 100)}
