"""An adopted folder. The cortex's `traces` is a link to it, and a marker in it names the cortex.

The marker holds a random word that `cortex.md` repeats. It is no secret and no path, so a folder
from someone else cannot lead to a cortex that this user does not have.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from noema_node.lazy import secrets
from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.ignore_rules import MARKER
from noema_node.store.fs import system
from noema_node.store.fs.disk import write_whole

_NOTES = names.AREAS["active"]
_ABOUT = "Noema syncs this folder, and knows it by this file. Leave it here."


def marker_in(folder: Path) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        if (folder / MARKER).is_file():
            return str(json.loads((folder / MARKER).read_bytes())["vault"])
    return ""


def folder_of(root: Path) -> Path:
    """Where a cortex's notes really are, or were last seen."""
    return Path(os.path.realpath(root / _NOTES))


def why_absent(root: Path, marker: str) -> str:
    """Why the notes cannot be looked at. An unplugged drive must not pass for an emptied one."""
    if marker and marker_in(root / _NOTES) != marker:
        return (
            f"the vault is not at {folder_of(root)}. If its drive is unplugged, plug it in. If it "
            f"was moved or lost its {MARKER} file, run `noema adopt` on it"
        )
    if not marker and os.path.islink(root / _NOTES) and not (root / _NOTES).exists():
        return f"it links to {folder_of(root)}, which is not there. Is that drive plugged in?"
    return ""


def new_marker() -> str:
    return secrets.token_hex(12)


def attach(root: Path, folder: Path, marker: str = "") -> str:
    """Make a folder the cortex's notes, and return its marker. `traces` is a link or empty."""
    marker, link = marker or new_marker(), root / _NOTES
    if os.path.lexists(link) and not system.is_link(link.lstat()) and any(link.iterdir()):
        raise NoemaError(f"{link} has files of its own. Move them into {folder} first.")
    folder.mkdir(parents=True, exist_ok=True)
    if marker_in(folder) != marker:
        # A link in its place would have `write_whole` replace whatever that leads to.
        (folder / MARKER).unlink(missing_ok=True)
        write_whole(
            folder / MARKER, json.dumps({"vault": marker, "about": _ABOUT}).encode() + b"\n"
        )
    root.mkdir(parents=True, exist_ok=True)
    system.link_folder(link, folder)
    system.flush([], [str(root)])
    return marker
