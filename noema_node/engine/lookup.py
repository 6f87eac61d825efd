"""Find the trace that an id, a prefix of an id or a path names."""

import os
import sqlite3

from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.model.errors import NotFoundError
from noema_node.store.index import trace_rows


def _paths(engine: Engine, ref: str) -> list[str]:
    """What a path may mean: from the working directory, from the root, or within an area."""
    here = os.path.realpath(ref).replace(os.sep, "/").removeprefix(f"{engine.root.as_posix()}/")
    ref = ref.replace(os.sep, "/").removeprefix("./")
    return [here, ref, *(names.join(area, ref) for area in names.AREAS)]


def held_path(engine: Engine, ref: str) -> str:
    with engine.reading():
        held = engine.files.held_files()
    for path in _paths(engine, ref):
        if path in held:
            return path
    raise NotFoundError(f"{ref} is not held. `noema status` lists the files that are.")


def exact(engine: Engine, ref: str) -> sqlite3.Row | None:
    """The trace with this id, or at this path."""
    if (row := trace_rows.row(engine.db, ref)) or not names.is_markdown(ref) or "\0" in ref:
        return row
    for path in _paths(engine, ref):
        if tracked := engine.files.at(path) or engine.files.at(names.nfc(path)):
            return trace_rows.row(engine.db, tracked.trace_id)
    return None


def find(engine: Engine, ref: str, *, prefix: bool = True) -> sqlite3.Row:
    if (row := exact(engine, ref)) and engine.may_show(row):
        return row
    rows = [*filter(engine.may_show, trace_rows.starting_with(engine.db, ref, 6))] if ref else []
    if len(rows) == 1 and prefix:
        return rows[0]
    if rows:
        ids = ", ".join(row["id"] for row in rows[:5]) + ", …" * (len(rows) > 5)
        need = "matches several traces" if prefix else "is not a whole id, which a change needs"
        raise NotFoundError(f"{ref!r} {need}. Use one of: {ids}")
    for path, hold in engine.files.held_files().items():
        if ref and f"/{path}".endswith(f"/{ref}"):
            raise NotFoundError(f"{path} is held: {hold.reason}.")
    raise NotFoundError(
        f"There is no trace {ref!r}. Find its id with `noema search` or `noema list`."
    )
