"""Follow wikilinks and lineage between traces."""

import sqlite3
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from noema_node.engine.engine import Engine
from noema_node.engine.lookup import find
from noema_node.engine.reads import listed
from noema_node.model import names
from noema_node.model.text import trace
from noema_node.store.index import trace_rows


def labelled(engine: Engine, kind: str, value: str, limit: int = -1) -> list[sqlite3.Row]:
    query = (
        "SELECT traces.* FROM labels CROSS JOIN traces ON n = trace"
        " WHERE kind = ? AND value = ? AND area != 'trash' LIMIT ?"
    )
    rows = filter(engine.may_show, engine.db.execute(query, (kind, value, limit)))
    return sorted(rows, key=lambda row: row["id"])


def _shown(engine: Engine, trace_id: str) -> sqlite3.Row | None:
    row = trace_rows.row(engine.db, trace_id)
    return row if row and engine.may_show(row) else None


def link_target(engine: Engine, source: sqlite3.Row, link: str) -> sqlite3.Row | None:
    """The trace that a wikilink means. Of several with that name, the nearest to its source."""
    rows = labelled(engine, "name", link.rpartition("/")[2])
    if not rows:
        return _shown(engine, link)

    def nearness(row: sqlite3.Row) -> tuple[bool, int, int]:
        path = "/" + names.fold_case(row["claim"])[:-3]
        pairs = zip(row["claim"].split("/")[:-1], source["claim"].split("/"), strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        return path.endswith("/" + link), shared, -path.count("/")

    return max(rows, key=nearness)


def links(engine: Engine, row: sqlite3.Row) -> Iterator[tuple[str, sqlite3.Row | None]]:
    for link in trace.links(trace_rows.text(engine.db, row["n"])):
        yield link, link_target(engine, row, link)


def backlinks(engine: Engine, row: sqlite3.Row, limit: int = -1) -> list[sqlite3.Row]:
    query = "SELECT value FROM labels WHERE trace = ? AND kind = 'name'"
    called = {row["id"], *(found[0] for found in engine.db.execute(query, (row["n"],)))}
    sources = {s["id"]: s for name in sorted(called) for s in labelled(engine, "link", name, limit)}

    def points_here(source: sqlite3.Row) -> bool:
        named = trace.links(trace_rows.text(engine.db, source["n"]))
        targets = (link_target(engine, source, n) for n in named if n.rpartition("/")[2] in called)
        return any(target and target["id"] == row["id"] for target in targets)

    return [s for s in sources.values() if s["id"] != row["id"] and points_here(s)]


def lineage(engine: Engine, ref: str) -> dict[str, Any]:
    """What a trace comes from and links to, and the reverse. A missing trace has no title."""

    def brief(name: str, row: sqlite3.Row | None) -> dict[str, str | None]:
        return {"id": row["id"] if row else name, "title": row["title"] if row else None}

    with engine.reading():
        row = find(engine, ref)
        linked = {b["id"]: b for b in (brief(*pair) for pair in links(engine, row))}
        return {
            **brief("", row),
            **{
                key: [brief(other, _shown(engine, other)) for other in listed(engine, row, key)]
                for key in ("derived_from", "supersedes")
            },
            "superseded_by": [brief("", r) for r in labelled(engine, "supersedes", row["id"])],
            "derived_by": [brief("", r) for r in labelled(engine, "derived_from", row["id"])],
            "links": list(linked.values()),
            "backlinks": [brief("", source) for source in backlinks(engine, row)],
        }
