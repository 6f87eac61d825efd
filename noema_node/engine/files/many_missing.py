"""Take in a move or a delete of very many files, in batches."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from posixpath import basename

from noema_node.engine.engine import Engine
from noema_node.engine.files import ingest, rules
from noema_node.model import names
from noema_node.model.scan_plan import TrackedFile
from noema_node.store.index import batches

# So many files can be looked for and held in the time of one batch, since that logs nothing.
_HELD_AT_ONCE = 2000


def are_many(engine: Engine, paths: Collection[str]) -> bool:
    if len(paths) > batches.TRACES or len(paths) < 2:
        return len(paths) > 1
    return len(in_batches(engine, paths)) > 1


def _tracked(engine: Engine, paths: Iterable[str]) -> list[TrackedFile]:
    with engine.reading():
        return [*engine.files.by("path", paths).values()]


def _split(engine: Engine, files: Iterable[TrackedFile]) -> list[list[str]]:
    paths = {file.trace_id: file.path for file in files}
    with engine.reading():
        return [[paths[i] for i in batch] for batch in batches.split(engine.db, [*paths])]


def in_batches(engine: Engine, paths: Iterable[str]) -> list[list[str]]:
    return _split(engine, _tracked(engine, paths))


def likely_moves(
    engine: Engine,
    changed: Mapping[str, int],
    missing: Collection[str],
    also: Sequence[TrackedFile] = (),
) -> dict[str, str]:
    """New paths, by their old ones. It is a guess, which the planner checks by content.

    A rename keeps the inode, and a copy of a folder keeps each name and size. The files in
    `also` are looked for by inode alone.
    """
    gone = _tracked(engine, missing) if changed else []
    by_inode = {file.stat[:3]: file for file in (*gone, *also)}
    by_name: dict[tuple[str, int], TrackedFile | None] = {}
    for file in gone:
        key = basename(file.path), file.stat.size
        by_name[key] = None if key in by_name else file
    moved: dict[str, str] = {}
    for path, size in changed.items():
        with suppress(OSError):
            stat = engine.disk.stat(path)
            old = by_inode.get(stat[:3]) or by_name.get((basename(path), size))
            if old:
                moved.setdefault(old.path, path)
    return moved


def displacements(engine: Engine, changed: Mapping[str, int], missing: Collection[str]) -> set[str]:
    """Where a moved file took another's place, and where that other may have gone.

    Unless these are planned together, the other one counts as deleted.
    """
    edited = _tracked(engine, filter(names.is_utf8, changed))
    moves = likely_moves(engine, changed, missing, also=edited) if edited else {}
    taken = {new for old, new in moves.items() if new != old}
    displaced = [file for file in edited if file.path in taken]
    file_names, inodes = {basename(f.path) for f in displaced}, {f.stat.inode for f in displaced}
    found = set()
    for path in changed if displaced else ():
        with suppress(OSError):
            if basename(path) in file_names or engine.disk.stat(path).inode in inodes:
                found.add(path)
    return found


def deletes_in_batches(
    engine: Engine, missing: Collection[str], past_grace: Collection[str], deletes: str
) -> tuple[list[list[str]], bool]:
    """The paths in batches, and whether all of them together are a mass delete."""
    files, ignore = _tracked(engine, missing), rules.current(engine)
    gone = [f for f in files if not (engine.disk.exists(f.path) or ignore.of_file(f.path, 0))]
    with engine.reading():
        is_mass = not deletes and ingest.is_mass(engine, gone, engine.files.held_files(), missing)
    if deletes or (past_grace and not is_mass):
        return _split(engine, files), is_mass
    paths = [file.path for file in files]
    return [paths[i : i + _HELD_AT_ONCE] for i in range(0, len(paths), _HELD_AT_ONCE)], is_mass
