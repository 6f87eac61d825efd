"""The messages that move blocks of attachments, beside the log. No sockets here either."""

import struct
from collections.abc import Iterable, Mapping

from noema_node.engine.attachments import downloads, local_blocks
from noema_node.engine.engine import Engine
from noema_node.model import limits
from noema_node.store.db import attachment_queries, streams
from noema_node.store.store import Store
from noema_node.sync import protocol
from noema_node.sync.protocol import BadMessageError, Message

Blocks = Mapping[str, bytes]

# A block's SHA-256 and its length. Its bytes follow.
_FRAME = struct.Struct("!32sI")
_MESSAGE_LENGTH = struct.Struct("!I")


def pack(message: bytes, blocks: Blocks) -> bytes:
    """A JSON message after its length, and then each block in a frame."""
    pieces = [_MESSAGE_LENGTH.pack(len(message)), message]
    for hash, data in blocks.items():
        pieces += [_FRAME.pack(bytes.fromhex(hash), len(data)), data]
    return b"".join(pieces)


def unpack(body: bytes | bytearray) -> tuple[bytes, dict[str, bytes]]:
    view, blocks = memoryview(body), dict[str, bytes]()
    try:
        end = _MESSAGE_LENGTH.size + _MESSAGE_LENGTH.unpack_from(view)[0]
        message = bytes(view[_MESSAGE_LENGTH.size : end])
        for _ in range(downloads.BATCH_BLOCKS):
            if end >= len(view):
                break
            hash, length = _FRAME.unpack_from(view, end)
            start, end = end + _FRAME.size, end + _FRAME.size + length
            blocks[hash.hex()] = bytes(view[start:end])
    except struct.error as error:
        raise BadMessageError("its blocks are cut short") from error
    if end != len(view):
        raise BadMessageError("its blocks are cut short or too many")
    return message, blocks


def wanted_in(message: Message) -> list[str]:
    return protocol.hashes_in(message, "blocks", downloads.BATCH_BLOCKS)


def read(engine: Engine, hashes: Iterable[str]) -> dict[str, bytes]:
    """Those that are here, up to the size of one batch."""
    found, size = {}, 0
    for hash, data in local_blocks.find(engine, hashes) if engine.settings.files.enabled else ():
        found[hash], size = data, size + len(data)
        if size > downloads.BATCH_BYTES + limits.BLOCK_BYTES:
            break
    return found


def require(store: Store, caller: Message, unless_mode: str = "") -> None:
    """Whoever may have or give events may do so with blocks."""
    with store.reading():
        protocol.require(store, unless_mode)
        protocol.require_unpaused(store, caller)


def file_status(store: Store) -> Message:
    """`stamp` changes whenever it may be worth asking this node again, or sending to it."""
    with store.reading():
        counts, (wanted, _) = store.files.unsynced(), attachment_queries.waiting_total(store.db)
        stamp = attachment_queries.last_event(store.db), wanted, *counts.values()
        return {
            "files": counts,
            "vclock": streams.vclock(store.db),
            "wants_blocks": bool(wanted),
            "stamp": "-".join(map(str, stamp)),
        }
