"""A message with events in its lean form: compressed, and with payloads as deltas."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from noema_node.lazy import zstandard
from noema_node.model import limits, names
from noema_node.model.log import deltas
from noema_node.model.log.event import MalformedError, decode
from noema_node.model.results import SignedEvent
from noema_node.store.db.payloads import Payloads
from noema_node.store.store import Store
from noema_node.sync.protocol import PAGE_EVENTS, BadMessageError

_MESSAGE_BYTES = 4 * limits.MIB
_LENGTH = struct.Struct("!I")
# The form of the payload, and the lengths of the header, the signature and the payload.
_RECORD = struct.Struct("!BIBI")
_ABSENT, _WHOLE, _DELTA = range(3)
# Tiny deltas from huge bases must not keep a receiver busy.
_BASE_BYTES = 2 * limits.MESSAGE_BYTES

Record = tuple[int, str, str, bytes]


class NoBaseError(BadMessageError):
    """A delta that cannot be applied here. A page that stands alone has none."""


def _hash(header: str) -> str:
    return names.sha256(header.encode())


def _first_parent(header: str) -> str:
    """Most events of a catch-up have none, and are not worth parsing."""
    try:
        return "" if '"parents":[]' in header else next(iter(decode(header, "").parents), "")
    except MalformedError:
        return ""


def pack(store: Store, events: Sequence[SignedEvent], message: bytes, *, alone: bool) -> bytes:
    """The receiver is taken to have each earlier event, unless the page has to stand `alone`.

    The message comes last, so that a page which is made again after a cut begins the same.
    """
    parts, sent = list[bytes](), set[str]()
    with store.reading():
        payloads = Payloads(store.db)
        for event in events:
            header, text = event["header"], event["payload"]
            form, data = (_ABSENT, b"") if text is None else (_WHOLE, text.encode())
            if data and (parent := _first_parent(header)) and (parent in sent or not alone):
                delta = payloads.delta(_hash(header), parent, data)
                form, data = (_DELTA, delta) if delta and len(delta) < len(data) else (form, data)
            if data and alone:
                sent.add(_hash(header))
            fields = header.encode(), event["signature"].encode(), data
            parts += [_RECORD.pack(form, *map(len, fields)), *fields]
    page = zstandard.compress(b"".join(parts))
    return _LENGTH.pack(len(page)) + page + zstandard.compress(message)


def _decompress(frame: bytes) -> bytes:
    if not 0 <= zstandard.frame_content_size(frame) <= limits.MESSAGE_BYTES:
        raise BadMessageError("it is over the limit of 32 MiB")
    return zstandard.decompress(frame)


def _records(page: bytes) -> Iterator[Record]:
    end = 0
    for _ in range(PAGE_EVENTS):
        if end >= len(page):
            break
        form, *lengths = _RECORD.unpack_from(page, end)
        start, signed, data, end = accumulate(lengths, initial=end + _RECORD.size)
        yield form, page[start:signed].decode(), page[signed:data].decode(), page[data:end]
    if end != len(page):
        raise BadMessageError("its events are cut short or too many")


def split(body: bytes) -> tuple[list[Record], bytes]:
    """The events as they were sent, and the message."""
    try:
        end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
        # JSON takes many times its size in memory, and a few bytes can decompress to a lot.
        if len(message := _decompress(body[end:])) > _MESSAGE_BYTES:
            raise BadMessageError("its message is over the limit of 4 MiB")
        return [*_records(_decompress(body[_LENGTH.size : end]))], message
    except (struct.error, zstandard.ZstdError, UnicodeError) as error:
        raise BadMessageError("it is not a lean page") from error


def rebuild(
    store: Store, records: Sequence[Record], before: Mapping[str, bytes]
) -> tuple[list[SignedEvent], dict[str, bytes]]:
    """The events, still to be verified like any others, and their payloads by the event's hash.

    `before` has the payloads of the page before, which may not be stored yet.
    """
    events, rebuilt, size, bases = list[SignedEvent](), dict[str, bytes](), 0, 0
    with store.reading():
        payloads = Payloads(store.db)
        # Whether a delta fits would tell a peer about text that this mode keeps from it.
        stored = payloads.of if store.settings.mode != "subscribe" else lambda _: None
        for form, header, signature, data in records:
            if form == _DELTA:
                parent = _first_parent(header)
                base = rebuilt.get(parent) or before.get(parent) or stored(parent)
                bases += len(base or b"")
                data = _apply(base if bases <= _BASE_BYTES else None, data)
            if (size := size + len(data)) > limits.MESSAGE_BYTES:
                raise BadMessageError("its payloads are over the limit of 32 MiB")
            rebuilt[_hash(header)] = data
            text = None if form == _ABSENT else data.decode(errors="replace")
            events.append({"header": header, "signature": signature, "payload": text})
    return events, rebuilt


def _apply(base: bytes | None, delta: bytes) -> bytes:
    if base is None:
        raise NoBaseError("it has a delta from a version that is not here")
    try:
        return deltas.apply(base, delta)
    except zstandard.ZstdError as error:
        raise NoBaseError("it has a delta that does not decompress") from error
