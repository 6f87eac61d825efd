"""Versions of attachments that are not under their own name. Each file is named by its digest.

| File | What it is |
|---|---|
| `traces/.noema-partial/DIGEST.part` | A download, on the notes' disk so that a rename ends it |
| `traces/.noema-partial/DIGEST` | A download that is whole, checked and flushed |
| `traces/.noema-partial/DIGEST.TOKEN.old` | A version that has just left its place |
| `db/kept/DIGEST` | A version that was replaced or deleted. Its mtime says when |

Only a whole download is trusted. A block from any of the others is checked when it is used.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from noema_node.lazy import secrets, shutil
from noema_node.model import limits, names
from noema_node.model.scan_plan import FileStat
from noema_node.store.fs import disk, system

STAGING = names.join("active", ".noema-partial")
KEPT = "db/kept"


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [*entries]
    return []


class Blobs:
    def __init__(self, root: Path) -> None:
        self.staging, self._kept = f"{root}/{STAGING}", f"{root}/{KEPT}"

    def partial(self, digest: str) -> str:
        return f"{self.staging}/{digest}.part"

    def whole(self, digest: str) -> str:
        return f"{self.staging}/{digest}"

    def kept(self, digest: str) -> str:
        return f"{self._kept}/{digest}"

    def _make_staging(self) -> None:
        """Private, since the file that a download replaces may be."""
        with suppress(FileExistsError):
            os.mkdir(self.staging, 0o700)

    def free_bytes(self) -> int:
        return shutil.disk_usage(os.path.dirname(self.staging)).free

    def downloaded_bytes(self) -> int:
        total = 0
        for entry in _entries(self.staging):
            with suppress(OSError):
                total += system.bytes_on_disk(entry.stat()) * entry.name.endswith(".part")
        return total

    def write_block(self, digest: str, position: int, data: bytes | memoryview) -> None:
        self._make_staging()
        with open(os.open(self.partial(digest), system.UPDATE, 0o666), "r+b") as file:
            file.seek(position * limits.BLOCK_BYTES)
            file.write(data)

    def _old_name(self, digest: str) -> str:
        self._make_staging()
        return f"{self.staging}/{digest}.{secrets.token_hex(4)}.old"

    def take_away(self, path: str, digest: str, seen: FileStat) -> str:
        """Move a version out of its place. Raises FileExistsError if it has changed just now."""
        disk.move(path, old := self._old_name(digest))
        is_open = system.is_in_use(old)
        # Between disks the inode changes, and the time may be rounded.
        is_renamed = (found := disk.file_stat(os.lstat(old))).inode == seen.inode
        if is_open or found.size != seen.size or (is_renamed and found.mtime != seen.mtime):
            disk.move(old, path)
            raise FileExistsError(path)
        return old

    def put_over(self, source: str, target: str, digest: str, seen: FileStat) -> None:
        """Replace the version `digest`, in one step where the system can."""
        if disk.file_stat(os.lstat(target))[:3] != seen[:3]:
            raise FileExistsError(target)
        os.rename(source, old := self._old_name(digest))
        try:
            if not system.exchange(old, target):
                self.take_away(target, digest, seen)
                disk.move(old, target)
            elif system.is_in_use(old) or disk.file_stat(os.lstat(old))[:3] != seen[:3]:
                system.exchange(old, target)
                raise FileExistsError(target)
        except OSError:
            os.rename(old, source)
            raise

    def keep_old_versions(self) -> None:
        """One that cannot be moved now, as to a full disk, stays until the next time."""
        for entry in _entries(self.staging):
            if entry.name.endswith(".old"):
                with suppress(OSError):
                    os.makedirs(self._kept, 0o700, exist_ok=True)
                    Path(kept := self.kept(entry.name.partition(".")[0])).unlink(missing_ok=True)
                    disk.move(entry.path, kept)
                    os.utime(kept)
        with suppress(OSError):
            os.rmdir(self.staging)

    def staged_files(self) -> Iterator[tuple[str, Path]]:
        """Each with its digest."""
        return ((e.name.partition(".")[0], Path(e.path)) for e in _entries(self.staging))

    def kept_files(self) -> Iterator[tuple[str, Path]]:
        return ((entry.name, Path(entry.path)) for entry in _entries(self._kept))
