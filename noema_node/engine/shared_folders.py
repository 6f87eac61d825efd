"""What the two cortexes of a shared folder know of each other.

Each writes its own peers' edits into the files, and takes the other's writes for an editor's.
"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge.state import State
from noema_node.model.text.trace import Doc
from noema_node.store.config import shares
from noema_node.store.db import database, overwritten
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import entries, trace_rows

_FORGOTTEN = "forgotten in shares"
_EMPTIED = "all notes have left this shared folder; if it was renamed, rename it back or share that"


def folder_of(inner: Engine, outer: Engine) -> str:
    """Empty once the share has been ended."""
    folders = outer.settings.files.shared
    return next((f for f in folders if shares.root_of(outer.root, f) == inner.root), "")


def each(engine: Engine) -> Iterator[tuple[str, Engine]]:
    for folder, root in shares.existing(engine.root, engine.settings.files.shared).items():
        with closing(engine.beside(root)) as inner:
            yield folder, inner


@contextmanager
def other_side(engine: Engine, path: str) -> Iterator[tuple[Engine, str] | None]:
    """The other cortex that has a file, if there is one, and the file's path there."""
    within, folder = names.split(path)[1], engine.settings.files.shared_folder_of(path) or ""
    if outer := engine.outer:
        yield outer, names.join("active", f"{folder_of(engine, outer)}/{within}")
    elif root := folder and shares.existing(engine.root, (folder,)).get(folder):
        with closing(engine.beside(root)) as inner:
            yield inner, names.join("active", within.removeprefix(folder + "/"))
    else:
        yield None


def was_written_by_other(engine: Engine, path: str, digest: str) -> bool:
    """Such a text is no stale save, since the other cortex had read the file before it wrote."""
    with other_side(engine, path) as found:
        if found is None:
            return False
        other, there = found
        with other.reading():
            tracked = other.files.at(there)
            is_same = tracked and tracked.digest == digest
            return bool(
                tracked and is_same and overwritten.newest_first(other.db, tracked.trace_id)
            )


def place_outside(engine: Engine, log: EventLog, state: State) -> str:
    """A head's path outside the shared folder that a merge would bring its text into, if any."""
    folder_of_path = engine.settings.files.shared_folder_of
    if state.doc and (folder := folder_of_path(names.join(state.doc.area, state.doc.path))):
        for doc in filter(None, map(log.doc, (*state.shown, *state.diverged))):
            if folder_of_path(names.join("active", doc.path)) != folder:
                return doc.path
    return ""


def note_forget(engine: Engine, log: EventLog, trace_id: str) -> None:
    """Before its versions are erased, note each that was in a shared folder, with its place."""
    found = json.loads(database.get_meta(engine.db, _FORGOTTEN) or "{}")
    for version in log.versions(trace_id):
        with suppress(MissingPayloadError):
            doc = log.doc(version.event.hash)
            if doc and engine.settings.files.shared_folder_of(names.join("active", doc.path)):
                found.setdefault(trace_id, []).append(_mark(doc.path, version.digest))
    database.set_meta(engine.db, _FORGOTTEN, json.dumps(found) if found else "")


def _mark(path: str, digest: str) -> str:
    return names.sha256(f"{path} {digest}".encode())


def take_forgotten(engine: Engine) -> Iterator[tuple[Engine, list[str]]]:
    """For each share, its traces that show a version which has been forgotten in this cortex."""
    if not (noted := database.get_meta(engine.db, _FORGOTTEN)):
        return
    with engine.reading() as log:
        marks = {m for i, found in json.loads(noted).items() if log.is_forgotten(i) for m in found}
    for folder, inner in each(engine) if marks else ():
        with inner.reading():
            rows = [*trace_rows.by_path(inner.db)]
        same = (row for row in rows if _mark(f"{folder}/{row.wanted_path}", row.digest) in marks)
        yield inner, [row.id for row in same if names.is_id(row.id)]
    database.set_meta(engine.db, _FORGOTTEN, "")


def warnings(engine: Engine) -> Iterator[tuple[str, str]]:
    """What needs attention in each share, by its path in the outer cortex."""
    missing = {*engine.settings.files.shared}
    for folder, inner in each(engine):
        missing.remove(folder)
        with inner.reading():
            held, diverged = inner.files.held_files(), trace_rows.diverged(inner.db)
            areas = trace_rows.count_by_area(inner.db)
        if areas.get("trash") and not areas.get("active"):
            yield names.join("active", folder), _EMPTIED
        for path, hold in held.items():
            within = path.removeprefix(names.AREAS["active"])
            yield (
                names.join("active", folder + within),
                f"it does not reach the guests: {hold.reason}",
            )
        for row in (row for row in diverged if row.area == "active"):
            yield (
                names.join("active", f"{folder}/{names.DIVERGENCE}{row.id}.md"),
                f"a guest's edit clashes; read this file, then `noema resolve {row.id}`",
            )
    for folder in sorted(missing):
        yield names.join("active", folder), "its share is gone; share it again, or end the share"


def guest_who_wrote(engine: Engine, doc: Doc, path: str) -> str:
    """The guest whose change the share has put into a file, or taken out of it, if there is one.

    A guest is never told in turn who in the team made a change.
    """
    if not engine.settings.files.shared_folder_of(names.join("active", doc.path)):
        return ""
    with other_side(engine, names.join("active", names.split(path)[1])) as found:
        if found is None or engine.outer:
            return ""
        inner, there = found
        with inner.reading() as log:
            key = entries.wanted_path_key(names.join(doc.area, names.split(there)[1]))
            digest = names.sha256(doc.text.encode())
            rows = [row for row in trace_rows.wanting(inner.db, key) if row.digest == digest]
            heads = [log.version(hash) for row in rows[:1] for hash in row.shown.split()]
            guests = (v.event for v in heads if v.event.cortex_id != inner.settings.id)
            return next((event.origin for event in guests), "")
