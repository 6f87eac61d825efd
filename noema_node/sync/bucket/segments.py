"""What a segment holds: events, each with its payload, a delta from its parent's, or neither."""

import base64
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from noema_node.engine import receive_events
from noema_node.engine.receive_events import IncomingEvent
from noema_node.model import limits, names
from noema_node.model.log.event import Event, decode
from noema_node.model.team import bucket_encryption
from noema_node.store.bucket.segment_catalog import Summary
from noema_node.store.db import log_queries
from noema_node.store.db.payloads import Payloads
from noema_node.store.store import Store

# Later versions of a trace compress to almost nothing, so a segment may have more bytes of those.
# JSON can double them, and the first release reads up to 64 MiB.
_FIRST_VERSIONS_BYTES = 4 * limits.MIB
_ALL_BYTES = 24 * limits.MIB
# A delta makes one segment depend on another, which a short note is not worth.
_SHORTEST_FOR_A_DELTA = 16 * 1024


class Contents(NamedTuple):
    """A segment's events, and by their hash the deltas that it has in place of payloads.

    It is not `sound` if an item is no event, or has a wrong payload.
    """

    events: list[IncomingEvent]
    deltas: dict[str, bytes]
    sound: bool = True


def base_of(event: Event) -> str:
    return event.parents[0] if event.parents else ""


class _Size:
    def __init__(self) -> None:
        self._traces: set[str] = set()
        self._first = self._all = 0

    def add(self, event: Event, payload: bytes | None) -> bool:
        """Returns whether it still fits."""
        self._all += (size := len(event.header) + len(payload or b""))
        if payload and event.trace_id in self._traces:
            return self._all <= _ALL_BYTES
        self._traces.add(event.trace_id if payload else "")
        self._first += size
        return self.bytes <= _FIRST_VERSIONS_BYTES

    @property
    def bytes(self) -> int:
        """It is 4 MiB for a segment that has reached either limit."""
        return max(self._first, self._all * _FIRST_VERSIONS_BYTES // _ALL_BYTES)


def fill(store: Store, numbers: Iterable[int], as_deltas: Collection[int]) -> Contents:
    """The first of these events that fit. Those in `as_deltas` become one where that pays."""
    contents, size, here = Contents([], {}), _Size(), Payloads(store.db)
    for n in numbers:
        event, payload = decode(*log_queries.signed_header(store.db, n)), store.payloads.get(n)
        if not size.add(event, payload) and contents.events:
            break
        contents.events.append(IncomingEvent(event, payload, True))
        if payload and len(payload) >= _SHORTEST_FOR_A_DELTA and n in as_deltas:
            delta = here.delta(event.hash, base_of(event), payload)
            if delta and len(delta) < len(payload) // 8:
                contents.deltas[event.hash] = delta
    return contents


def seal(key: bytes, contents: Contents) -> bytes:
    items = []
    for event, payload, *_ in contents.events:
        item = {"header": event.header, "signature": event.signature, "payload": None}
        if event.hash in contents.deltas:
            item["delta"] = base64.b64encode(contents.deltas[event.hash]).decode()
        elif payload is not None:
            item["payload"] = payload.decode()
        items.append(item)
    key = bucket_encryption.delta_key(key) if contents.deltas else key
    return bucket_encryption.seal(key, items)


def read(items: Any, keys: dict[str, str], verify: bool) -> tuple[Contents, str]:
    """From what was sealed, with no delta applied yet. Also returns why an item is no event."""
    items = items if isinstance(items, list) else [7]
    events, problem = receive_events.unpack(items, keys, verify)
    deltas = _deltas_in(items)
    for event, payload, *_ in events if deltas else ():
        if payload is not None:
            deltas.pop(event.hash, None)
    return Contents(events, deltas, not problem and all(one.intact for one in events)), problem


def _deltas_in(items: Sequence[Any]) -> dict[str, bytes]:
    found = {}
    for item in items:
        if isinstance(item, dict) and "delta" in item and isinstance(item.get("header"), str):
            # One that is no base64 stays, as a delta that cannot be applied.
            found[hash := names.sha256(item["header"].encode(errors="replace"))] = b""
            with suppress(ValueError, TypeError):
                found[hash] = base64.b64decode(item["delta"])
    return found


def summary(contents: Contents) -> Summary:
    held, bases, size = dict[str, bool](), dict[str, str](), _Size()
    for event, payload, intact, *_ in contents.events:
        size.add(event, payload or contents.deltas.get(event.hash))
        if intact and event.hash in contents.deltas:
            held[event.hash], bases[event.hash] = True, base_of(event)
        elif intact:
            # An event may be there twice, and only once with its payload.
            held[event.hash] = held.get(event.hash, False) or payload is not None
    return Summary(held, bases, size.bytes, contents.sound)
