"""The steps of a write that differ for an attachment, whose bytes are moved and never copied."""

import os
from contextlib import suppress
from stat import S_IMODE

from noema_node.engine.engine import Engine
from noema_node.engine.files.file_write import FileWrite, OnDisk
from noema_node.model import names
from noema_node.model.scan_plan import FileStat
from noema_node.store.fs import disk

_NOT_EXECUTABLE = 0o666


def identify(engine: Engine, path: str, stat: FileStat) -> OnDisk:
    """Which version a file is. It is read only if its stat leaves a doubt."""
    if (tracked := engine.files.at(path)) and tracked.stat == stat:
        return OnDisk(b"", tracked.digest, stat)
    hashed = engine.hashes.take(path)
    return OnDisk(b"", names.sha256(hashed.text.encode()), hashed.stat)


def has_arrived(engine: Engine, write: FileWrite) -> bool:
    return os.path.exists(engine.blobs.whole(write.digest))


def take_away(engine: Engine, write: FileWrite, *, keep: bool) -> None:
    assert write.tracked and write.seen
    path, seen = engine.disk.whole(write.tracked.path), write.seen
    write.moved_to = engine.blobs.take_away(path, seen.digest, seen.stat)
    if not keep:
        os.unlink(write.moved_to)


def put(engine: Engine, write: FileWrite) -> FileStat:
    target = engine.disk.whole(write.target)
    source = write.moved_to if write.is_move else engine.blobs.whole(write.digest)
    if not write.is_move:
        disk.set_mtime(source, write.mtime())
        # Some file systems have no modes, and most versions have no kept copy.
        with suppress(OSError):
            mode = write.mode or S_IMODE(os.stat(engine.blobs.kept(write.digest)).st_mode)
            os.chmod(source, mode & _NOT_EXECUTABLE)
    if write.over and write.seen:
        engine.blobs.put_over(source, target, write.seen.digest, write.over)
    else:
        disk.move(source, target)
    return disk.trusted(os.lstat(target), is_note=False)
