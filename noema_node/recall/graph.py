"""How traces hang together: by links, by the entities that they name, and by files."""

from itertools import islice

from noema_node.engine import links, lookup
from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.engine.results import fields
from noema_node.model.results import Edge, EntityCount, Graph, Neighbor, TraceFields
from noema_node.store.index import labels, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.hidden import Hidden
from noema_node.store.index.trace_rows import TraceRow

_INVERSE = {"derived_from": "source_of", "supersedes": "superseded_by"}
# The most links of one trace that a drawing follows.
_MOST_EDGES = 30


def adjacent(
    engine: Engine, row: TraceRow, limit: int, access: Access
) -> list[tuple[str, TraceRow]]:
    """Up to so many traces that are one step away, each with how."""
    found: list[tuple[str, TraceRow | None]] = []
    for kind, inverse in _INVERSE.items():
        named = labels.of(engine.db, row.n, kind, limit)
        found += [(kind, lookup.readable(engine, value, access)) for value in named]
        found += [(inverse, other) for other in links.labelled(engine, kind, row.id, limit, access)]
    found += [("links_to", other) for _, other in islice(links.links(engine, row, access), limit)]
    found += [("linked_from", other) for other in links.backlinks(engine, row, access, limit)]
    first = {o.id: (how, o) for how, o in reversed(found) if o and o.area != "trash"}
    first.pop(row.id, None)
    return [*reversed(first.values())][:limit]


def neighbors(engine: Engine, ref: str, hops: int, limit: int) -> list[Neighbor]:
    with engine.reading():
        frontier = [lookup.find(engine, ref)]
        met, found = {frontier[0].id}, list[Neighbor]()
        for hop in range(1, hops + 1):
            rows, frontier = frontier, []
            for row in rows:
                near = adjacent(engine, row, limit, engine.access) if len(found) < limit else []
                for how, other in near:
                    if other.id not in met:
                        met.add(other.id)
                        frontier.append(other)
                        found.append({**fields(other), "hops": hop, "relation": how, "via": row.id})
        return found[:limit]


def _outgoing(engine: Engine, row: TraceRow) -> list[tuple[str, TraceRow]]:
    found = [
        (kind, lookup.readable(engine, value))
        for kind in _INVERSE
        for value in labels.of(engine.db, row.n, kind, _MOST_EDGES)
    ]
    if labels.of(engine.db, row.n, "link", 1):
        linked = islice(links.links(engine, row, engine.access), _MOST_EDGES)
        found += [("links_to", other) for _, other in linked]
    return [(how, other) for how, other in found if other and other.id != row.id]


def drawn(engine: Engine, ref: str | None, hops: int, only: Filter, limit: int) -> Graph:
    """Up to `limit` traces, and the links among them.

    If not all fit, the newest take half of the places and what they link to takes the rest.
    The newest alone would seldom link to each other.
    """
    with engine.reading():
        if ref:
            centre, near = lookup.find(engine, ref), neighbors(engine, ref, hops, limit)
            rows = trace_rows.rows(engine.db, [one["id"] for one in near[: limit - 1]]).values()
            chosen = [centre, *trace_rows.numbered(engine.db, [row.n for row in rows], only)]
            bounded = len(near) == limit
        else:
            chosen = trace_rows.newest(engine.db, only, limit + 1)
            bounded = len(chosen) > limit
        out: dict[str, list[tuple[str, TraceRow]]] = {}
        if bounded and not ref:
            out = {row.id: _outgoing(engine, row) for row in chosen[: limit // 2]}
            targets = [other.n for found in out.values() for _, other in found]
            chosen[limit // 2 : limit // 2] = trace_rows.numbered(engine.db, targets, only)
        nodes = dict(islice({row.id: row for row in chosen}.items(), limit))
        edges = [
            Edge(source=row.id, target=other.id, relation=how)
            for row in nodes.values()
            for how, other in (out[row.id] if row.id in out else _outgoing(engine, row))
            if other.id in nodes
        ]
        if ref:
            # A trace with very many links has neighbours beyond those that were followed.
            joined = {frozenset((edge["source"], edge["target"])) for edge in edges}
            edges += [
                Edge(source=one["via"], target=one["id"], relation="links_to")
                for one in near
                if (pair := frozenset((one["via"], one["id"]))) <= nodes.keys()
                and pair not in joined
            ]
    return {"nodes": [*map(fields, nodes.values())], "edges": edges, "bounded": bounded}


def about_file(engine: Engine, file: str, hidden: Hidden) -> list[int]:
    """Traces that list or name a file. A path from the repository matches one from the root."""
    parts = file.replace("\\", "/").split("/")[-20:]
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    return [
        n
        for kind in ("files", "entity")
        for ending in endings
        for n in labels.newest_numbers_with(engine.db, kind, ending, 100, hidden)
    ]


def browse(engine: Engine, entity: str | None, limit: int) -> list[EntityCount] | list[TraceFields]:
    """The entities that most traces name, or the traces that name one."""
    with engine.reading():
        only = engine.access.listable(Filter())
        if entity is None:
            counts = labels.commonest_entities(engine.db, only, limit)
            return [EntityCount(entity=name, traces=count) for name, count in counts]
        return [*map(fields, labels.traces_naming(engine.db, entity, only, limit))]
