"""Find traces by their labels: tags, names, links, lineage, files and entities."""

from collections.abc import Iterable, Iterator

from noema_node.model import names
from noema_node.store.db.database import Database, execute_in
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.hidden import Hidden
from noema_node.store.index.trace_rows import TraceRow

_LABELLED = "labels CROSS JOIN traces ON n = trace"


def of(db: Database, n: int, kind: str, limit: int = -1) -> list[str]:
    query = "SELECT value FROM labels WHERE trace = ? AND kind = ? LIMIT ?"
    return [value for (value,) in db.execute(query, (n, kind, limit))]


def traces_with(db: Database, kind: str, value: str, only: Filter, limit: int) -> list[TraceRow]:
    where, values = only.sql()
    rest = f"{_LABELLED} WHERE kind = ? AND value = ? AND {where} LIMIT ?"
    return trace_rows.select(db, rest, kind, value, *values, limit)


def newest_numbers_with(
    db: Database, kind: str, value: str, limit: int, hidden: Hidden
) -> list[int]:
    query = "SELECT trace FROM labels WHERE kind = ? AND value = ? ORDER BY trace DESC LIMIT ?"
    found = db.execute(query, (kind, value, limit + len(hidden.numbers)))
    return [n for (n,) in found if n not in hidden.numbers][:limit]


def superseding(db: Database, trace_ids: Iterable[str]) -> list[tuple[str, TraceRow]]:
    """Each of these ids with each accepted trace that supersedes it, the latest last."""
    query = (
        f"SELECT traces.*, value FROM {_LABELLED}"
        " WHERE kind = 'supersedes' AND value IN ? AND value != id"
        " AND area != 'trash' AND status = '' ORDER BY valid_from, id"
    )
    return [(row["value"], trace_rows.read(row)) for row in execute_in(db, query, trace_ids)]


def commonest_entities(db: Database, only: Filter, limit: int) -> list[tuple[str, int]]:
    where, values = only.sql()
    query = (
        f"SELECT value, count(*) FROM {_LABELLED} WHERE kind = 'entity' AND {where}"
        " GROUP BY value ORDER BY 2 DESC, 1 LIMIT ?"
    )
    return [(entity, count) for entity, count in db.execute(query, [*values, limit])]


def traces_naming(db: Database, entity: str, only: Filter, limit: int) -> list[TraceRow]:
    where, values = only.sql()
    db.create_function("fold_case", 1, names.fold_case, deterministic=True)
    query = (
        f"SELECT DISTINCT traces.* FROM {_LABELLED} WHERE kind = 'entity' AND {where}"
        " AND fold_case(value) = ? ORDER BY updated DESC LIMIT ?"
    )
    return [*map(trace_rows.read, db.execute(query, [*values, names.fold_case(entity), limit]))]


def undistilled(db: Database) -> Iterator[tuple[str, str, TraceRow]]:
    """Short traces that no summary derives from, with each tag and entity, grouped by those."""
    query = (
        f"SELECT traces.*, kind, value FROM {_LABELLED}"
        " WHERE kind IN ('tag', 'entity') AND (tier, area, status) = ('short', 'active', '')"
        " AND type != 'preference' AND value NOT IN ('handoff', 'transcript') AND id NOT IN"
        f" (SELECT value FROM {_LABELLED} WHERE kind = 'derived_from' AND source = 'distillation')"
        " ORDER BY kind DESC, value, project, updated DESC"
    )
    return ((row["kind"], row["value"], trace_rows.read(row)) for row in db.execute(query))


def projects_of(db: Database, first_commit: str, only: Filter) -> list[str]:
    """The names under which a repository's traces were saved."""
    where, values = only.sql()
    query = f"SELECT DISTINCT project FROM {_LABELLED} WHERE kind = 'repository' AND value = ?"
    return [name for (name,) in db.execute(f"{query} AND {where}", [first_commit, *values])]
