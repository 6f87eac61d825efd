"""The trace files. Paths are from the cortex root, with forward slashes."""

import errno
import os
import re
import secrets
import time
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_IMODE, S_ISDIR, S_ISREG

from noema_node.model import ignore_rules, limits, names
from noema_node.model.scan_plan import FileStat
from noema_node.store.fs import system

TEMPORARY = ".noema-"
_LINK = "it is a symbolic link, which Noema does not follow"
# The coarsest clock of a file system in use (FAT). A second save within one tick of the first
# can leave size and times as they were, so a stat this young proves nothing of the content.
_TICK_NS = 2_000_000_000


@dataclass
class Listing:
    """What a look found. A path that is in neither table, nor under an unknown one, is absent."""

    present: dict[str, FileStat] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    temporary_files: list[str] = field(default_factory=list)

    def why_unknown(self, path: str) -> str:
        while self.unknown and path:
            if path in self.unknown:
                return self.unknown[path]
            path = path.rpartition("/")[0]
        return ""


def is_temporary(path: str) -> bool:
    return path[-15:-8] == TEMPORARY and bool(re.fullmatch(r"/?.{7}[0-9a-f]{8}", path[-16:]))


def _file_stat(info: os.stat_result) -> FileStat:
    return FileStat(info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


def _trusted(info: os.stat_result) -> FileStat:
    """A stat to record. A young one gets no ctime, so the next scan reads the file again."""
    young = abs(time.time_ns() - max(info.st_ctime_ns, info.st_mtime_ns)) < _TICK_NS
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


def _create(path: str, data: bytes, mode: int, exact_mode: int | None) -> FileStat:
    handle = os.open(path, system.CREATE, mode if exact_mode is None else exact_mode)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(handle, rest) :]
        if exact_mode is not None:
            os.chmod(path, exact_mode)
        return _trusted(os.fstat(handle))
    except OSError:
        with suppress(OSError):
            os.unlink(path)
        raise
    finally:
        os.close(handle)


class Disk:
    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"

    def look(self, paths: Iterable[str], listing: Listing | None = None) -> Listing:
        """List the trace files at or under some paths."""
        listing = listing or Listing()
        folders: dict[str, Collection[str] | None] = {}
        for path in paths:
            try:
                if path in names.AREAS.values():
                    self._walk(path, listing)
                elif is_temporary(path):
                    listing.temporary_files.append(path)
                elif self._crosses_link(path.rpartition("/")[0], folders):
                    listing.unknown[path] = _LINK
                elif self._has_exact_name(path, folders, listing):
                    self._note(path, os.lstat(self._root + path), listing)
            except (FileNotFoundError, NotADirectoryError):
                folder, _, name = path.rpartition("/")
                self._note_stub(folder, f".{name}.icloud", listing)
            except OSError as error:
                listing.unknown[path] = unreadable(error)
        return listing

    def _crosses_link(self, folder: str, checked: dict[str, Collection[str] | None]) -> bool:
        if folder in checked or folder in names.AREAS.values():
            return False
        if self._crosses_link(folder.rpartition("/")[0], checked):
            return True
        if system.is_link(os.lstat(self._root + folder)):
            return True
        checked[folder] = None
        return False

    def _has_exact_name(
        self, path: str, listed: dict[str, Collection[str] | None], listing: Listing
    ) -> bool:
        if system.EXACT_NAMES:
            return True
        folder, _, name = path.rpartition("/")
        try:
            entries = listed[folder] = listed.get(folder) or set(os.listdir(self._root + folder))
        except (FileNotFoundError, NotADirectoryError):
            raise
        except OSError as error:
            listing.unknown[folder] = unreadable(error)
            return False
        if name not in entries:
            raise FileNotFoundError(path)
        return True

    def _note(self, path: str, info: os.stat_result, listing: Listing) -> None:
        if system.is_link(info):
            listing.unknown[path] = _LINK
        elif S_ISDIR(info.st_mode):
            self._walk(path, listing)
        elif S_ISREG(info.st_mode) and not ignore_rules.is_ignored(path):
            listing.present[path] = _file_stat(info)

    def _note_stub(self, folder: str, name: str, listing: Listing) -> None:
        real = name[1 : -len(".icloud")]
        if names.is_markdown(real) and os.path.lexists(f"{self._root}{folder}/{name}"):
            listing.unknown[f"{folder}/{real}"] = "it is only in iCloud; download it"

    def _walk(self, folder: str, listing: Listing) -> None:
        for name in os.listdir(self._root + folder):
            path = f"{folder}/{name}"
            try:
                if not ignore_rules.is_hidden(name):
                    self._note(path, os.lstat(self._root + path), listing)
                elif is_temporary(path):
                    listing.temporary_files.append(path)
                elif name.endswith(".icloud"):
                    self._note_stub(folder, name, listing)
            except FileNotFoundError:
                continue
            except OSError as error:
                listing.unknown[path] = unreadable(error)

    def read(self, path: str, limit: int) -> tuple[bytes, FileStat]:
        """Read a file, or `limit` bytes and one more of a larger one."""
        with open(os.open(self._root + path, system.READ), "rb") as file:
            info = os.fstat(file.fileno())
            if info.st_size > limit:
                return file.read(limit + 1), _trusted(info)
            return file.read(), _trusted(info)

    def has(self, path: str, digest: str) -> bool:
        try:
            return names.sha256(self.read(path, limits.TRACE_BYTES)[0]) == digest
        except OSError:
            return False

    def stat(self, path: str) -> FileStat:
        return _file_stat(os.lstat(self._root + path))

    def is_in_use(self, path: str) -> bool:
        return system.is_in_use(self._root + path)

    def is_empty(self, folder: str) -> bool:
        try:
            with os.scandir(self._root + folder) as entries:
                return all(ignore_rules.is_hidden(entry.name) for entry in entries)
        except OSError:
            return True

    def exists(self, path: str) -> bool:
        return os.path.lexists(self._root + path)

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

    def put(self, path: str, data: bytes, over: FileStat | None) -> tuple[FileStat, str | None]:
        """Write a file where none is, or `over` the one that was seen there.

        Raises FileExistsError if something else is there by now. Returns the new stat, and where
        the old file went if it could be kept.
        """
        if not system.can_name(path):
            raise OSError(errno.EINVAL, "this system does not allow that name")
        target, replaced = self._root + path, self._beside(path)
        temporary = self._root + replaced
        mode = S_IMODE(os.lstat(target).st_mode) if over else None
        try:
            stat = _create(temporary, data, 0o666, mode)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            stat = _create(temporary, data, 0o666, mode)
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
        self.move(path, kept := names.suffixed(path, str(time.time_ns()))[:-3] + ".held")
        return kept

    def move(self, path: str, target: str) -> None:
        os.makedirs(os.path.dirname(self._root + target), exist_ok=True)
        system.rename_new(self._root + path, self._root + target)

    def discard(self, path: str) -> None:
        """Remove a file, and the folders that this leaves empty."""
        with suppress(OSError):
            os.unlink(self._root + path)
            while (path := path.rpartition("/")[0]) not in names.AREAS.values():
                os.rmdir(self._root + path)

    def flush(self, written: Collection[str], removed: Collection[str]) -> None:
        folders = set()
        for path in (*written, *removed):
            while (path := path.rpartition("/")[0]) and path not in folders:
                folders.add(path)
        system.flush([self._root + p for p in written], [self._root + f for f in folders])
