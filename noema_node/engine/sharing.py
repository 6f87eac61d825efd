"""Begin and end the share of a folder. The folder becomes a second cortex, where it is."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path

from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe, rules
from noema_node.model import names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.store import create
from noema_node.store.config import cortex_md, registry, shares, vault
from noema_node.store.db import members
from noema_node.store.fs import process_lock, system
from noema_node.store.index import trace_rows

_STOP_SECONDS = 5


def relative(engine: Engine, given: str) -> str:
    """A folder's path among the notes, from that or from its whole path."""
    notes, path = vault.folder_of(engine.root), Path(given).expanduser()
    if path.is_absolute() and path.resolve().is_relative_to(notes):
        path = path.resolve().relative_to(notes)
    if path.is_absolute() or not names.is_safe(folder := names.nfc(path.as_posix())):
        raise NoemaError(
            f"{given!r} is no folder below {notes}. Give one, or share all with `noema invite`."
        )
    return folder


def _why_not(engine: Engine, folder: str) -> str:
    place = vault.folder_of(engine.root) / folder
    if engine.outer:
        return "this cortex is itself a shared folder"
    if why := engine.why_barred() or rules.current(engine).problem:
        return why
    if not place.is_dir():
        return f"there is no folder {place}"
    if place.resolve().as_posix() != place.as_posix() or place.name not in os.listdir(place.parent):
        return "it is reached through a link, or its name is spelled otherwise on the disk"
    if left_out := rules.current(engine).of_folder(names.join("active", folder), is_new=True):
        return left_out.reason
    for other in engine.settings.files.shared:
        if other != folder and (
            f"{other}/".startswith(f"{folder}/") or folder.startswith(f"{other}/")
        ):
            return f"it overlaps {other}, which is shared already"
    return "it begins with a dot" * names.is_hidden(folder)


def begin(engine: Engine, folder: str) -> Path:
    """Returns the root of the folder's cortex. Each step can be repeated."""
    root = shares.root_of(engine.root, folder)
    with engine.locked():
        if why := _why_not(engine, folder):
            raise NoemaError(f"{folder} cannot be shared: {why}.")
        _set_listed(engine, [*dict.fromkeys([*engine.settings.files.shared, folder])])
        root.mkdir(parents=True, exist_ok=True)
        # Through the outer cortex's own link, so that it follows a vault that is moved.
        system.link_folder(root / names.AREAS["active"], engine.root / names.join("active", folder))
        if not registry.is_cortex(root):
            create.create(root, members.own_name(engine.db, engine.settings))
    return root


def end(engine: Engine, folder: str) -> None:
    """The folder's files stay. Its own history, keys and members are removed."""
    root = shares.root_of(engine.root, folder)
    with engine.locked():
        if folder not in engine.settings.files.shared:
            raise NotFoundError(
                f"{folder} is not shared. `noema share` lists the folders that are."
            )
        if registry.is_cortex(root):
            with closing(engine.beside(root)) as inner:
                if waiting := [r.id for r in trace_rows.diverged(inner.db) if r.area == "active"]:
                    raise NoemaError(
                        f"A guest's edit has diverged. Run `noema resolve {waiting[0]}` first."
                    )
        _set_listed(engine, [other for other in engine.settings.files.shared if other != folder])
    # A running node stops serving the folder at its next look.
    deadline = time.monotonic() + _STOP_SECONDS
    while process_lock.is_locked(root, node_probe.LOCK) and time.monotonic() < deadline:
        time.sleep(0.05)
    (root / cortex_md.FILE).unlink(missing_ok=True)
    # It does not follow the link to the folder. Windows keeps files that a node has open.
    shutil.rmtree(root, ignore_errors=True)


def _set_listed(engine: Engine, folders: list[str]) -> None:
    with cortex_md.editing(engine.root) as settings:
        settings.pop(cortex_md.key_as_written(settings, "shares"), None)
        settings.update({"shares": folders} if folders else {})
    engine.follow_settings()
