"""Overwrite with zeros the bytes of the database file that hold no row.

`secure_delete` zeroes a row where it stands, but not the copies that were left when it moved
between pages. SQLite removes those only by `VACUUM`, which shuts out writers until all is
rewritten. So this writes to the file itself, by https://sqlite.org/fileformat2.html, and only to
bytes that mean nothing to SQLite. A crash at any point leaves every row as it was.
"""

import os
import struct
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from noema_node.store.db import database
from noema_node.store.db.database import DamagedError
from noema_node.store.fs import system

# The size of a b-tree page's header, by its first byte. Any other page begins with a page number.
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
# From here on a page number could begin with one of those bytes. That is at 256 GiB.
_MOST_PAGES = 2 << 24
# SQLite locks bytes in the page at this offset, and stores nothing there.
_LOCK_OFFSET = 1 << 30
# Closing any handle on a file drops all of this process's POSIX locks on it, SQLite's included.
_handles: dict[Path, int] = {}


def can_wipe(db: database.Database) -> bool:
    """Pages of other kinds come with `auto_vacuum`, which Noema never turns on."""
    pages, auto_vacuum = (database.pragma(db, name) for name in ("page_count", "auto_vacuum"))
    return pages < _MOST_PAGES and not auto_vacuum


def wipe(root: Path, pages: Collection[int]) -> bool:
    """Wipe some pages, numbered from 1. Unless the WAL is empty, it returns False instead.

    With an empty WAL and SQLite's write lock, the file is current and no checkpoint writes to it.
    """
    # Any connection may have these pages cached, and would write the old bytes back. It drops its
    # cache once another has committed, so this commits, and on a connection of its own.
    with closing(database.connect(root)) as db, database.transaction(db):
        if database.has_commits_in_wal(root):
            return False
        handle = _open(root / database.PATH)
        try:
            _wipe(_File(handle, database.pragma(db, "page_size")), pages)
            system.flush_handle(handle)
        finally:
            if system.WINDOWS:
                os.close(_handles.pop(root / database.PATH))
        database.set_meta(db, "wiped", "")
    return True


def _open(path: Path) -> int:
    if path in _handles and not os.path.samestat(os.fstat(_handles[path]), path.stat()):
        os.close(_handles.pop(path))
    if path not in _handles:
        _handles[path] = os.open(path, os.O_RDWR | getattr(os, "O_BINARY", 0))
    return _handles[path]


class _File:
    def __init__(self, handle: int, page_size: int) -> None:
        self._handle, self.page_size = handle, page_size

    def read(self, number: int) -> bytes:
        os.lseek(self._handle, (number - 1) * self.page_size, os.SEEK_SET)
        if len(page := os.read(self._handle, self.page_size)) != self.page_size:
            raise DamagedError("it ends in the middle of a page")
        return page

    def zero(self, number: int, start: int, end: int) -> None:
        os.lseek(self._handle, (number - 1) * self.page_size + start, os.SEEK_SET)
        while start < end:
            start += os.write(self._handle, bytes(end - start))


def _wipe(file: _File, pages: Collection[int]) -> None:
    first = file.read(1)
    usable, free = file.page_size - first[20], _free_pages(file, first, pages)
    for number in sorted(pages):
        # The first page has only the schema.
        if number in (1, _LOCK_OFFSET // file.page_size + 1):
            continue
        page = file.read(number)
        spans = [(free[number], usable)] if number in free else [*_gaps(page, usable)]
        for start, end in spans:
            if page[start:end] != bytes(end - start):
                file.zero(number, start, end)


def _free_pages(file: _File, first: bytes, among: Collection[int]) -> dict[int, int]:
    """Where the unused part of each free page starts. Some of them list the others."""
    (trunk, left), found = struct.unpack_from(">II", first, 32), dict[int, int]()
    while trunk and left > 0:
        following, count = struct.unpack_from(">II", page := file.read(trunk))
        if 8 + 4 * count > len(page):
            break
        found |= {n: 0 for n in struct.unpack_from(f">{count}I", page, 8) if n in among}
        found[trunk] = 8 + 4 * count
        trunk, left = following, left - count - 1
    if trunk or left:
        raise DamagedError("its list of free pages has the wrong length")
    return found


def _gaps(page: bytes, usable: int) -> Iterator[tuple[int, int]]:
    """The space before a b-tree page's cells, and the free blocks among them."""
    if not (header := _HEADER_BYTES.get(page[0])):
        return
    block, count, content = struct.unpack_from(">HHH", page, 1)
    start, end = header + 2 * count, content or 65536
    if not start <= end <= usable:
        raise DamagedError("a page has a wrong header")
    cells = struct.unpack_from(f">{count}H", page, header)
    if min(cells, default=end) < end:
        raise DamagedError("a page has a row in its free space")
    yield start, end
    while block:
        if not end <= block <= usable - 4:
            raise DamagedError("a page has a free block out of place")
        following, size = struct.unpack_from(">HH", page, block)
        end = block + size
        if size < 4 or end > usable or any(block <= cell < end for cell in cells):
            raise DamagedError("a page has a row in its free space")
        yield block + 4, end
        block = following
