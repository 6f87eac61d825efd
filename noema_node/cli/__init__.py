"""The `noema` command: a thin layer over the Python API."""

import gc
import io
import sys

from . import (
    agents,
    curate,
    keep,
    mend,
    peers,
    read,
    recall,
    review,
    serve,
    sources,
    start,
    team,
    write,
)
from .base import noema

__all__ = [
    "agents",
    "curate",
    "keep",
    "main",
    "mend",
    "noema",
    "peers",
    "read",
    "recall",
    "review",
    "serve",
    "sources",
    "start",
    "team",
    "write",
]


def main() -> None:
    # A batch makes many objects and no cycles, and the default would collect all through it.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    words = sys.argv[3:] if sys.argv[1:2] == ["--cortex"] else sys.argv[1:]
    if next((word for word in words if not word.startswith("-")), "") != "hook":
        noema(prog_name="noema", windows_expand_args=False)
    # A hook that exits with 2 blocks the user's prompt, so whatever fails, it ends well.
    try:
        noema(prog_name="noema", windows_expand_args=False, standalone_mode=False)
    except Exception as error:
        print(f"noema hook: {error}", file=sys.stderr)
