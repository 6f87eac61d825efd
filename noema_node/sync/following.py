"""Stay in sync with a peer: poll it, exchange at each change, and try again after a failure."""

import asyncio
import logging
import random
import time

from noema_node.engine.engine import Engine
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import streams
from noema_node.store.db.streams import Tip
from noema_node.sync import protocol
from noema_node.sync.local_node import LocalNode, PeerInterface
from noema_node.sync.protocol import Message
from noema_node.sync.session import SettingsChangedError, SyncSession, explain, log_state

log = logging.getLogger("noema")

_FIRST_RETRY = 0.25
# For so many further intervals a session may go on without a new greeting.
RENEWALS = 9


class FollowingSession(SyncSession):
    async def follow(self, seconds: float) -> None:
        """Exchange whenever either side has new events, for about so long.

        It goes on for a few times as long if greeting the peer again would change nothing.
        """
        left, deadline, renewals = seconds, time.monotonic() + seconds, RENEWALS
        await self.greet()
        poll: asyncio.Task[Message] | None = None
        try:
            while True:
                if poll and (left := deadline - time.monotonic()) <= 0:
                    if not (renewals and poll.done() and await self._is_as_greeted(poll)):
                        return
                    left, deadline, renewals = seconds, time.monotonic() + seconds, renewals - 1
                log_changed = self.local.log_changed
                # A peer that pulls from this node needs no offers, and would get each event twice.
                pulling = self.local.is_pulled_by(self.node)
                if poll is None or poll.done():
                    is_level = poll is not None and await self._has_all_of(poll.result())
                    await self.exchange(pull=not is_level, offer=not pulling)
                    poll = asyncio.create_task(self._poll(left))
                elif not pulling:
                    await self._offer()
                    self._report()
                changed = asyncio.create_task(log_changed.wait())
                unsent = pulling and clock.ahead(await self.local.read(_clock), self._vclock)
                try:
                    await asyncio.wait(
                        [poll, changed],
                        timeout=1 if unsent else left + 1,
                        return_when=asyncio.FIRST_COMPLETED,
                    )
                finally:
                    changed.cancel()
        finally:
            if poll and not poll.cancel() and not poll.cancelled():
                poll.exception()

    async def _is_as_greeted(self, poll: asyncio.Task[Message]) -> bool:
        if self.refused or self.rejected or protocol.text_in(poll.result(), "mode") != self._mode:
            return False
        self._addresses_stamp = protocol.text_in(poll.result(), "addresses")
        *_, writes = await self.local.read(log_state, self.remote.fingerprint, self._cortex_id)
        return writes

    async def _has_all_of(self, polled: Message) -> bool:
        """In a mesh, what a peer announces has mostly come by another link already."""
        if not (end := protocol.text_in(polled, "end")):
            return False
        self._hear(polled)
        if events := protocol.field(polled, "events", list, []):
            # The poll may have outlasted a revocation or a setting. A pull reports refusals.
            _, keys = await self._request()
            unpacked = await self.local.unpack(events, keys)
            self.pulled += (await self.local.receive(unpacked, self.peer.name)).stored
        if is_level := not await self.local.read(_lacks_any, self._tips):
            self._cursor = end
        return is_level

    async def _poll(self, seconds: float) -> Message:
        """Wait until the peer has more. Only what it has just written itself comes with that."""
        if not self.pulls:
            return await asyncio.sleep(seconds, {})
        request, _ = await self._request()
        waiting = {
            "after": self._cursor,
            "want": [],
            "limit": 0,
            "own": True,
            "wait": min(seconds, protocol.MAX_WAIT),
        }
        start = time.monotonic()
        answer = await self.remote.sync_events(request | waiting)
        if protocol.text_in(answer, "next") == self._cursor and not answer.get("more"):
            # A peer that will not wait must not be asked again at once.
            await asyncio.sleep(start + min(seconds, 1) - time.monotonic())
        return answer


def _lacks_any(engine: Engine, tips: list[Tip]) -> bool:
    with engine.reading():
        return bool(protocol.unknown_tips(engine, tips) or streams.wanted(engine.db, 1))


def _clock(engine: Engine) -> dict[str, int]:
    with engine.reading():
        return streams.vclock(engine.db)


async def keep_in_sync(local: LocalNode, remote: PeerInterface, peer: Peer) -> None:
    """Follow a peer for good. Each session starts afresh, which also retries what was refused."""
    delay = _FIRST_RETRY
    while True:
        interval, start = local.reader.settings.interval, time.monotonic()
        session = FollowingSession(local, remote, peer, for_node=True)
        try:
            await session.follow(interval)
            delay, error = _FIRST_RETRY, ""
        except SettingsChangedError:
            await asyncio.sleep(_FIRST_RETRY)
            continue
        except NoemaError as failure:
            error = explain(failure)
        except Exception:
            log.exception("%s: sync failed", peer.name)
            error = "sync failed unexpectedly; see the node's log"
        if error:
            if error != local.errors.get(peer.key):
                log.info("%s: %s", peer.name, error)
            local.report(peer, endpoint=peer.endpoint, error=error)
            delay = _FIRST_RETRY if session.worked and time.monotonic() - start > delay else delay
            await asyncio.sleep(min(delay, interval) * random.uniform(0.5, 1))
            delay = min(delay * 2, interval)
