"""What the two cortexes of a shared folder know of each other.

Each writes its own peers' edits into the files, and takes the other's writes for an editor's.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.store.config import shares
from noema_node.store.db import overwritten
from noema_node.store.index import trace_rows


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


def warnings(engine: Engine) -> Iterator[tuple[str, str]]:
    """What needs attention in each share, by its path in the outer cortex."""
    missing = {*engine.settings.files.shared}
    for folder, inner in each(engine):
        missing.remove(folder)
        with inner.reading():
            held, diverged = inner.files.held_files(), trace_rows.diverged(inner.db)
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
