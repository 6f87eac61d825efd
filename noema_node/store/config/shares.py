"""Where a shared folder's own cortex is kept: under `shares/` in the cortex that has the folder."""

import os
from pathlib import Path

from noema_node.model import names

FOLDER = "shares"


def root_of(outer: Path, folder: str) -> Path:
    return outer / FOLDER / names.sha256(folder.encode())[:12]


def outer_of(root: Path) -> Path | None:
    """For the cortex of a shared folder, the one that it lies in."""
    outer = root.parent.parent
    is_inside = root.parent.name == FOLDER and os.path.isfile(outer / "cortex.md")
    return outer if is_inside else None


def existing(outer: Path, folders: tuple[str, ...]) -> dict[str, Path]:
    """A backup has no shares, so `cortex.md` may list one that is not there."""
    roots = {folder: root_of(outer, folder) for folder in folders}
    return {folder: root for folder, root in roots.items() if os.path.isfile(root / "cortex.md")}
