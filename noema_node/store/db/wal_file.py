"""Read which pages the write-ahead log has, by https://sqlite.org/fileformat2.html#walformat."""

import struct
from contextlib import suppress
from pathlib import Path

from noema_node.store.db import database

_HEADER, _FRAME = struct.Struct(">8xI4x8s8x"), struct.Struct(">I4x8s8x")


def read(root: Path) -> tuple[str, set[int]]:
    """Its salt, which is new whenever the log starts again, and the pages written since then."""
    pages: set[int] = set()
    with suppress(FileNotFoundError), (root / f"{database.PATH}-wal").open("rb", 0) as file:
        if len(header := file.read(_HEADER.size)) == _HEADER.size:
            page_size, salt = _HEADER.unpack(header)
            while len(frame := file.read(_FRAME.size)) == _FRAME.size:
                number, its_salt = _FRAME.unpack(frame)
                if its_salt != salt:
                    break
                pages.add(number)
                file.seek(page_size, 1)
            return salt.hex(), pages
    return "", pages
