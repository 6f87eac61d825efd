"""Point a cortex at its vault's new place, without taking an older copy for edits and deletes."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.scan_plan import FileStat, TrackedFile
from noema_node.store.config import cortex_md, vault
from noema_node.store.db import database
from noema_node.store.store import Store

# FAT keeps times to two seconds, so a faithful copy may seem that much older.
_SLACK_NS = 2_000_000_000


def follow(root: Path, folder: Path, *, even_if_older: bool = False) -> None:
    """What an older copy lacks is written again, and its older files merge as old versions."""
    if vault.folder_of(root) == folder and not vault.why_absent(root, cortex_md.read(root).vault):
        return
    with closing(Store(root)) as store, store.locked():
        missing, older = _behind(store, folder)
        if (missing or older) and not even_if_older:
            raise NoemaError(
                f"{folder} may be an older copy of the vault that was at {vault.folder_of(root)}: "
                f"files that are missing or older: {len(missing) + len(older):,}. Plug that drive "
                "in, or run `noema adopt` on this folder, which brings it up to date."
            )
        with database.transaction(store.db):
            for tracked in missing:
                store.files.drop(tracked.trace_id)
                store.files.queue_write(tracked.trace_id)
            unread = FileStat(0, 0, 0, 0)
            store.files.put(
                *(replace(old, digest="", stat=unread, parents=(), seen=()) for old in older)
            )
        vault.attach(root, folder, store.settings.vault)


def _behind(store: Store, folder: Path) -> tuple[list[TrackedFile], list[TrackedFile]]:
    """The tracked files that are missing from a folder, and those that are older there."""
    missing, older, same, count = [], [], 0, 0
    for tracked in store.files.everything():
        if tracked.path.startswith(prefix := names.join("active", "")):
            count, info = count + 1, None
            with suppress(FileNotFoundError, NotADirectoryError):
                info = (folder / tracked.path.removeprefix(prefix)).stat()
            if info is None:
                missing.append(tracked)
            elif info.st_mtime_ns < tracked.stat.mtime - _SLACK_NS:
                older.append(tracked)
            else:
                same += (info.st_ino, info.st_size, info.st_mtime_ns) == tracked.stat[:3]
    # Only a rename keeps inodes. Then this is the vault, and what differs is the user's work.
    return ([], []) if 2 * same > count else (missing, older)
