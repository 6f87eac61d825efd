"""What each tab lists. These run on a thread, and never on the screen's loop."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from noema_node.api.cortex import Cortex
from noema_node.engine import peer_status
from noema_node.engine.files import rescan
from noema_node.engine.results import Trace, fields
from noema_node.store.db import streams
from noema_node.store.index import search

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
    only = rescan.only(
        kind, tags, given.get("author"), given.get("origin"), given.get("in", "active")
    )
    if tab == "review":
        only = replace(only, statuses=["pending"])
    engine = cortex._current()
    with engine.reading():
        if words.strip():
            rows = [
                row for row, *_ in search.search(engine.db, words, only, limit + 1, unfinished=True)
            ]
        else:
            rows = search.listing(engine.db, only, limit + 1)
    return Listing([Trace(**fields(row)) for row in rows[:limit]], len(rows) > limit)


def log_end_and_peers(cortex: Cortex) -> tuple[int, list[dict[str, Any]]]:
    """How far the log has grown, and the peers. It is cheap enough to ask twice a second."""
    with cortex._engine.reading():
        return streams.end(cortex._engine.db), peer_status.peer_statuses(cortex._engine)
