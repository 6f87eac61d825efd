"""Find the trace that an id, a prefix of an id, a path or a name means."""

import os
from collections.abc import Iterator
from dataclasses import replace

from noema_node.engine.access import Access, Right
from noema_node.engine.engine import Engine
from noema_node.model import clock, names
from noema_node.model.errors import NotFoundError
from noema_node.model.text import markdown, periods
from noema_node.store.config import vault
from noema_node.store.index import entries, labels, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow

_ANYTHING = Filter(None, with_attachments=True)
_LINKABLE = Filter(("active", "archive"), with_attachments=True)
_MOST_LISTED = 5


def _paths(engine: Engine, ref: str) -> list[str]:
    """What a path may mean: from the working directory, from the root, or within an area."""
    here = os.path.realpath(ref).replace(os.sep, "/")
    if here.startswith(notes := f"{vault.folder_of(engine.root).as_posix()}/"):
        here = names.join("active", here.removeprefix(notes))
    here = here.removeprefix(f"{engine.root.as_posix()}/")
    ref = ref.replace(os.sep, "/").removeprefix("./")
    return [here, ref, *(names.join(area, ref) for area in names.AREAS)]


def likely_files(engine: Engine, ref: str) -> list[str]:
    """Where a new file with this id or path would be."""
    if "\0" in ref:
        return []
    paths = _paths(engine, ref) + ([] if names.is_markdown(ref) else _paths(engine, f"{ref}.md"))
    areas = tuple(f"{folder}/" for folder in names.AREAS.values())
    return [p for p in paths if p.startswith(areas) and names.is_safe(p) and engine.disk.is_file(p)]


def held_path(engine: Engine, ref: str) -> str:
    with engine.reading():
        held = engine.files.held_files()
    for path in _paths(engine, ref):
        if path in held:
            return path
    raise NotFoundError(f"{ref} is not held. `noema status` lists the files that are.")


def exact(engine: Engine, ref: str, access: Access | None = None) -> TraceRow | None:
    """The trace with this id or at this path. With no `access` it may be one that is hidden."""
    rows = filter(None, _meanings(engine, ref))
    return next((row for row in rows if access is None or access.may_read(row)), None)


def _meanings(engine: Engine, ref: str) -> Iterator[TraceRow | None]:
    yield trace_rows.row(engine.db, ref)
    if "\0" in ref or not ref:
        return
    paths = [*filter(names.is_utf8, _paths(engine, ref))]
    for path in paths:
        if tracked := engine.files.at(path) or engine.files.at(names.nfc(path)):
            yield trace_rows.row(engine.db, tracked.trace_id)
    # It may have no file here: an attachment that waits or was deleted, or a note that is left out.
    paths += [
        names.join("trash", p.partition("/")[2]) for p in paths[:2] if p.startswith("traces/")
    ]
    for path in paths:
        for row in trace_rows.wanting(engine.db, entries.wanted_path_key(path)):
            if names.join(row.area, row.wanted_path) == names.nfc(path):
                yield row


def named(engine: Engine, link: str, access: Access) -> list[TraceRow]:
    """The traces that a link's key may mean. A file's name counts before titles and aliases."""
    only = access.readable(_LINKABLE)
    rows = labels.traces_with(engine.db, "name", link.rpartition("/")[2], only, -1)
    rows += labels.traces_with(engine.db, "name", link, only, -1) if "/" in link else []
    by_path = [r for r in rows if f"/{markdown.link_key(r.wanted_path)}".endswith(f"/{link}")]
    return sorted({*by_path} or {*rows}, key=lambda row: row.id)


def _called(engine: Engine, ref: str, access: Access) -> list[TraceRow]:
    """What a person means by a name, which may be written as a wikilink."""
    inside = ref.removeprefix("[[").removesuffix("]]")
    for link in map(markdown.link_key, (ref, markdown.wikilink_target(inside))):
        rows = named(engine, link, access) if link and names.is_utf8(link) else []
        rows = [
            row
            for row in rows
            if "/" not in link
            or link in labels.of(engine.db, row.n, "name")
            or f"/{markdown.link_key(row.wanted_path)}".endswith(f"/{link}")
        ]
        if rows:
            return [row for row in rows if row.area == "active"] or rows
    return []


def find(
    engine: Engine, ref: str, *, prefix: bool = True, access: Access | None = None
) -> TraceRow:
    """The trace that `ref` names, among those that the principal may read."""
    access = access or engine.access
    if row := exact(engine, ref, access):
        return row
    rows = trace_rows.starting_with(engine.db, ref, access.readable(_ANYTHING), 6) if ref else []
    if len(rows) == 1 and prefix:
        return rows[0]
    if called := _called(engine, ref, access):
        if len(called) == 1 and prefix:
            return called[0]
        paths = sorted(row.path.removeprefix(names.join("active", "")) for row in called)
        listed = ", ".join(paths[:_MOST_LISTED]) + ", …" * (len(paths) > _MOST_LISTED)
        need = (
            "is the name of several traces"
            if prefix
            else "is a name, and a change needs a path or an id"
        )
        raise NotFoundError(f"{ref!r} {need}. Use one of: {listed}")
    if rows:
        ids = ", ".join(row.id for row in rows[:5]) + ", …" * (len(rows) > 5)
        need = "matches several traces" if prefix else "is not a whole id, which a change needs"
        raise NotFoundError(f"{ref!r} {need}. Use one of: {ids}")
    for path, hold in engine.files.held_files().items():
        if ref and f"/{path}".endswith(f"/{ref}"):
            # A file that was never logged has no known level.
            behind = exact(engine, path)
            if access.may_read(behind) if behind else access.has(Right.MANAGE):
                raise NotFoundError(f"{path} is held: {hold.reason}.")
    raise NotFoundError(
        f"There is no trace {ref!r}. Find its id with `noema search` or `noema list`."
    )


def has_match(engine: Engine, ref: str) -> bool:
    only = engine.access.readable(_ANYTHING)
    return bool(
        exact(engine, ref, engine.access)
        or trace_rows.starting_with(engine.db, ref, only, 1)
        or _called(engine, ref, engine.access)
    )


def readable(engine: Engine, trace_id: str, access: Access | None = None) -> TraceRow | None:
    row = trace_rows.row(engine.db, trace_id)
    return row if row and (access or engine.access).may_read(row) else None


def asked(engine: Engine, folder: str | None, since: str | None, until: str | None) -> Filter:
    """The filter for a folder and two times as a person types them."""
    only = Filter(changed=periods.between(since, until, clock.now_ms()))
    if not folder or not folder.strip("./"):
        return only
    typed, anything = names.as_folder(folder), engine.access.readable(_ANYTHING)
    with engine.reading():
        for under in (typed, typed.removeprefix(names.join("active", ""))):
            if trace_rows.has_any(engine.db, replace(anything, under=under or None)):
                return replace(only, under=under or None)
    engine.warn(f"There is no folder {folder!r} among the notes. Capitals count in its name.")
    return replace(only, under=typed)
