"""How traces hang together: by links, by the entities that they name, and by files."""

import sqlite3
from itertools import islice
from typing import Any

from noema_node.engine import links, lookup
from noema_node.engine.engine import Engine
from noema_node.engine.results import fields
from noema_node.model import names
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter

_INVERSE = {"derived_from": "source_of", "supersedes": "superseded_by"}


def adjacent(engine: Engine, row: sqlite3.Row, limit: int) -> list[tuple[str, sqlite3.Row]]:
    """Up to so many traces that are one step away, each with how."""
    found: list[tuple[str, sqlite3.Row | None]] = []
    for kind, inverse in _INVERSE.items():
        query = "SELECT value FROM labels WHERE trace = ? AND kind = ? LIMIT ?"
        named = engine.db.execute(query, (row["n"], kind, limit)).fetchall()
        found += [(kind, trace_rows.row(engine.db, value)) for (value,) in named]
        found += [(inverse, other) for other in links.labelled(engine, kind, row["id"], limit)]
    found += [("links_to", other) for _, other in islice(links.links(engine, row), limit)]
    found += [("linked_from", other) for other in links.backlinks(engine, row, limit)]
    first = {o["id"]: (how, o) for how, o in reversed(found) if o and o["area"] != "trash"}
    first.pop(row["id"], None)
    return [*reversed(first.values())][:limit]


def neighbors(engine: Engine, ref: str, hops: int, limit: int) -> list[dict[str, Any]]:
    with engine.reading():
        frontier = [lookup.find(engine, ref)]
        met, found = {frontier[0]["id"]}, list[dict[str, Any]]()
        for hop in range(1, hops + 1):
            rows, frontier = frontier, []
            for row in rows:
                for how, other in adjacent(engine, row, limit) if len(found) < limit else ():
                    if other["id"] not in met:
                        met.add(other["id"])
                        frontier.append(other)
                        found.append(
                            fields(other) | {"hops": hop, "relation": how, "via": row["id"]}
                        )
        return found[:limit]


def about_file(engine: Engine, file: str) -> list[int]:
    """Traces that list or name a file. A path from the repository matches one from the root."""
    parts = file.replace("\\", "/").split("/")[-20:]
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    query = "SELECT trace FROM labels WHERE kind = ? AND value = ? ORDER BY trace DESC LIMIT 100"
    return [
        n
        for kind in ("files", "entity")
        for ending in endings
        for (n,) in engine.db.execute(query, (kind, ending))
    ]


def browse(engine: Engine, entity: str | None, only: Filter, limit: int) -> list[dict[str, Any]]:
    """The entities that most traces name, or the traces that name one."""
    where, values = only.sql()
    named = f"FROM labels CROSS JOIN traces ON n = trace WHERE kind = 'entity' AND {where}"
    with engine.reading():
        if entity is None:
            query = f"SELECT value, count(*) {named} GROUP BY value ORDER BY 2 DESC, 1 LIMIT ?"
            rows = engine.db.execute(query, [*values, limit])
            return [{"entity": value, "traces": count} for value, count in rows]
        engine.db.create_function("fold_case", 1, names.fold_case, deterministic=True)
        query = f"SELECT DISTINCT traces.* {named} AND fold_case(value) = ?"
        query += " ORDER BY updated DESC LIMIT ?"
        return [*map(fields, engine.db.execute(query, [*values, names.fold_case(entity), limit]))]
