"""The `noema` command: a thin layer over the Python API."""

import io
import sys

from . import keep, mend, peers, read, start, write
from .base import noema

__all__ = ["keep", "main", "mend", "noema", "peers", "read", "start", "write"]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    noema(prog_name="noema", windows_expand_args=False)
