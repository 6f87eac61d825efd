"""Find where the disk differs from the record, and take that in a chunk at a time."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from noema_node.engine import offloaded
from noema_node.engine.engine import Engine
from noema_node.engine.files import many_missing, rules
from noema_node.engine.files.ingest import ingest_paths
from noema_node.model import attachment, limits, names
from noema_node.store.db import database, streams
from noema_node.store.db.tracked_files import encode_stat

EVERYWHERE = tuple(names.AREAS.values())

_CHUNK_FILES = 1000
_CHUNK_BYTES = 2 * limits.MIB

Locker = Callable[[Engine], AbstractContextManager[object]]


@dataclass
class Differences:
    """Where the disk may differ from the record. It is made without the lock, so it is a hint.

    `skipped` has the paths whose reason for being skipped is new, or empty because it is over.
    `together` has changed paths that must be in one chunk, however large that becomes.
    """

    changed: dict[str, int]
    missing: list[str]
    other: list[str]
    skipped: dict[str, str]
    together: Collection[str] = ()

    def __bool__(self) -> bool:
        return bool(self.changed or self.missing or self.other or self.skipped)

    def chunks(self) -> Iterator[list[str]]:
        """Files to take in together. New names come first, so that a move is seen as one."""
        chunk: list[str] = []
        size = 0
        for path, length in self.changed.items():
            if path in self.together:
                continue
            chunk.append(path)
            size += min(length, limits.TRACE_BYTES) * names.is_note(path)
            if len(chunk) >= max(_CHUNK_FILES, len(self.missing)) or size > _CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
        yield chunk + [path for path in self.changed if path in self.together]


def _is_within(path: str, scopes: Collection[str]) -> bool:
    while path and path not in scopes:
        path = path.rpartition("/")[0]
    return bool(path)


def find_differences(engine: Engine, paths: Collection[str]) -> Differences:
    listing = rules.listing(engine).look(paths)
    if listing.rules.problem:
        return Differences({}, [], [*listing.unknown], {})
    present, edited, missing = listing.present, {}, []
    with engine.reading():
        held, was_skipped = engine.files.held_files(), engine.files.skipped(paths)
        tracked = dict(engine.files.stats(paths))
    listing.look(tracked.keys() - present.keys(), known=tracked)
    for path, stat in tracked.items():
        if found := present.pop(path, None):
            if encode_stat(found) != stat:
                edited[path] = found.size
        elif not (listing.why_left_out(path) and engine.disk.exists(path)):
            missing.append(path)
    # Of two files with one id, the one that is named after it is the original.
    new = sorted(
        present, key=lambda p: (not names.is_note(p), not names.is_dated_id(names.stem(p)), p)
    )
    scopes = set(paths)
    other = [path for path in held if _is_within(path, scopes)]
    other += [*listing.unknown, *listing.temporary_files]
    skipped = dict.fromkeys(was_skipped, "") | {
        names.printable(path): why
        for path, (kind, why) in listing.left_out.items()
        if kind == "skipped"
    }
    skipped = {path: why for path, why in skipped.items() if why != was_skipped.get(path)}
    return Differences({p: present[p].size for p in new} | edited, missing, other, skipped)


class _Hashing:
    """Hashes a scan's attachments before the lock is taken, and tells how far it is."""

    def __init__(self, engine: Engine, changed: dict[str, int]) -> None:
        self._engine, self._done = engine, 0
        self._total = sum(size for path, size in changed.items() if not names.is_note(path))

    def prepare(self, paths: list[str]) -> None:
        for path in paths:
            if not (names.is_note(path) or self._engine.hashes.is_ready(path)):
                self._engine.hashes.prepare(path, self._advance)

    def _advance(self, count: int) -> None:
        self._done += count
        what = f"Reading attachments, {attachment.progress_text(self._done, self._total)}"
        self._engine.progress(what, self._done, self._total)


def ingest_differences(
    engine: Engine, found: Differences, past_grace: Collection[str], deletes: str, lock: Locker
) -> set[str]:
    """Take in a survey, holding the lock for one chunk at a time."""
    many_are_missing = many_missing.are_many(engine, found.missing)
    if many_are_missing or len([*found.chunks()]) > 1:
        together = many_missing.displacements(engine, found.changed, found.missing)
        found = replace(found, together=together)
    if many_are_missing:
        return _ingest_many_missing(engine, found, past_grace, deletes, lock)
    return _ingest_chunks(engine, found, past_grace, deletes, lock)


def _ingest_many_missing(
    engine: Engine, found: Differences, past_grace: Collection[str], deletes: str, lock: Locker
) -> set[str]:
    """Moves come first, then other changes, and what is still missing then was deleted."""
    changed, missing, in_grace = {**found.changed}, {*found.missing}, set[str]()
    other = [path for path in found.other if path not in missing]

    def take_in(some: Differences, emptied: Collection[str]) -> None:
        """A missing file that is not left waiting has moved, even if its move was refused."""
        in_grace.update(waiting := _ingest_chunks(engine, some, emptied, "", lock))
        with engine.reading():
            held = engine.files.held_files()
        missing.difference_update({*some.missing}.difference(waiting, held))

    moves = many_missing.likely_moves(engine, changed, missing)
    moves = {old: new for old, new in moves.items() if new not in found.together}
    with engine.reading():
        edited = engine.files.by("path", filter(names.is_utf8, changed))
    for batch in many_missing.in_batches(engine, moves):
        some = {moves[old]: changed.pop(moves[old]) for old in batch}
        take_in(Differences(some, batch, [], {}), some.keys() & past_grace)
    with engine.reading():
        missing.intersection_update(engine.files.by("path", missing))
    # A new file may be any of them, renamed and edited.
    renamed = sorted(missing) if found.together or changed.keys() - edited.keys() else []
    take_in(replace(found, changed=changed, missing=renamed, other=other), {*past_grace} - missing)
    in_grace -= missing
    batches, is_mass = many_missing.deletes_in_batches(engine, missing, past_grace, deletes)
    for done, batch in enumerate(batches):
        engine.progress("Logging deletes", done, len(batches))
        with lock(engine):
            in_grace |= ingest_paths(engine, batch, past_grace, deletes, of_mass=is_mass)
    return in_grace


def _ingest_chunks(
    engine: Engine, found: Differences, past_grace: Collection[str], deletes: str, lock: Locker
) -> set[str]:
    in_grace: set[str] = set()
    done = 0
    with engine.reading():
        adopting = not streams.end(engine.db)
    hashing = _Hashing(engine, found.changed)
    for chunk in found.chunks():
        done += len(chunk)
        last = done == len(found.changed)
        hashing.prepare(chunk)
        offloaded.fetch_for_saves(engine, chunk)
        with lock(engine):
            # A missing file may turn up in a later chunk, so only the last decides on deletes.
            if last:
                in_grace |= ingest_paths(
                    engine, chunk + found.missing + found.other, past_grace, deletes
                )
                if found.skipped:
                    with database.transaction(engine.db):
                        engine.files.set_skipped(found.skipped)
                if adopting:
                    database.set_meta(engine.db, "adopted", str(streams.end(engine.db)))
                break
            emptied = set(chunk).intersection(past_grace)
            in_grace |= ingest_paths(engine, chunk + found.missing, emptied).intersection(chunk)
        engine.progress("Reading files", done, len(found.changed))
    return in_grace


def scan(engine: Engine, paths: Collection[str], lock: Locker, deletes: str = "") -> None:
    """Take in some paths, and wait to see whether a missing or emptied file stays so."""
    found = find_differences(engine, paths)
    if found and (in_grace := ingest_differences(engine, found, (), deletes, lock)):
        time.sleep(engine.grace)
        ingest_differences(engine, find_differences(engine, EVERYWHERE), in_grace, deletes, lock)
