"""Read the JSON files of a data export, zipped or not, holding one list item at a time."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from noema_node.model import limits
from noema_node.model.errors import NoemaError

ITEM_CHARS = 64 * limits.MIB
_READ_CHARS = limits.MIB
# Names that begin with a dot are macOS's notes on the real files.
_WANTED = re.compile(
    r"(?i)(?:^|/)(?:(?:conversations|projects|memories)(?:[-_ ][^/]*)?\.(?:json|zip)"
    r"|(?:projects|memories)/[^./][^/]*\.json)$"
)
_BETWEEN = re.compile(r"[\s,]*")


def _in_order(names: Iterable[str]) -> list[str]:
    """Memories come last, since they refer to projects."""
    return sorted(filter(_WANTED.search, names), key=lambda name: ("memories" in name, name))


def items(path: Path) -> Iterator[tuple[Path, Any]]:
    """Each item of each list, with the file on disk that has it."""
    files = [path]
    if path.is_dir():
        found = (file for depth in ("*", "*/*", "*/*/*.json") for file in path.glob(depth))
        names = (file.relative_to(path).as_posix() for file in found if file.is_file())
        files = [path / name for name in _in_order(names)]
    for file in files:
        with file.open("rb") as stream:
            yield from ((file, item) for item in _of_file(stream, str(file), nesting=2))


def _of_file(file: IO[bytes], name: str, nesting: int) -> Iterator[Any]:
    start = file.read(4)
    file.seek(0)
    try:
        if not (nesting and start.startswith(b"PK")):
            with io.TextIOWrapper(file, json.detect_encoding(start)) as text:
                yield from _of_json(text, name)
            return
        with zipfile.ZipFile(file) as archive:
            for member in _in_order(archive.namelist()):
                with archive.open(member) as inner:
                    yield from _of_file(inner, f"{member} in {name}", nesting - 1)
    except (ValueError, RecursionError) as error:
        raise NoemaError(
            f"{name} is not JSON in UTF-8, or is cut short. Name the export's zip file as you "
            "downloaded it, or download it again."
        ) from error
    # RuntimeError is how zipfile refuses a password or an unknown compression.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise NoemaError(
            f"{name} cannot be unzipped ({error}). Unzip it yourself and name the folder, or "
            "download it again."
        ) from error


def _of_json(file: IO[str], name: str) -> Iterator[Any]:
    """A document that is no list is its own one item."""
    decode, text = json.JSONDecoder().raw_decode, file.read(_READ_CHARS).lstrip()
    is_open = text.startswith("[")
    at = int(is_open)
    while True:
        at = between.end() if (between := _BETWEEN.match(text, at)) else at
        if is_open and text.startswith("]", at):
            is_open, at = False, at + 1
            continue
        try:
            item, at = decode(text, at)
        except json.JSONDecodeError:
            # An item that goes on past what has been read looks like a broken one.
            text, at = text[at:], 0
            if len(text) >= ITEM_CHARS:
                raise NoemaError(
                    f"{name} is damaged, or has a conversation of over 64 MiB. Download it again, "
                    "or take that conversation out."
                ) from None
            if more := file.read(min(max(_READ_CHARS, len(text)), ITEM_CHARS - len(text))):
                text += more
            elif text or is_open:
                raise
            else:
                return
        else:
            yield item
