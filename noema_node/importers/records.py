"""Read a file of JSON lines a record at a time, and the steps that transcripts are made of."""

import io
import json
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import zstandard

from noema_node.importers.drafts import Citation, Skipped
from noema_node.model import limits

RECORD_BYTES = 8 * limits.MIB
HEAD_BYTES, TAIL_BYTES = limits.MIB, 8 * limits.MIB
_HEAD_LINES, _TAIL_LINES = 100, 2000


class Record(NamedTuple):
    citation: Citation
    data: dict[str, Any]


GAP = Record(Citation("", ""), {})


class Step(NamedTuple):
    """`kind` is session, request, interjection, said, call, result, question, answer, plan,
    todo, summary or model input.

    An interjection is a request by another way, such as a slash command. It is no numbered fact.
    A call has a `command`, `files` or both, and its result has the same `call`. So have a question
    and its answer. Of steps with the
    same `once`, only the first counts.
    """

    kind: str
    text: str = ""
    call: str = ""
    command: str = ""
    files: tuple[str, ...] = ()
    exit: int | None = None
    failed: bool = False
    more: tuple[tuple[str, str], ...] = ()
    once: str = ""

    @classmethod
    def todo(cls, items: Any, key: str) -> "Step":
        """The agent's own list of tasks, less those that are done."""
        left = (i for i in items or () if dig(i, "status") in ("pending", "in_progress", "blocked"))
        return cls("todo", words([dig(item, key) for item in left]))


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
        if path.suffix == ".json":
            if whole := _document(file.read(8 * RECORD_BYTES)):
                yield whole
                return
            file.seek(0)
        elif path.suffix == ".zst":
            plain: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            file = io.BufferedReader(plain)
        try:
            yield from _records(file, skipped)
        except zstandard.ZstdError:
            skipped["broken records"] += 1


def read_ends(path: Path) -> Iterator[Record]:
    """The start and the end of a transcript, whatever its size, with a `GAP` if they do not meet.

    Anything but a file has no records. Opening a FIFO would wait, and a device can have effects.
    """
    data, is_cut = b"", False
    with suppress(OSError, ValueError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb", opener=_without_waiting) as file:
                data = file.read(HEAD_BYTES) or b""
                if is_cut := (start := os.fstat(file.fileno()).st_size - TAIL_BYTES) > HEAD_BYTES:
                    file.seek(start)
                data += b"\n" * is_cut + (file.read(TAIL_BYTES) or b"")
    if path.suffix == ".json" and (whole := _document(data)):
        yield whole
        return
    head = (data[:HEAD_BYTES] if is_cut else data).split(b"\n", _HEAD_LINES)
    rest = data[HEAD_BYTES:] if is_cut else head.pop()
    tail = rest.rsplit(b"\n", _TAIL_LINES)
    yield from _records(io.BytesIO(b"\n".join(head[:_HEAD_LINES])), Skipped())
    yield from [GAP] * (is_cut or len(tail) > _TAIL_LINES)
    yield from _records(io.BytesIO(b"\n".join(tail[-_TAIL_LINES:])), Skipped())


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _document(content: bytes) -> Record | None:
    """Older releases of Gemini CLI keep a chat as one JSON document."""
    data = parsed(content.decode("utf-8-sig", "replace"))
    return Record(Citation.of("chat", content), data) if dig(data, "messages") else None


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
