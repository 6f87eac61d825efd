"""The sync protocol's messages. A message in, a message out, and no sockets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from noema_node.model import clock, limits
from noema_node.model.errors import NoemaError
from noema_node.model.log.history import OffloadedError
from noema_node.model.results import EventPage, FileCounts, Identity, LogSummary, SignedEvent
from noema_node.store.config import keys
from noema_node.store.db import log_queries, notices, streams
from noema_node.store.db.streams import Tip
from noema_node.store.store import Store

VERSION = 1
# What a node of format 2 announces. Each is used only if both sides have it.
BLOCKS, LEAN = "blocks", "lean"
PAGE_EVENTS = 1000
PAGE_BYTES = 4 * limits.MIB
MAX_WAIT = 60
MAX_WANTS = 200
# So many fresh events of its own a node may send with the answer to a poll.
_WITH_A_POLL = 8

Message = dict[str, Any]


class BadMessageError(NoemaError):
    """A request or an answer that breaks the protocol."""


class RefusedError(NoemaError):
    """A request that this node's settings do not allow."""


def field(message: Any, key: str, kind: type | tuple[type, ...], default: Any = None) -> Any:
    """A field of the given type. One that has a default may be absent or null."""
    value = message.get(key) if isinstance(message, dict) else ...
    if value is None and default is not None:
        return default
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise BadMessageError(f"its `{key}` is missing or of the wrong type")
    return value


def text_in(message: Any, key: str) -> str:
    """A short string that is safe to store, or the empty one."""
    return str(field(message, key, str, "")[:300].encode(errors="replace").decode())


def clock_in(message: Any, key: str) -> dict[str, int]:
    found: dict[str, int] = field(message, key, dict, {})
    if len(found) > 2 * limits.STREAMS:
        raise BadMessageError(f"its `{key}` is over the limit of 4,096 streams")
    if not all(type(n) is int and 0 <= n < 2**53 and s.isascii() for s, n in found.items()):
        raise BadMessageError(f"its `{key}` must map streams to whole numbers")
    return found


def hashes_in(message: Any, key: str, most: int = MAX_WANTS) -> list[str]:
    found = field(message, key, list, [])[:most]
    if not all(type(item) is str and item.isascii() for item in found):
        raise BadMessageError(f"its `{key}` must be a list of hashes")
    return list(found)


def counts_in(message: Any) -> FileCounts | None:
    """None from a node of format 1, which does not say."""
    if not (said := clock_in(message, "files")):
        return None
    waiting, skipped, held = (said.get(key, 0) for key in ("waiting", "skipped", "held"))
    return {"waiting": waiting, "skipped": skipped, "held": held}


def tips_in(message: Any) -> list[Tip]:
    found = field(message, "tips", list, [])
    pairs = all(type(tip) is list and [*map(type, tip)] == [str, str] for tip in found)
    if not pairs or len(found) > 4 * limits.STREAMS or not all("".join(t).isascii() for t in found):
        raise BadMessageError("its `tips` must be a bounded list of streams and hashes")
    return [(stream, hash) for stream, hash in found]


@dataclass(frozen=True)
class Request:
    have: Mapping[str, int]
    after: int | None
    limit: int
    wait: float
    want: list[str]
    caller: Message
    size: int
    takes_own: bool

    @classmethod
    def read(cls, message: Any, cursor_prefix: str) -> "Request":
        """A cursor from another session is dropped: the database behind it may be another."""
        issuer, _, place = field(message, "after", str, "").partition(":")
        valid = issuer == cursor_prefix and place.isascii() and place.isdigit() and len(place) < 18
        limit, wait = (
            field(message, "limit", int, PAGE_EVENTS),
            field(message, "wait", (int, float), 0),
        )
        if limit < 0 or not wait >= 0:
            raise BadMessageError("its `limit` and `wait` must not be negative")
        return cls(
            clock_in(message, "have"),
            int(place) if valid else None,
            min(limit, PAGE_EVENTS),
            min(wait, MAX_WAIT),
            hashes_in(message, "want"),
            field(message, "from", dict, {}),
            min(field(message, "bytes", int, PAGE_BYTES), PAGE_BYTES),
            field(message, "own", bool, False),
        )


def require(store: Store, unless_mode: str = "") -> None:
    name = store.settings.name
    if not store.settings.federated:
        raise RefusedError(f"{name} has federation off. Run `noema federation set-mode sync` there")
    if store.settings.mode == unless_mode:
        action = "serves no events" if unless_mode == "subscribe" else "accepts no events"
        raise RefusedError(f"{name} is in {unless_mode} mode, so it {action}")


def require_unpaused(store: Store, caller: Message) -> None:
    """Pausing a peer also turns it away when it dials. One never reached is known by its name."""
    for peer in store.settings.peers:
        if peer.paused:
            known = notices.peer(store.db, peer.name).get("id")
            if text_in(caller, "id") == known if known else text_in(caller, "name") == peer.name:
                raise RefusedError(
                    f"{store.settings.name} has paused this peer. "
                    f"Run `noema federation resume-peer {peer.name}` there"
                )


def log_summary(store: Store) -> LogSummary:
    """What this node holds and lacks. It goes with every answer."""
    with store.reading():
        return {
            "tips": [list(tip) for tip in streams.tips(store.db)],
            "vclock": streams.vclock(store.db),
            "want": streams.wanted(store.db, MAX_WANTS),
            "files": store.files.unsynced(),
        }


def identity(store: Store) -> Identity:
    with store.reading():
        require(store)
        return {
            "id": store.settings.id,
            "name": store.settings.name,
            "public_key": store.signer.key,
            "endorsements": keys.endorsements(store.root),
            "mode": store.settings.mode,
            "protocol": VERSION,
            "abilities": [BLOCKS, LEAN],
            "time": clock.to_iso(clock.now_ms(), "milliseconds"),
            **log_summary(store),
        }


def fill(
    store: Store, numbers: Iterable[int], limit: int, most: int = PAGE_BYTES
) -> tuple[list[SignedEvent], int, bool]:
    """A page of events, the number of its last, and whether more follow.

    A payload in a bucket that is out of reach is left for the peer to `want`.
    """
    events: list[SignedEvent] = []
    last = size = 0
    for n in numbers:
        if len(events) == limit:
            return events, last, True
        header, signature = log_queries.signed_header(store.db, n)
        try:
            payload = store.payloads.get(n)
        except OffloadedError:
            payload = None
        size += len(header) + len(payload or b"")
        if size > most and events:
            return events, last, True
        text = None if payload is None else payload.decode()
        events.append({"header": header, "signature": signature, "payload": text})
        last = n
    return events, last, False


def _page(
    store: Store, new: Iterable[int], after: int, want: list[str], limit: int, size: int
) -> tuple[list[SignedEvent], int, bool]:
    """Wanted payloads come first, and on a page of their own, so that the cursor stays true."""
    if wanted := streams.with_payloads(store.db, want) if limit else []:
        # An exchange asks for them once, so this page is not cut to the link.
        return fill(store, wanted, limit)[0], after, True
    events, last, more = fill(store, new, limit, size)
    return events, max(after, last) if more else streams.end(store.db), more


def answer(store: Store, request: Request, cursor_prefix: str) -> EventPage:
    with store.reading():
        require(store, unless_mode="subscribe")
        require_unpaused(store, request.caller)
        after = request.after or 0
        new = streams.beyond(store.db, request.have, after)
        events, last, more = _page(store, new, after, request.want, request.limit, request.size)
        if request.takes_own and more and not events:
            # No other peer can have these yet, so they will not arrive twice.
            few = [*islice(streams.beyond(store.db, request.have, after), _WITH_A_POLL + 1)]
            if len(few) <= _WITH_A_POLL and streams.are_local(store.db, few):
                events = fill(store, few, len(few), request.size)[0]
        return {
            "events": events,
            "next": f"{cursor_prefix}:{last}",
            "more": more,
            **log_summary(store),
        }


def offer(
    store: Store, tips: list[Tip], have: Mapping[str, int], after: int, want: list[str], size: int
) -> tuple[list[SignedEvent], int, bool]:
    """The next page of what a peer with these tips lacks."""
    with store.reading():
        new = streams.not_behind(store.db, tips, have, after)
        return _page(store, new, after, want, PAGE_EVENTS, size)


def unknown_tips(store: Store, tips: list[Tip]) -> list[Tip]:
    with store.reading():
        known = streams.stored(store.db, (hash for _, hash in tips))
    return [tip for tip in tips if tip[1] not in known]
