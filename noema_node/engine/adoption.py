"""Make a folder of notes a cortex where it is, and refuse folders that cannot be meant."""

import filecmp
import os
import re
import shutil
import tempfile
from itertools import count
from pathlib import Path

from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.store import create, moved_vault
from noema_node.store.blobs import hashing
from noema_node.store.blobs.blobs import Blobs
from noema_node.store.config import cortex_md, registry, vault
from noema_node.store.fs import disk, system

_KEY_FOLDERS = (".ssh", ".gnupg", ".aws")
# A vault may lie within these, as one in iCloud does.
_SETTINGS_FOLDERS = (".config", ".local", "Library", "AppData")


def cortex_of(folder: Path) -> Path | None:
    """The cortex that has adopted a folder, also if that has since moved or lost its marker."""
    linked = (
        r for r in registry.roots() if vault.folder_of(r) == folder and cortex_md.read(r).vault
    )
    return registry.owner_of(folder) or next(linked, None)


def _why_not(folder: Path, root: Path) -> str:
    home = Path.home().resolve()
    if home.is_relative_to(folder):
        what = "your home folder" if folder == home else "a folder that holds your home folder"
        return (
            f"it is {what}, so every file and key in it would sync. Adopt the folder of your notes"
        )
    has_keys = any(folder.is_relative_to(home / name) for name in _KEY_FOLDERS)
    if has_keys or folder in (*system.system_folders(), *(home / n for n in _SETTINGS_FOLDERS)):
        return "it belongs to the system or holds keys and settings. Adopt the folder of your notes"
    if folder.exists() and not folder.is_dir():
        return "it is a file. Give the folder that holds your notes"
    if root.is_relative_to(folder):
        return (
            f"the cortex's keys and database would be inside it, in {root}. Adopt a folder below it"
        )
    for above in (folder, *folder.parents):
        if registry.is_cortex(above) and (above / "db").is_dir():
            return f"it is part of the cortex in {above}. Run `noema up` on that"
    for other in registry.roots():
        notes = vault.folder_of(other)
        if other != root and (folder.is_relative_to(notes) or notes.is_relative_to(folder)):
            return f"it overlaps {notes}, which the cortex in {other} syncs. Use that cortex"
    return ""


def require_adoptable(folder: Path, root: Path) -> None:
    if why := _why_not(folder, root):
        raise NoemaError(f"{folder} cannot be adopted: {why}.")
    tempfile.TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()


def _free_name(folder: Path) -> str:
    base = re.sub(r"[^\w-]+", "-", folder.name).strip("-")[:60] or create.machine_name()
    candidates = (base if n == 1 else f"{base}-{n}" for n in count(1))
    return next(
        name for name in candidates if not registry.is_cortex(registry.default_folder(name))
    )


def adopt(folder: Path, name: str | None) -> Path:
    """Returns the cortex's root. For a folder that has one already, it only finds that again."""
    if not folder.exists():
        raise NoemaError(f"There is no folder {folder}. Check the path, or make the folder first.")
    if root := cortex_of(folder):
        moved_vault.follow(root, folder, even_if_older=True)
        return root
    name = create.check_name(name or _free_name(folder))
    root = registry.default_folder(name).resolve()
    require_adoptable(folder, root)
    if registry.is_cortex(root):
        raise NoemaError(f"There is a cortex named {name} already. Give another --name.")
    create.create(root, name, adopt=folder)
    registry.remember(name, root)
    return root


def require_restorable(folder: Path, root: Path) -> None:
    require_adoptable(folder, root)
    if folder.exists() and any(folder.iterdir()) and not vault.marker_in(folder):
        raise NoemaError(
            f"{folder} is neither empty nor a vault that Noema has synced. Give another."
        )


def move_notes(root: Path, folder: Path) -> None:
    """Make a folder the vault of a restored cortex. Files that it has already stay as they are."""
    notes = root / names.AREAS["active"]
    for above, _, files in os.walk(notes):
        for source in (Path(above, name) for name in files):
            if not os.path.lexists(target := folder / source.relative_to(notes)):
                disk.move(str(source), str(target))
            elif not names.is_note(source.relative_to(notes).as_posix()):
                _keep_if_other(root, source, target)
    shutil.rmtree(notes)
    with cortex_md.editing(root) as settings:
        settings["vault"] = vault.new_marker()
    moved_vault.follow(root, folder, even_if_older=True)


def _keep_if_other(root: Path, source: Path, target: Path) -> None:
    """The log has no attachment's bytes, so the backup's version may be the last one there is."""
    if not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
        kept = Blobs(root).kept(names.sha256(hashing.hash_file(str(source)).text.encode()))
        Path(kept).parent.mkdir(0o700, exist_ok=True)
        os.replace(source, kept)
        os.utime(kept)
