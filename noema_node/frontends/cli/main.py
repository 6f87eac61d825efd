"""The program's entry point."""

import atexit
import gc
import io
import sys

from noema_node.frontends.cli.base import noema

__all__ = ["main", "noema"]


def main() -> None:
    # A batch makes many objects and no cycles, and the default would collect all through it.
    gc.set_threshold(50_000)
    # Python would look through every module for cycles as it ends, which takes 10 ms.
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    words = sys.argv[3:] if sys.argv[1:2] == ["--cortex"] else sys.argv[1:]
    if next((word for word in words if not word.startswith("-")), "") != "hook":
        noema(prog_name="noema", windows_expand_args=False)
    from noema_node.frontends.hosts import hook_process

    hook_process.run(
        lambda: noema(prog_name="noema", windows_expand_args=False, standalone_mode=False), words
    )
