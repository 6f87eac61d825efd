"""Find where the disk differs from the record, and take that in a chunk at a time."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from noema_node.engine.engine import Engine
from noema_node.engine.files.ingest import ingest_paths
from noema_node.model import limits, names
from noema_node.store.db import database, streams
from noema_node.store.db.tracked_files import encode_stat

EVERYWHERE = tuple(names.AREAS.values())

_CHUNK_FILES = 1000
_CHUNK_BYTES = 16 * limits.MIB

Locker = Callable[[Engine], AbstractContextManager[object]]


@dataclass
class Differences:
    """Where the disk may differ from the record. It is made without the lock, so it is a hint."""

    changed: dict[str, int]
    missing: list[str]
    other: list[str]

    def __bool__(self) -> bool:
        return bool(self.changed or self.missing or self.other)

    def chunks(self) -> Iterator[list[str]]:
        """Files to take in together. New names come first, so that a move is seen as one."""
        chunk: list[str] = []
        size = 0
        for path, length in self.changed.items():
            chunk.append(path)
            size += min(length, limits.TRACE_BYTES)
            if len(chunk) >= max(_CHUNK_FILES, len(self.missing)) or size > _CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
        yield chunk


def _is_within(path: str, scopes: Collection[str]) -> bool:
    while path and path not in scopes:
        path = path.rpartition("/")[0]
    return bool(path)


def find_differences(engine: Engine, paths: Collection[str]) -> Differences:
    listing = engine.disk.look(paths)
    present, edited, missing = listing.present, {}, []
    with engine.reading():
        held = engine.files.held_files()
        for path, stat in engine.files.stats(paths):
            if (found := present.pop(path, None)) is None:
                missing.append(path)
            elif encode_stat(found) != stat:
                edited[path] = found.size
    # Of two files with one id, the one that is named after it is the original.
    new = sorted(present, key=lambda path: (not names.is_dated_id(names.stem(path)), path))
    scopes = set(paths)
    other = [path for path in held if _is_within(path, scopes)]
    other += [*listing.unknown, *listing.temporary_files]
    return Differences({path: present[path].size for path in new} | edited, missing, other)


def ingest_differences(
    engine: Engine, found: Differences, past_grace: Collection[str], deletes: str, lock: Locker
) -> set[str]:
    """Take in a survey, holding the lock for one chunk at a time."""
    in_grace: set[str] = set()
    done = 0
    with engine.reading():
        adopting = not streams.end(engine.db)
    for chunk in found.chunks():
        done += len(chunk)
        last = done == len(found.changed)
        with lock(engine):
            # A missing file may turn up in a later chunk, so only the last decides on deletes.
            if last:
                in_grace |= ingest_paths(
                    engine, chunk + found.missing + found.other, past_grace, deletes
                )
                if adopting:
                    database.set_meta(engine.db, "adopted", str(streams.end(engine.db)))
                break
            emptied = set(chunk).intersection(past_grace)
            in_grace |= ingest_paths(engine, chunk + found.missing, emptied).intersection(chunk)
        # Others poll for the lock, and would never find it free.
        time.sleep(0.005)
        engine.progress("Reading files", done, len(found.changed))
    return in_grace


def scan(engine: Engine, paths: Collection[str], lock: Locker, deletes: str = "") -> None:
    """Take in some paths, and wait to see whether a missing or emptied file stays so."""
    found = find_differences(engine, paths)
    if found and (in_grace := ingest_differences(engine, found, (), deletes, lock)):
        time.sleep(engine.grace)
        ingest_differences(engine, find_differences(engine, EVERYWHERE), in_grace, deletes, lock)
