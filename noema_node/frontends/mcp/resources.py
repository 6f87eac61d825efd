"""Traces as MCP resources, which a person can attach to a prompt."""

from typing import Any
from urllib.parse import quote, unquote

from noema_node.api import NoemaError, NotFoundError
from noema_node.api.vocabulary import one_line
from noema_node.frontends.mcp.agent import Agent

_PREFIX = "noema://trace/"
_PAGE = 100
# Some hosts fetch every page when they start. Older traces are reached through the template.
_MOST = 1000
_MARKDOWN = {"mimeType": "text/markdown"}
TEMPLATE = {
    "uriTemplate": _PREFIX + "{id}",
    "name": "trace",
    "description": "A trace, by its id, path or name.",
    **_MARKDOWN,
}


def listing(agent: Agent, cursor: str | None) -> dict[str, Any]:
    """The newest first."""
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 9):
        raise NoemaError("That cursor is not from this server. List the resources again.")
    end = int(cursor or 0) + _PAGE
    found = agent.reader.list(limit=_PAGE + 1, offset=end - _PAGE)
    resources = [
        {"uri": _PREFIX + quote(t.id), "name": t.id, "title": one_line(t.title, 200), **_MARKDOWN}
        for t in found[:_PAGE]
    ]
    more = {"nextCursor": str(end)} if found[_PAGE:] and end < _MOST else {}
    return {"resources": resources, **more}


def read(agent: Agent, uri: str) -> dict[str, Any]:
    if not uri.startswith(_PREFIX):
        raise NotFoundError(f"That is no resource of this server. Write it like {_PREFIX}ID.")
    found = agent.reader.get(unquote(uri.removeprefix(_PREFIX)), also=agent.also)
    agent.read_versions[found.id] = found.version
    return {"contents": [{"uri": uri, "text": found.text, **_MARKDOWN}]}
