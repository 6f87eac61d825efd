"""Find where the disk differs from the record, and take that in a chunk at a time."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from noema_node.engine.engine import Core
from noema_node.engine.files.ingest import take
from noema_node.model import limits, names
from noema_node.store.db import database, streams
from noema_node.store.db.tracked_files import spell

EVERYWHERE = tuple(names.AREAS.values())

_CHUNK_FILES = 1000
_CHUNK_BYTES = 16 * limits.MIB

Locker = Callable[[Core], AbstractContextManager[object]]


@dataclass
class Survey:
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


def survey(core: Core, paths: Collection[str]) -> Survey:
    listing = core.disk.look(paths)
    present, edited, missing = listing.present, {}, []
    with core.reading():
        holds = core.records.holds()
        for path, stamp in core.records.stamps(paths):
            if (found := present.pop(path, None)) is None:
                missing.append(path)
            elif spell(found) != stamp:
                edited[path] = found.size
    # Of two files with one id, the one that is named after it is the original.
    new = sorted(present, key=lambda path: (not names.is_dated_id(names.stem(path)), path))
    scopes = set(paths)
    other = [path for path in holds if _is_within(path, scopes)]
    other += [*listing.unknown, *listing.leftovers]
    return Survey({path: present[path].size for path in new} | edited, missing, other)


def take_all(
    core: Core, found: Survey, ripe: Collection[str], deletes: str, hold: Locker
) -> set[str]:
    """Take in a survey, holding the lock for one chunk at a time."""
    doubtful: set[str] = set()
    done = 0
    with core.reading():
        adopting = not streams.end(core.db)
    for chunk in found.chunks():
        done += len(chunk)
        last = done == len(found.changed)
        with hold(core):
            # A missing file may turn up in a later chunk, so only the last decides on deletes.
            if last:
                doubtful |= take(core, chunk + found.missing + found.other, ripe, deletes)
                if adopting:
                    database.set_meta(core.db, "adopted", str(streams.end(core.db)))
                break
            emptied = set(chunk).intersection(ripe)
            doubtful |= take(core, chunk + found.missing, emptied).intersection(chunk)
        # Others poll for the lock, and would never find it free.
        time.sleep(0.005)
        core.progress("Reading files", done, len(found.changed))
    return doubtful


def scan(core: Core, paths: Collection[str], hold: Locker, deletes: str = "") -> None:
    """Take in some paths, and wait to see whether a missing or emptied file stays so."""
    found = survey(core, paths)
    if found and (doubtful := take_all(core, found, (), deletes, hold)):
        time.sleep(core.grace)
        take_all(core, survey(core, EVERYWHERE), doubtful, deletes, hold)
