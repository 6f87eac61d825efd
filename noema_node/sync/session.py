"""One sync session with a peer: greet it, pull what it has, and offer what it lacks."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from noema_node.engine.engine import Engine
from noema_node.engine.receive_events import GAP, IncomingEvent
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.results import FileCounts
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import streams
from noema_node.store.db.streams import Tip
from noema_node.sync import key_pinning, protocol
from noema_node.sync.local_node import LocalNode, PeerInterface
from noema_node.sync.pace import Pace
from noema_node.sync.protocol import BadMessageError, Message
from noema_node.sync.team import published_addresses, revocation

log = logging.getLogger("noema")

# Pulling a forked stream again brings only known events, for as many pages as it is long.
_USELESS_PAGES = 1000
_EVERYTHING = 2**53 - 1


class SettingsChangedError(NoemaError):
    """`cortex.md` no longer allows this session, which a resting node takes seconds to end."""


@dataclass
class SyncSession:
    """What it remembers, such as cursors and refusals, lasts for this connection only.

    One that is `for_node` also ends when its peer is removed from `cortex.md`.
    """

    local: LocalNode
    remote: PeerInterface
    peer: Peer
    for_node: bool = False
    pulled: int = 0
    offered: int = 0
    worked: bool = False
    refused: dict[str, str] = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict)
    _tips: list[Tip] = field(default_factory=list)
    _vclock: dict[str, int] = field(default_factory=dict)
    _want: list[str] = field(default_factory=list)
    _tried: set[Tip] = field(default_factory=set)
    _cursor: str = ""
    _cortex_id: str = ""
    _mode: str = ""
    _own_mode: str = ""
    _addresses_stamp: str = ""
    _offer_cursor: int = 0
    _is_lean: bool = False
    _pull_pace: Pace = field(default_factory=Pace)
    _offer_pace: Pace = field(default_factory=Pace)
    node: str = ""
    pulls: bool = False
    offers: bool = False
    has_blocks: bool = False

    async def greet(self) -> None:
        identity = await self.remote.cortex_identity()
        theirs = clock.parse(protocol.text_in(identity, "time"))
        skew = theirs - clock.now_ms() if theirs else 0
        if protocol.field(identity, "protocol", int) < protocol.VERSION:
            raise BadMessageError("it names no protocol version that exists")
        self.node = protocol.text_in(identity, "node")
        if self.node == self.local.name:
            raise NoemaError("that address is this node itself. Remove the peer")
        self._cortex_id = protocol.text_in(identity, "id")
        *_, writes = await self.local.read(log_state, self.remote.fingerprint, self._cortex_id)
        cortex_id = await self.local.write(
            key_pinning.check_and_pin, self.peer, identity, self.remote.fingerprint
        )
        self._mode = protocol.text_in(identity, "mode")
        self._own_mode = self.local.reader.settings.mode
        modes = self._own_mode, self._mode
        self.pulls = writes and modes[0] != "publish" and modes[1] != "subscribe"
        self.offers = modes[0] != "subscribe" and modes[1] != "publish"
        if not (self.pulls or self.offers):
            raise NoemaError(f"both nodes are in {modes[0]} mode. Set one to another mode")
        if self.pulls and not self.remote.fingerprint:
            await self.local.write(
                revocation.vouch_if_unknown, cortex_id, protocol.text_in(identity, "name")
            )
        self.local.report(self.peer, endpoint=self.peer.endpoint, id=cortex_id, skew=skew)
        abilities = protocol.field(identity, "abilities", list, [])
        self.has_blocks, self._is_lean = protocol.BLOCKS in abilities, protocol.LEAN in abilities
        self._hear(identity)
        self._addresses_stamp = protocol.text_in(identity, "addresses")

    async def _trade_addresses(self) -> None:
        """A node of the first release gives no stamp, and only members are told any address."""
        local, stamp, self._addresses_stamp = self.local, self._addresses_stamp, ""
        if (
            stamp
            and self.remote.fingerprint
            and stamp != await local.read(published_addresses.stamp)
        ):
            theirs = await self.remote.addresses(await local.read(published_addresses.known))
            await local.write(published_addresses.learn, theirs)

    def _hear(self, answer: Message) -> None:
        self._tips = protocol.tips_in(answer)
        before, self._vclock = self._vclock, protocol.clock_in(answer, "vclock")
        if clock.ahead(before, self._vclock):
            # It has lost events, as in a repair, so what was offered has to be offered again.
            self._offer_cursor = 0
        self._want = protocol.hashes_in(answer, "want")
        self.local.report(self.peer, files=protocol.counts_in(answer))

    async def _request(self) -> tuple[Message, dict[str, str]]:
        have, want, keys, counts, _ = await self.local.read(
            log_state, self.remote.fingerprint, self._cortex_id
        )
        settings = self.local.reader.settings
        if settings.has_paused(self.peer):
            raise SettingsChangedError("it is paused")
        if settings.mode != self._own_mode or (self.for_node and settings.has_removed(self.peer)):
            raise SettingsChangedError("cortex.md has changed meanwhile. Sync again")
        caller: Message = {
            "id": settings.id,
            "name": settings.name,
            "node": self.local.name,
            "vclock": have,
        }
        caller["files"] = counts
        have = have | {stream: _EVERYTHING for stream in self.refused if stream}
        return {"have": have, "want": want, "from": caller}, keys

    async def caller(self) -> Message:
        """Who this node is and how far, for a request's `from`."""
        request, _ = await self._request()
        return dict(request["from"])

    async def exchange(self, *, pull: bool = True, offer: bool = True) -> None:
        if pull and self.pulls:
            await self._pull()
        if offer:
            await self._offer()
        await self._trade_addresses()
        self._report()
        self.worked = True

    @property
    def problems(self) -> str:
        problems = [f"an event from it was refused: {why}" for why in self.refused.values()]
        problems += [f"it refused an event: {why}" for why in self.rejected.values()]
        return "; ".join([*dict.fromkeys(problems)][:3])

    def _report(self) -> None:
        if self.local.errors.get(self.peer.key):
            log.info("%s: in sync again", self.peer.name)
        report = {"contact": clock.now_ms(), "vclock": self._vclock, "refused": self.problems}
        self.local.report(self.peer, error="", **report)

    async def _pull(self) -> None:
        request, keys = await self._request()
        gaps, self._cursor = await self._pages(request | {"after": self._cursor}, keys)
        # A restored backup or a copied folder reuses sequence numbers, which hides events
        # behind the vector clock. They show as a tip that is still unknown, or as a gap.
        unknown = set(await self.local.read(protocol.unknown_tips, self._tips)) - self._tried
        if forked := (gaps | {stream for stream, _ in unknown}) - self.refused.keys():
            self._tried |= unknown
            request, keys = await self._request()
            request["have"] |= dict.fromkeys(forked, 0)
            gaps, _ = await self._pages(request, keys)
            self.refused |= dict.fromkeys(gaps & forked, GAP)

    async def _fetch(
        self, request: Message, keys: dict[str, str]
    ) -> tuple[Message, tuple[list[IncomingEvent], str]]:
        size = {"bytes": self._pull_pace.size} if self._is_lean else {}
        start = time.monotonic()
        answer = await self.remote.sync_events(request | size)
        if answer.get("more"):
            self._pull_pace.took(time.monotonic() - start)
        events = protocol.field(answer, "events", list)
        if protocol.field(answer, "more", bool, False) and not events:
            raise BadMessageError("it promises more events and sends none")
        return answer, await self.local.unpack(events, keys)

    async def _pages(self, request: Message, keys: dict[str, str]) -> tuple[set[str], str]:
        """Pull to the end, fetching each page while the one before it commits."""
        gaps: set[str] = set()
        useless = done = 0
        answer, unpacked = await self._fetch(request, keys)
        total = clock.ahead(protocol.clock_in(answer, "vclock"), request["have"])
        while True:
            cursor = protocol.text_in(answer, "next")
            following = request | {"after": cursor, "want": []}
            ahead = (
                asyncio.create_task(self._fetch(following, keys)) if answer.get("more") else None
            )
            try:
                receipt = await self.local.receive(unpacked, self.peer.name)
                self.pulled += receipt.stored
                gaps |= {stream for stream, why in receipt.refused.items() if why == GAP}
                self.refused |= {s: why for s, why in receipt.refused.items() if why != GAP}
                self._hear(answer)
                if ahead is None:
                    return gaps, cursor
                done += len(unpacked[0])
                self.local.writer.progress(
                    f"Receiving from {self.peer.name}", done, max(done, total)
                )
                useless = 0 if receipt.stored else useless + 1
                if useless > _USELESS_PAGES:
                    raise BadMessageError("it keeps sending events that cannot be used")
                answer, unpacked = await ahead
            finally:
                if ahead and not ahead.cancel() and not ahead.cancelled():
                    ahead.exception()

    async def _offer(self, *, always: bool = False) -> None:
        more = self.offers
        while more:
            have = await self._covered()
            want, self._want = self._want, []
            size = self._offer_pace.size if self._is_lean else protocol.PAGE_BYTES
            events, self._offer_cursor, more = await self.local.read(
                protocol.offer, self._tips, have, self._offer_cursor, want, size
            )
            if events or always:
                request, _ = await self._request()
                start = time.monotonic()
                answer = await self.remote.offer_events({"events": events, "from": request["from"]})
                self.offered += protocol.field(answer, "stored", int, 0)
                refused = protocol.field(answer, "refused", dict, {})
                self.rejected |= {s: protocol.text_in(refused, s) for s in refused if s.isascii()}
                self._vclock = protocol.clock_in(answer, "vclock")
                self.local.report(self.peer, files=protocol.counts_in(answer))
                if more:
                    self._offer_pace.took(time.monotonic() - start)
                    left = clock.ahead(request["from"]["vclock"], self._vclock)
                    self.local.writer.progress(
                        f"Sending to {self.peer.name}", self.offered, self.offered + left
                    )

    async def _covered(self) -> Mapping[str, int]:
        """Where the peer's tips are unknown here and will stay so, its vector clock has to do."""
        own = self.local.reader.settings.id + "."
        unknown = await self.local.read(protocol.unknown_tips, self._tips)
        stuck = {
            s for s, _ in unknown if not s.startswith(own) and (not self.pulls or s in self.refused)
        }
        return {s: self._vclock.get(s, 0) for s in stuck} | dict.fromkeys(
            self.rejected, _EVERYTHING
        )

    async def once(self) -> None:
        """One full exchange. When it returns, the files are written on both sides."""
        await self.greet()
        await self.exchange(offer=False)
        await self._offer(always=True)
        # The peer may have answered what it was offered, as by withdrawing a duplicate.
        if self.offered:
            await self.exchange()
        self._report()


def log_state(
    engine: Engine, fingerprint: str, cortex_id: str
) -> tuple[dict[str, int], list[str], dict[str, str], FileCounts, bool]:
    """Read before each request, so that a revocation ends a connection that is open."""
    with engine.reading():
        db, writes = engine.db, revocation.may_pull_from(engine, fingerprint, cortex_id)
        want, counts = streams.wanted(db, protocol.MAX_WANTS), engine.files.unsynced()
        return streams.vclock(db), want, streams.keys(db), counts, writes


def explain(error: NoemaError) -> str:
    if isinstance(error, BadMessageError):
        return f"its answer breaks the protocol: {error}"
    return str(error).rstrip(".")
