"""Move blocks to and from one peer. A node runs this beside the session that moves events."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from noema_node.engine.attachments.downloads import ByteProgress
from noema_node.model import attachment
from noema_node.model.errors import NoemaError
from noema_node.store.config.cortex_md import Peer
from noema_node.sync import block_protocol, protocol
from noema_node.sync.block_protocol import Blocks
from noema_node.sync.following import RENEWALS
from noema_node.sync.local_node import LocalNode, PeerInterface
from noema_node.sync.protocol import Message
from noema_node.sync.session import SettingsChangedError, SyncSession, explain

# Batches under way at once, so that the network and the two disks work at the same time.
_LANES = 2
_PAUSE = 0.25


@dataclass
class BlockSession:
    """`session` has greeted the peer, and says in which directions anything may flow."""

    session: SyncSession
    received: int = 0
    sent: int = 0

    async def _status(self, stamp: str = "", wait: float = 0) -> Message:
        session = self.session
        request = {"from": await session.caller(), "stamp": stamp, "wait": wait}
        status = await session.remote.file_status(request)
        said = {"files": protocol.counts_in(status), "vclock": protocol.clock_in(status, "vclock")}
        session.local.report(session.peer, files_error="", **said)
        return status

    async def _in_lanes(self, work: Callable[[int], Awaitable[None]]) -> None:
        lanes = [asyncio.ensure_future(work(lane)) for lane in range(_LANES)]
        try:
            await asyncio.gather(*lanes)
        finally:
            for lane in lanes:
                lane.cancel()
            await asyncio.gather(*lanes, return_exceptions=True)

    async def _pull(self) -> None:
        session, local, name = self.session, self.session.local, self.session.peer.name
        progress = ByteProgress(name)

        def store(source: str, blocks: Blocks) -> Awaitable[list[str]]:
            return local.files.download(lambda downloads: downloads.exchange(source, blocks, name))

        async def lane(number: int) -> None:
            blocks: Blocks = {}
            try:
                while wanted := await store(f"{name} {number}", blocks):
                    await local.read(progress.tell, local.writer.progress)
                    request = {"from": await session.caller(), "blocks": wanted}
                    blocks = await session.remote.get_blocks(request)
                    self.received += sum(map(len, blocks.values()))
            finally:
                await local.files.download(lambda downloads: downloads.end(f"{name} {number}"))

        await self._in_lanes(lane)

    async def _push(self, *, is_last: bool = False) -> None:
        """A last pass has a lane of its own, which a node that runs here meanwhile does not use."""
        session, local, before = self.session, self.session.local, self.sent

        async def lane(number: int) -> None:
            blocks: Blocks = {}
            asked: set[str] = set()
            while True:
                request = {"from": await session.caller(), "lane": number, "start": not asked}
                answer = await session.remote.put_blocks(request | {"last": is_last}, blocks)
                self.sent += sum(map(len, blocks.values()))
                # A peer that only asks again for the same blocks must not hold this node.
                if asked.issuperset(wanted := block_protocol.wanted_in(answer)):
                    return
                asked.update(wanted)
                done = self.sent - before
                total = done + protocol.field(answer, "bytes", int, 0)
                what = (
                    f"Sending files to {session.peer.name}, {attachment.progress_text(done, total)}"
                )
                local.writer.progress(what, done, total)
                blocks = await local.files.read(wanted)

        await (lane(_LANES) if is_last else self._in_lanes(lane))

    async def _exchange(self, theirs: Message, *, push: bool = True) -> bool:
        """One pass in each direction. Returns whether any block moved."""
        session, before = self.session, self.received + self.sent
        ours = await session.local.read(block_protocol.file_status)
        if session.pulls and ours["wants_blocks"]:
            await self._pull()
        if push and session.offers and theirs.get("wants_blocks"):
            await self._push()
        return self.received + self.sent > before

    async def once(self) -> None:
        """Two passes, since the first may bring ignore rules that make more files wanted."""
        for _ in range(2) if self.session.has_blocks else ():
            if not await self._exchange(await self._status()):
                break
        if self.session.has_blocks:
            theirs = await self._status()
            # The peer left out what it had asked others for, and this node may be its only source.
            if self.session.offers and theirs.get("wants_blocks"):
                await self._push(is_last=True)
                await self._status()

    async def follow(self, seconds: float) -> None:
        """Exchange whenever either side's files have changed, and at least so often.

        If blocks flow both ways, greeting again could allow nothing more, so it goes on longer.
        """
        session, local, theirs = self.session, self.session.local, None
        is_open = session.has_blocks and session.pulls and session.offers
        deadline = time.monotonic() + seconds * (1 + RENEWALS * is_open)
        while session.has_blocks and (left := deadline - time.monotonic()) > 0:
            changed, theirs = local.files.changed, theirs or await self._status()
            # A peer that pulls from this node would get each block twice.
            moved = await self._exchange(theirs, push=not local.is_pulled_by(self.session.node))
            stamp, start = protocol.text_in(theirs, "stamp"), time.monotonic()
            poll = asyncio.create_task(self._status(stamp, min(left, seconds, protocol.MAX_WAIT)))
            either = [poll, asyncio.create_task(changed.wait())]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in either:
                    task.cancel()
                await asyncio.gather(*either, return_exceptions=True)
            theirs = None if poll.cancelled() else poll.result()
            # A peer that is busy with a third node changes all the time.
            await asyncio.sleep(0 if moved else start + _PAUSE - time.monotonic())
        await asyncio.sleep(deadline - time.monotonic())


async def keep_files_in_sync(local: LocalNode, remote: PeerInterface, peer: Peer) -> None:
    """The session for events reports a peer that cannot be reached, so this only tries again."""
    delay = _PAUSE
    while True:
        interval, session, is_greeted = (
            local.reader.settings.interval,
            SyncSession(local, remote, peer, for_node=True),
            False,
        )
        try:
            await session.greet()
            is_greeted = True
            await BlockSession(session).follow(interval)
            delay = _PAUSE
        except SettingsChangedError:
            await asyncio.sleep(_PAUSE)
        except NoemaError as failure:
            local.report(peer, files_error=f"its files: {explain(failure)}" * is_greeted)
            await asyncio.sleep(delay)
            delay = min(2 * delay, interval if is_greeted else min(interval, 4))
