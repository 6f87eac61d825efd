"""Find the trace that an id, a prefix of an id or a path names."""

import os

from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.model.errors import NotFoundError
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow


def _paths(engine: Engine, ref: str) -> list[str]:
    """What a path may mean: from the working directory, from the root, or within an area."""
    here = os.path.realpath(ref).replace(os.sep, "/").removeprefix(f"{engine.root.as_posix()}/")
    ref = ref.replace(os.sep, "/").removeprefix("./")
    return [here, ref, *(names.join(area, ref) for area in names.AREAS)]


def likely_files(engine: Engine, ref: str) -> list[str]:
    """Where a new file with this id or path would be."""
    if "\0" in ref:
        return []
    paths = _paths(engine, ref if names.is_markdown(ref) else f"{ref}.md")
    areas = tuple(f"{folder}/" for folder in names.AREAS.values())
    return [p for p in paths if p.startswith(areas) and names.is_safe(p) and engine.disk.exists(p)]


def held_path(engine: Engine, ref: str) -> str:
    with engine.reading():
        held = engine.files.held_files()
    for path in _paths(engine, ref):
        if path in held:
            return path
    raise NotFoundError(f"{ref} is not held. `noema status` lists the files that are.")


def exact(engine: Engine, ref: str) -> TraceRow | None:
    """The trace with this id or at this path, whoever asks. To answer a caller, use `find`."""
    if (row := trace_rows.row(engine.db, ref)) or not names.is_markdown(ref) or "\0" in ref:
        return row
    for path in _paths(engine, ref):
        if tracked := engine.files.at(path) or engine.files.at(names.nfc(path)):
            return trace_rows.row(engine.db, tracked.trace_id)
    return None


def find(
    engine: Engine, ref: str, *, prefix: bool = True, access: Access | None = None
) -> TraceRow:
    """The trace that `ref` names, among those that the principal may read."""
    access = access or engine.access
    if (row := exact(engine, ref)) and access.may_read(row):
        return row
    rows = trace_rows.starting_with(engine.db, ref, access.readable(Filter(None)), 6) if ref else []
    if len(rows) == 1 and prefix:
        return rows[0]
    if rows:
        ids = ", ".join(row.id for row in rows[:5]) + ", …" * (len(rows) > 5)
        need = "matches several traces" if prefix else "is not a whole id, which a change needs"
        raise NotFoundError(f"{ref!r} {need}. Use one of: {ids}")
    for path, hold in engine.files.held_files().items():
        if ref and f"/{path}".endswith(f"/{ref}"):
            behind = exact(engine, path)
            if behind is None or access.may_read(behind):
                raise NotFoundError(f"{path} is held: {hold.reason}.")
    raise NotFoundError(
        f"There is no trace {ref!r}. Find its id with `noema search` or `noema list`."
    )


def readable(engine: Engine, trace_id: str) -> TraceRow | None:
    row = trace_rows.row(engine.db, trace_id)
    return row if row and engine.access.may_read(row) else None
