"""Tell by `stat` alone whether a cortex may have changed, so that an idle node reads nothing."""

import os
from collections.abc import Iterable
from pathlib import Path

from noema_node.model import names
from noema_node.model.ignore_rules import IGNORE_FILE, MARKER
from noema_node.store.config import cortex_md, keys, shares
from noema_node.store.db import database
from noema_node.store.store import COMMIT_SIGNAL

# A job looks after so many seconds even if no file has changed.
LONGEST_REST = 30
# The signal grows with each commit, so it shows one even where file times are coarse.
_COMMITS = (f"{COMMIT_SIGNAL}/ring", f"{database.PATH}-wal")
_RULES = (cortex_md.FILE, names.join("active", IGNORE_FILE), names.join("active", MARKER))


def of_node(root: Path, shared: Iterable[Path]) -> list[str]:
    """The files that decide which jobs a node runs, and the folders that it watches."""
    own = (*_COMMITS, *_RULES, database.PATH, keys.FILE, *names.AREAS.values())
    paths = [f"{root}/{name}" for name in own] + [f"{inner}/{cortex_md.FILE}" for inner in shared]
    if outer := shares.outer_of(root):
        paths += (f"{outer}/{name}" for name in (*_COMMITS, *_RULES))
    return paths


def stats_of(paths: Iterable[str]) -> list[object]:
    found: list[object] = []
    for path in paths:
        try:
            info = os.stat(path)
            found.append((info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns))
        except OSError:
            found.append(None)
    return found
