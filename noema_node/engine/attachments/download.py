"""One version of an attachment on its way in. Its partial file is all that a restart needs."""

import errno
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from noema_node.engine.attachments import local_blocks
from noema_node.engine.engine import Engine
from noema_node.model import attachment, limits
from noema_node.model.attachment import BlockList
from noema_node.store.blobs import hashing
from noema_node.store.fs import system

# Left free for notes and the log, which must go on when an attachment does not fit.
_RESERVE = 32 * limits.MIB
# Without this, the flush of a saved note could wait for gigabytes of a download.
_FLUSH_EVERY = 16 * limits.MIB


class Download:
    """`missing` has the positions of each block that is lacking. `on_work` may raise to stop it."""

    def __init__(
        self, engine: Engine, digest: str, blocks: BlockList, on_work: Callable[[int], object]
    ) -> None:
        self._engine, self.digest, self.blocks, self._on_work = engine, digest, blocks, on_work
        self.file, self._unflushed = engine.blobs.partial(digest), 0
        self.missing: dict[str, list[int]] = {}
        self.compare_with_file()

    def compare_with_file(self) -> None:
        """Trust no record of progress: a power cut or another process may have changed the file."""
        missing, present = defaultdict(list), os.path.exists(self.file)
        for position, hash in enumerate(self.blocks.blocks):
            data = b""
            if present:
                with suppress(FileNotFoundError):
                    data = hashing.read_block(self.file, position)
                self._on_work(len(data))
            if not data or hashing.hash_block(data) != hash:
                missing[hash].append(position)
        self.missing = dict(missing)

    def require_room(self) -> None:
        need = sum(self.blocks.length(p) for positions in self.missing.values() for p in positions)
        if need and need + min(need, _RESERVE) > (free := self._engine.blobs.free_bytes()):
            sizes = map(attachment.readable_size, (need, free))
            raise OSError(errno.ENOSPC, "it needs {}, and the disk has {} free".format(*sizes))

    def copy_local_blocks(self) -> None:
        if not self.blocks.size:
            self._engine.blobs.write_block(self.digest, 0, b"")
        for hash, data in local_blocks.find(self._engine, [*self.missing]):
            self.write(hash, data)

    def write(self, hash: str, data: bytes) -> None:
        """`data` has been checked against `hash`."""
        for position in self.missing.get(hash, ()):
            if len(data) != self.blocks.length(position):
                raise OSError(errno.EINVAL, "its blocks do not add up to its size")
            self._engine.blobs.write_block(self.digest, position, data)
            self._unflushed += len(data)
            self._on_work(len(data))
            if self._unflushed >= _FLUSH_EVERY:
                system.flush([self.file], [])
                self._unflushed = 0
        self.missing.pop(hash, None)
