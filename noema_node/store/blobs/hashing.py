"""Turn an attachment into its block list. That can take minutes, so it is done before the lock."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from noema_node.model import limits
from noema_node.model.attachment import BlockList
from noema_node.model.scan_plan import FileStat
from noema_node.store.fs import system
from noema_node.store.fs.disk import Disk, file_stat, trusted

# A file that is open for writing counts as unfinished until it has been quiet for this long.
_QUIET_NS = 10 * 10**9


class StillChangingError(OSError):
    def __init__(self) -> None:
        super().__init__(0, "it is still being written, and is taken in once it stops changing")


class Hashed(NamedTuple):
    """`text` is the block list. `stat` is the one to record, and `seen` the one that was found."""

    text: str
    stat: FileStat
    seen: FileStat
    is_blank: bool


def hash_block(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def read_block(path: str, position: int) -> bytes:
    with open(os.open(path, system.READ), "rb") as file:
        file.seek(position * limits.BLOCK_BYTES)
        return file.read(limits.BLOCK_BYTES)


def hash_file(path: str, advance: Callable[[int], object] = lambda count: None) -> Hashed:
    """Raises StillChangingError, since a file that changes while it is read has no one version."""
    with open(os.open(path, system.READ), "rb") as file:
        info = os.fstat(file.fileno())
        seen, stat = file_stat(info), trusted(info, is_note=False)
        if abs(time.time_ns() - seen.mtime) < _QUIET_NS and system.is_in_use(path):
            raise StillChangingError
        blocks, size, is_blank = [], 0, True
        while data := file.read(limits.BLOCK_BYTES):
            blocks.append(hash_block(data))
            size += len(data)
            is_blank = is_blank and not data[0] and not data.strip(b"\0")
            if file_stat(os.fstat(file.fileno())) != seen:
                raise StillChangingError
            advance(len(data))
    if size != seen.size:
        raise StillChangingError
    return Hashed(BlockList(size, blocks).text, stat, seen, is_blank)


class Hashes:
    """Results that wait to be logged. Any thread may add to them.

    `under_way` has the size of each file that another thread has been given to hash.
    """

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._ready: dict[str, Hashed | OSError] = {}
        self.under_way: dict[str, int] = {}

    def is_ready(self, path: str) -> bool:
        with suppress(OSError, KeyError):
            found = self._ready[path]
            return isinstance(found, OSError) or found.seen == self._disk.stat(path)
        return False

    def prepare(self, path: str, advance: Callable[[int], object] = lambda count: None) -> None:
        """A file that cannot be read is left for `take` to report."""
        try:
            self._ready[path] = hash_file(self._disk.whole(path), advance)
        except OSError as error:
            self._ready[path] = error.with_traceback(None)

    def take(self, path: str) -> Hashed:
        is_ready, found = self.is_ready(path), self._ready.pop(path, None)
        if isinstance(found, OSError):
            raise found
        return found if found and is_ready else hash_file(self._disk.whole(path))
