"""The program's entry point. Importing a module of commands registers them."""

import gc
import io
import sys

from noema_node.frontends.cli import (  # noqa: F401
    agents,
    cortexes,
    curate,
    files,
    history,
    imports,
    maintenance,
    peers,
    read,
    recall,
    repair,
    review,
    serve,
    share,
    team,
    write,
)
from noema_node.frontends.cli.base import noema
from noema_node.frontends.hosts import hook_process

__all__ = ["main", "noema"]


def main() -> None:
    # A batch makes many objects and no cycles, and the default would collect all through it.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    words = sys.argv[3:] if sys.argv[1:2] == ["--cortex"] else sys.argv[1:]
    if next((word for word in words if not word.startswith("-")), "") != "hook":
        noema(prog_name="noema", windows_expand_args=False)
    hook_process.run(
        lambda: noema(prog_name="noema", windows_expand_args=False, standalone_mode=False), words
    )
