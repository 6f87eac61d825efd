"""The trace files. Paths are from the cortex root, with forward slashes."""

import errno
import os
import re
import time
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from stat import S_IMODE

from noema_node.lazy import secrets, shutil
from noema_node.model import ignore_rules, limits, names
from noema_node.model.scan_plan import FileStat
from noema_node.store.fs import system

TEMPORARY = ".noema-"
# The coarsest clock of a file system in use (FAT). A second save within one tick of the first
# can leave size and times as they were, so a stat this young proves nothing of the content.
_TICK_NS = 2_000_000_000


def is_temporary(path: str) -> bool:
    return path[-15:-8] == TEMPORARY and bool(re.fullmatch(r"/?.{7}[0-9a-f]{8}", path[-16:]))


def file_stat(info: os.stat_result) -> FileStat:
    return FileStat(info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


def trusted(info: os.stat_result, *, is_note: bool = True) -> FileStat:
    """A stat to record. A young one gets no ctime, so the next scan reads the file again.

    An attachment may be too large to read twice. With an old mtime, a second save would show.
    """
    changed = max(info.st_ctime_ns, info.st_mtime_ns) if is_note else info.st_mtime_ns
    young = abs(time.time_ns() - changed) < _TICK_NS
    return FileStat(info.st_ino, info.st_size, info.st_mtime_ns, 0 if young else info.st_ctime_ns)


def unreadable(error: OSError) -> str:
    return f"it cannot be read ({error.strerror}); check its permissions and its disk"


def write_whole(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace a small file durably: a reader sees the old bytes or the new, never a part."""
    path = path.resolve()
    temporary = str(path.with_name(TEMPORARY + secrets.token_hex(4)))
    keep = S_IMODE(path.stat().st_mode) & mode if path.exists() else None
    _create(temporary, data, mode, keep)
    system.flush([temporary], [])
    os.replace(temporary, path)
    system.flush([], [str(path.parent)])


def set_mtime(path: str, ms: int) -> None:
    """A file system that cannot hold this time still gets the file."""
    with suppress(OSError, OverflowError):
        os.utime(path, ns=(time.time_ns(), ms * 1_000_000))


def move(source: str, target: str) -> None:
    """Rename, or raise FileExistsError. Between disks it copies, under a temporary name."""
    os.makedirs(folder := os.path.dirname(target), exist_ok=True)
    try:
        system.rename_new(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        temporary = os.path.join(folder, TEMPORARY + secrets.token_hex(4))
        try:
            shutil.copy2(source, temporary)
            system.flush([temporary], [])
            system.rename_new(temporary, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
        system.flush([], [folder])
        os.unlink(source)


def require_nameable(path: str) -> None:
    if not system.can_name(path):
        raise OSError(errno.EINVAL, "this system does not allow that name")


def _create(
    path: str, data: bytes, mode: int, exact_mode: int | None, mtime: int | None = None
) -> FileStat:
    handle = os.open(path, system.CREATE, mode if exact_mode is None else exact_mode)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(handle, rest) :]
        if exact_mode is not None:
            os.chmod(path, exact_mode)
        if mtime is not None:
            set_mtime(path, mtime)
        return trusted(os.fstat(handle))
    except OSError:
        with suppress(OSError):
            os.unlink(path)
        raise
    finally:
        os.close(handle)


class Disk:
    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"

    def whole(self, path: str) -> str:
        """The path to give the system."""
        return self._root + path

    def read(self, path: str, limit: int) -> tuple[bytes, FileStat]:
        """Read a file, or `limit` bytes and one more of a larger one."""
        with open(os.open(self._root + path, system.READ), "rb") as file:
            info = os.fstat(file.fileno())
            if info.st_size > limit:
                return file.read(limit + 1), trusted(info)
            return file.read(), trusted(info)

    def has(self, path: str, digest: str) -> bool:
        try:
            return names.sha256(self.read(path, limits.TRACE_BYTES)[0]) == digest
        except OSError:
            return False

    def stat(self, path: str) -> FileStat:
        return file_stat(os.lstat(self._root + path))

    def mode(self, path: str) -> int:
        return S_IMODE(os.lstat(self._root + path).st_mode)

    def is_in_use(self, path: str) -> bool:
        return system.is_in_use(self._root + path)

    def is_empty(self, folder: str) -> bool:
        try:
            with os.scandir(self._root + folder) as entries:
                return all(names.is_hidden(entry.name) for entry in entries)
        except OSError:
            return True

    def exists(self, path: str) -> bool:
        return os.path.lexists(self._root + path)

    def is_file(self, path: str) -> bool:
        return os.path.isfile(self._root + path)

    def as_named_on_disk(self, path: str) -> str:
        """A path through the folders that exist, which macOS may have named in NFD."""
        folder, _, name = path.rpartition("/")
        if folder.isascii():
            return path
        folder = self.as_named_on_disk(folder)
        above, _, last = folder.rpartition("/")
        other = f"{above}/{unicodedata.normalize('NFD', last)}"
        return f"{other if not self.exists(folder) and self.exists(other) else folder}/{name}"

    def _beside(self, path: str) -> str:
        return f"{path.rpartition('/')[0]}/{TEMPORARY}{secrets.token_hex(4)}"

    def put(
        self,
        path: str,
        data: bytes,
        over: FileStat | None,
        mode: int | None = None,
        mtime: int | None = None,
    ) -> tuple[FileStat, str | None]:
        """Write a file where none is, or `over` the one that was seen there.

        Raises FileExistsError if something else is there by now. Returns the new stat, and where
        the old file went if it could be kept.
        """
        require_nameable(path)
        target, replaced = self._root + path, self._beside(path)
        temporary = self._root + replaced
        try:
            stat = _create(temporary, data, 0o666, mode, mtime)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            stat = _create(temporary, data, 0o666, mode, mtime)
        try:
            if over is None:
                system.rename_new(temporary, target)
            elif self.stat(path)[:3] != over[:3]:
                raise FileExistsError(target)
            elif system.rename_over(temporary, target):
                return stat, replaced
        except OSError:
            os.unlink(temporary)
            raise
        return stat, None

    def displace(self, path: str) -> str:
        """Take a file out of sight, to be looked at once more before it is discarded."""
        replaced = self._beside(path)
        os.rename(self._root + path, self._root + replaced)
        return replaced

    def set_aside(self, path: str) -> str:
        """Give a file a name that does not sync."""
        name = names.suffixed(path, str(time.time_ns())).removesuffix(".md")
        self.move(path, kept := name + ignore_rules.SET_ASIDE)
        return kept

    def move(self, path: str, target: str) -> None:
        move(self._root + path, self._root + target)

    def discard(self, path: str) -> None:
        """Remove a file, and the folders that this leaves empty."""
        with suppress(OSError):
            os.unlink(self._root + path)
            self.remove_empty_folders(path.rpartition("/")[0])

    def remove_empty_folders(self, folder: str) -> None:
        """A folder if it is empty, and so on upward."""
        with suppress(OSError):
            while folder not in names.AREAS.values():
                os.rmdir(self._root + folder)
                folder = folder.rpartition("/")[0]

    def flush(self, written: Collection[str], removed: Collection[str]) -> None:
        folders = set()
        for path in (*written, *removed):
            while (path := path.rpartition("/")[0]) and path not in folders:
                folders.add(path)
        system.flush([self._root + p for p in written], [self._root + f for f in folders])
