"""Read a file of JSON lines a record at a time, and the steps that transcripts are made of."""

import io
import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import zstandard

from noema_node.importers.drafts import Citation, Skipped
from noema_node.model import limits

RECORD_BYTES = 8 * limits.MIB


class Record(NamedTuple):
    citation: Citation
    data: dict[str, Any]


class Step(NamedTuple):
    """`kind` is session, request, said, call or result.

    A call has a `command`, `files` or both, and its result has the same `call`.
    """

    kind: str
    text: str = ""
    call: str = ""
    command: str = ""
    files: tuple[str, ...] = ()
    exit: int | None = None
    failed: bool = False
    more: tuple[tuple[str, str], ...] = ()


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def words(value: Any) -> str:
    """The text in a string, in a list of blocks, or in a block."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(words, value)))
    if isinstance(value, dict):
        return words(value.get("text") or value.get("content"))
    return value if isinstance(value, str) else ""


def parsed(value: Any) -> Any:
    """A value that may be JSON in a string."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def read(path: Path, skipped: Skipped) -> Iterator[Record]:
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if path.suffix == ".zst":
            plain: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            file = io.BufferedReader(plain)
        try:
            yield from _records(file, skipped)
        except zstandard.ZstdError:
            skipped["broken records"] += 1


def _records(file: IO[bytes], skipped: Skipped) -> Iterator[Record]:
    number = 0
    while line := file.readline(RECORD_BYTES):
        if len(line) == RECORD_BYTES and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = file.readline(RECORD_BYTES)
            skipped["records over 8 MiB"] += 1
        elif line := line.removeprefix(b"\xef\xbb\xbf").strip():
            number += 1
            try:
                data = json.loads(line.decode())
            except (ValueError, RecursionError):
                data = None
            if not isinstance(data, dict):
                skipped["broken records"] += 1
            elif isinstance(entry := data.get("entry"), dict):
                # A Sessions export repeats the whole document's digest in each line.
                content = json.dumps(entry, sort_keys=True).encode()
                yield Record(Citation.of(f"entry-{entry.get('ordinal')}", content), data)
            else:
                yield Record(Citation.of(str(data.get("uuid") or f"record-{number}"), line), data)
