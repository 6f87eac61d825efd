"""What each tab lists. These run on a thread, and never on the screen's loop."""

import re
from typing import Any, NamedTuple

from noema_node.api import Cortex, Trace

PAGE = 100
_FILTER = re.compile(r"(?:^|\s)(type|tag|author|origin|in):(\S*)")


class Listing(NamedTuple):
    traces: list[Trace]
    more: bool


def traces(cortex: Cortex, tab: str, typed: str, limit: int) -> Listing:
    """`type:`, `tag:`, `author:`, `origin:` and `in:` filter. The last word may be unfinished."""
    filters = [(key, value) for key, value in _FILTER.findall(typed) if value]
    given, words = dict(filters), _FILTER.sub(" ", typed)
    tags = [value for key, value in filters if key == "tag"]
    kind = "divergence" if tab == "divergences" else given.get("type")
    only: dict[str, Any] = {
        "type": kind,
        "tags": tags,
        "author": given.get("author"),
        "origin": given.get("origin"),
        "area": given.get("in", "active"),
        "status": "pending" if tab == "review" else None,
        "limit": limit + 1,
    }
    found = cortex.search(words, typing=True, **only) if words.strip() else cortex.list(**only)
    return Listing([*found[:limit]], len(found) > limit)
