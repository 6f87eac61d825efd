"""The tools that read. Each is a thin call of the API, with its result cut to size."""

from collections.abc import Mapping, Sequence
from typing import Any

from noema_node.api import Trace
from noema_node.api.vocabulary import RECALL_MODES, SEARCH_MODES, TYPES, one_line
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.schema import Result, Toolbox, flag, number, text, texts

# Hosts cut a result at about 25,000 tokens, and some show it twice: as text and as structure.
_PAGE_CHARS = 20_000

_ALWAYS = ("tags", "snippet")
read_tools = Toolbox()
ID = text("A trace's id.")
# Kinds that agents give as a type. Each is stored as an observation with that tag.
_TAGGED = ("gotcha", "handoff")
TYPE = text("", (*TYPES, *_TAGGED))
PROJECT = text(
    "Such as github.com/owner/repo, or its folder. The default is the server's repository."
)
WHERE = {
    "folder": text("Such as Work/Kiln."),
    "since": text("Last changed since: a date, 7d or yesterday."),
    "until": text(""),
}
FILTERS = {
    **WHERE,
    "type": TYPE,
    "tags": texts("It must have all of these."),
    "area": text("The default is active.", ("active", "archive", "trash", "all")),
}


def typed(given: Result, tags: Sequence[str] = ()) -> Result:
    if given.get("type") not in _TAGGED:
        return given
    return given | {"type": "observation", "tags": [*given.get("tags", tags), given["type"]]}


def brief(found: Mapping[str, Any]) -> Result:
    """What is known of a trace, without what is empty and with no field of unbounded length."""
    kept = {key: value for key, value in found.items() if value or key in _ALWAYS}
    kept.pop("score", None)
    short = {
        k: one_line(v, 300)
        for k, v in kept.items()
        if k in ("title", "author", "origin", "project")
    }
    return kept | short | {"tags": [tag[:60] for tag in found["tags"][:20]]}


def _page(items: Sequence[Mapping[str, Any]], limit: int) -> list[Result]:
    page, size = list[Result](), 0
    for item in items[:limit]:
        size += len(str(item))
        if size > _PAGE_CHARS and page:
            break
        page.append({**item})
    return page


def _listed(agent: Agent, traces: Sequence[Trace], limit: int, offset: int) -> Result:
    """`traces` has one more than the limit if there is a next page."""
    page = _page([brief(vars(trace)) for trace in traces], limit)
    successors = agent.reader.successors([item["id"] for item in page])
    for item in page:
        if "snippet" in item:
            agent.read_versions.setdefault(item["id"], item["version"])
        if item["id"] in successors:
            item["superseded_by"] = successors[item["id"]]
    more = {"truncated": True, "next_offset": offset + len(page)} if len(page) < len(traces) else {}
    return {"traces": page, **more}


@read_tools.reading(
    query=text("The task or question, in plain words."),
    budget_tokens=number("The default is 1200.", 1, 10_000),
    mode=text("", tuple(RECALL_MODES)),
    project=text(PROJECT["description"] + " * means all."),
    files=texts("Paths of the files in hand."),
    as_of=text("A date: what was valid then."),
    history=flag("Include superseded and expired traces."),
    **WHERE,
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
        project=agent.project_named(project),
        also=agent.also,
        **rest,
    )
    items = [{"id": item["id"], "version": item["version"]} for item in pack.items]
    for item in items:
        agent.read_versions.setdefault(item["id"], item["version"])
    note = {"note": " ".join(pack.notes)} if pack.notes else {}
    return {"text": pack.text, "items": items, "withheld": pack.withheld, **note}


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
    hits = agent.reader.search(query, mode=mode, limit=limit + 1, offset=offset, **typed(only))
    return _listed(agent, hits, limit, offset)


@read_tools.reading(
    id=ID, version=text("From trace_history."), offset=number("From next_offset.", 0)
)
def get_trace(agent: Agent, id: str, version: str | None = None, offset: int = 0) -> Result:
    """Read one trace. A long body comes in pages."""
    found = dict(vars(agent.reader.get(id, version, also=agent.also)))
    if not (version or offset):
        agent.read_versions[found["id"]] = found["version"]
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
    return _listed(
        agent, agent.reader.list(limit=limit + 1, offset=offset, **typed(only)), limit, offset
    )


@read_tools.reading(id=ID, limit=number("The default is 20.", 1, 100))
def trace_history(agent: Agent, id: str, limit: int = 20) -> Result:
    """List a trace's versions, newest first."""
    events = agent.reader.events(id, limit + 1)
    keys = (
        "version",
        "timestamp",
        "action",
        "origin",
        "actor",
        "parents",
        "concurrent",
        "diverged",
    )
    shown = [
        {key: value for key, value in event.items() if key in keys} for event in events[:limit]
    ]
    return {"id": events[0]["trace_id"], "events": shown, "truncated": len(events) > limit}


@read_tools.reading(
    path=text("A note or a folder."),
    since=WHERE["since"],
    until=WHERE["until"],
    by=text("A machine, an agent, or editor."),
    limit=number("The default is 30.", 1, 200),
    offset=number("", 0),
)
def recent_changes(agent: Agent, limit: int = 30, offset: int = 0, **only: Any) -> Result:
    """List what changed in memory, when and by whom, newest first."""
    found = agent.reader.log(limit=limit + 1, offset=offset, **only)
    rows = [{k: one_line(str(v), 300) for k, v in change.items() if v} for change in found]
    page = _page(rows, limit)
    more = {"truncated": True, "next_offset": offset + len(page)} if len(page) < len(rows) else {}
    return {"changes": page, **more}


@read_tools.reading(id=ID)
def trace_lineage(agent: Agent, id: str) -> Result:
    """Show what a trace derives from, supersedes and links to, and the reverse."""
    found: Result = {**agent.reader.lineage(id)}
    cut = {key: value[:40] for key, value in found.items() if isinstance(value, list)}
    return found | cut | {"truncated": any(cut[key] != found[key] for key in cut)}


@read_tools.reading(
    entity=text("Leave out to list entities."), limit=number("The default is 30.", 1, 200)
)
def browse(agent: Agent, entity: str | None = None, limit: int = 30) -> Result:
    """List the names, paths and identifiers in memory, or the traces that mention one."""
    found = (
        agent.reader.browse(entity, limit + 1) if entity else agent.reader.browse(None, limit + 1)
    )
    page = _page([*map(brief, found)] if entity else found, limit)
    return {"traces" if entity else "entities": page, "truncated": len(page) < len(found)}


@read_tools.reading()
def federation_status(agent: Agent) -> Result:
    """Show how sync with each peer is going."""
    return {"peers": _page(agent.reader.peers(), 100)}
