"""Rebuild the payloads that a segment has as deltas, from bases in the log or in the bucket."""

from collections.abc import Callable
from functools import lru_cache

from noema_node.engine.receive_events import IncomingEvent
from noema_node.lazy import zstandard
from noema_node.model import limits, names
from noema_node.model.log import deltas
from noema_node.model.log.event import Event
from noema_node.store.bucket.segment_catalog import SegmentCatalog
from noema_node.store.db import log_queries
from noema_node.store.db.payloads import Payloads
from noema_node.store.store import Store
from noema_node.sync.bucket.segments import Contents, base_of

# No writer makes a segment that has more. A few bytes must not fill the memory or take hours.
_MOST_DELTAS = 1000
_MOST_BYTES = 32 * limits.MIB


def _applied(event: Event, base: bytes, delta: bytes) -> bytes | None:
    """None unless it gives the event's payload. Sync can pass on only one that is UTF-8."""
    try:
        (payload := deltas.apply(base, delta)).decode()
    except (zstandard.ZstdError, UnicodeError):
        return None
    return payload if names.sha256(payload) == event.payload_hash else None


class Rebuilder:
    """For one segment. `fetch` reads another by its name."""

    def __init__(self, store: Store, bucket: str, fetch: Callable[[str], Contents | None]) -> None:
        self._store, self._bucket, self._fetch = store, bucket, lru_cache(2)(fetch)
        self._payloads = Payloads(store.db)
        self._absent: set[str] = set()

    def rebuild(self, contents: Contents) -> Contents:
        """A delta with no base leaves its event without a payload. A wrong one is not `intact`."""
        if not contents.deltas:
            return contents
        with self._store.reading():
            needless = log_queries.needing_no_payload(self._store.db, contents.deltas)
        events, known, count, size = list[IncomingEvent](), dict[str, bytes](), 0, 0
        for one in contents.events:
            event = one.event
            if (delta := contents.deltas.get(event.hash)) is not None:
                base = known.get(parent := base_of(event))
                if (count := count + 1) > _MOST_DELTAS or size > _MOST_BYTES or not parent:
                    one = IncomingEvent(event, None, False)
                elif base := base or self._base(parent, search=event.hash not in needless):
                    payload = _applied(event, base, delta)
                    one = IncomingEvent(event, payload, payload is not None)
                    size += len(payload or b"")
            if one.payload and one.intact:
                known[event.hash] = one.payload
            events.append(one)
        return Contents(events, contents.deltas, contents.sound and all(e.intact for e in events))

    def _base(self, hash: str, *, search: bool) -> bytes | None:
        """One that was offloaded or erased here may still be in the bucket, itself as a delta."""
        chain: list[tuple[Event, bytes]] = []
        while hash not in self._absent:
            with self._store.reading():
                payload = self._payloads.of(hash)
            if payload is None and search and (found := self._in_bucket(hash)):
                (event, payload, *_), delta = found
                if payload is None:
                    chain.append((event, delta))
                    hash = base_of(event)
                    continue
            for event, delta in reversed(chain):
                payload = payload and _applied(event, payload, delta)
            if payload or not search:
                return payload
            break
        self._absent.update([hash], (event.hash for event, _ in chain))
        return None

    def _in_bucket(self, hash: str) -> tuple[IncomingEvent, bytes] | None:
        with self._store.reading():
            segments = SegmentCatalog(self._store.db, self._bucket).segments_with_payload(hash)
        for events, found, _ in filter(None, map(self._fetch, segments)):
            for one in events:
                if one.event.hash == hash and one.intact and (one.payload or hash in found):
                    return one, found.get(hash, b"")
        return None
