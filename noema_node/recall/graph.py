"""How traces hang together: by links, by the entities that they name, and by files."""

from itertools import islice

from noema_node.engine import links, lookup
from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.engine.results import fields
from noema_node.model.results import EntityCount, Neighbor, TraceFields
from noema_node.store.index import labels
from noema_node.store.index.filters import Filter
from noema_node.store.index.hidden import Hidden
from noema_node.store.index.trace_rows import TraceRow

_INVERSE = {"derived_from": "source_of", "supersedes": "superseded_by"}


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
