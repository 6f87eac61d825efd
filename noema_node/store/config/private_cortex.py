"""A cortex inside a cortex, for what stays on this machine. It has no peers, so it never syncs."""

import os
from pathlib import Path

FOLDER = "private"


def root_of(outer: Path) -> Path:
    return outer / FOLDER


def existing(outer: Path) -> Path | None:
    root = root_of(outer)
    return root if os.path.isfile(root / "cortex.md") else None


def is_one(root: Path) -> bool:
    return root.name == FOLDER and os.path.isfile(root.parent / "cortex.md")
