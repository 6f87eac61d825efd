"""Follow links and lineage between traces."""

import posixpath
from collections.abc import Iterator
from itertools import takewhile

from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.engine.lookup import find, named, readable
from noema_node.engine.reads import listed
from noema_node.model import names
from noema_node.model.results import Lineage, Reference
from noema_node.model.text import markdown
from noema_node.store.index import labels, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow

OUTSIDE_TRASH = Filter(("active", "archive"))


def labelled(
    engine: Engine, kind: str, value: str, limit: int = -1, access: Access | None = None
) -> list[TraceRow]:
    """The readable traces outside the trash that have a label."""
    only = (access or engine.access).readable(OUTSIDE_TRASH)
    return sorted(labels.traces_with(engine.db, kind, value, only, limit), key=lambda row: row.id)


def link_target(engine: Engine, source: TraceRow, link: str, access: Access) -> TraceRow | None:
    """The trace that a link means. Of several with that name, the nearest to its source."""
    folder = posixpath.dirname("/" + markdown.link_key(source.wanted_path))
    beside = posixpath.normpath(posixpath.join(folder, link))
    is_relative = link.startswith(("./", "../", "/"))
    rows = named(engine, beside[1:] if is_relative else link, access)
    if not rows:
        return readable(engine, link, access)

    def nearness(row: TraceRow) -> tuple[bool, bool, int, int]:
        path = "/" + markdown.link_key(row.wanted_path)
        pairs = zip(row.wanted_path.split("/")[:-1], source.wanted_path.split("/"), strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        return path == beside, "/" in link and path == "/" + link, shared, -path.count("/")

    return max(rows, key=nearness)


def links(engine: Engine, row: TraceRow, access: Access) -> Iterator[tuple[str, TraceRow | None]]:
    for link in markdown.links(trace_rows.text(engine.db, row.n)):
        yield link, link_target(engine, row, link, access)


def backlinks(engine: Engine, row: TraceRow, access: Access, limit: int = -1) -> list[TraceRow]:
    called = {row.id, *labels.of(engine.db, row.n, "name")}
    sources = {
        s.id: s for name in sorted(called) for s in labelled(engine, "link", name, limit, access)
    }

    def points_here(source: TraceRow) -> bool:
        found = markdown.links(trace_rows.text(engine.db, source.n))
        targets = (
            link_target(engine, source, n, access) for n in found if n.rpartition("/")[2] in called
        )
        return any(target and target.id == row.id for target in targets)

    return [s for s in sources.values() if s.id != row.id and points_here(s)]


def is_linked_by_title(engine: Engine, row: TraceRow) -> bool:
    """Whether some link would lose its target if the trace had another title."""
    title = names.fold_case(row.title)
    is_only_name = title != markdown.link_key(names.stem(row.wanted_path))
    return is_only_name and bool(labelled(engine, "link", title.rpartition("/")[2], 1))


def lineage(engine: Engine, ref: str) -> Lineage:
    """What a trace comes from and links to, and the reverse."""

    def brief(name: str, row: TraceRow | None) -> Reference:
        return {"id": row.id if row else name, "title": row.title if row else None}

    def named_in(key: str) -> list[Reference]:
        return [brief(other, readable(engine, other)) for other in listed(engine, row, key)]

    with engine.reading():
        row = find(engine, ref)
        linked = {b["id"]: b for b in (brief(*pair) for pair in links(engine, row, engine.access))}
        return {
            "id": row.id,
            "title": row.title,
            "derived_from": named_in("derived_from"),
            "supersedes": named_in("supersedes"),
            "superseded_by": [brief("", r) for r in labelled(engine, "supersedes", row.id)],
            "derived_by": [brief("", r) for r in labelled(engine, "derived_from", row.id)],
            "links": list(linked.values()),
            "backlinks": [brief("", source) for source in backlinks(engine, row, engine.access)],
        }
