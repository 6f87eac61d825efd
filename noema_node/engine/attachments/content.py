"""Read an attachment, and see how far downloads are."""

import os
from collections.abc import Iterator
from contextlib import suppress

from noema_node.engine import lookup
from noema_node.engine.attachments import local_blocks
from noema_node.engine.engine import Engine
from noema_node.engine.results import Content
from noema_node.model import limits, names
from noema_node.model.attachment import BlockList
from noema_node.model.errors import NotFoundError
from noema_node.model.results import Transfer
from noema_node.store.db import attachment_queries
from noema_node.store.fs import system
from noema_node.store.index import trace_rows


def content(engine: Engine, ref: str) -> Content:
    """By checked blocks, so a link that took the file's place leads to no other file."""
    with engine.reading():
        row = lookup.find(engine, ref)
        if not names.is_attachment_id(row.id):
            raise NotFoundError(f"{row.path} is a note, and no attachment.")
        listed = BlockList.read(trace_rows.text(engine.db, row.n))

    def read(start: int) -> Iterator[bytes]:
        first, skip = divmod(start, limits.BLOCK_BYTES)
        for hash in listed.blocks[first:]:
            if not (found := next(local_blocks.find(engine, [hash]), None)):
                raise NotFoundError(f"The content of {row.path} is not on this machine yet.")
            yield found[1][skip:]
            skip = 0

    return Content(row.path, listed.size, row.digest, read)


def transfers(engine: Engine, limit: int) -> list[Transfer]:
    """Those that have begun come first."""
    begun: dict[str, int] = {}
    for digest, file in engine.blobs.staged_files():
        with suppress(OSError):
            if file.suffix == ".part":
                begun[digest] = system.bytes_on_disk(os.stat(file))
    with engine.reading():
        waiting = attachment_queries.first_waiting(engine.db, [*begun], limit)
    return [
        {"path": path, "size": size, "received": min(size, begun.get(digest, 0))}
        for path, size, digest in waiting
    ]
