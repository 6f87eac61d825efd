"""The program's entry point. It imports the rest only once the collector is set."""

import atexit
import gc
import io
import sys


def main() -> None:
    # Imports and batches make many objects and no cycles. The default would collect all through.
    gc.set_threshold(50_000)
    # Python would also look through every module for cycles as it ends.
    atexit.register(gc.freeze)
    from noema_node.frontends.cli.base import noema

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
