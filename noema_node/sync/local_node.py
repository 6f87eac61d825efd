"""This node's side of the protocol, for an event loop that must never wait on the disk."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from noema_node.engine import receive_events
from noema_node.engine.engine import Engine
from noema_node.engine.receive_events import Receipt
from noema_node.engine.write_path import writing
from noema_node.model import clock
from noema_node.model.results import EventPage
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import database, members, notices, streams
from noema_node.store.db.failures import translating_errors
from noema_node.sync import protocol
from noema_node.sync.block_protocol import Blocks
from noema_node.sync.local_files import LocalFiles
from noema_node.sync.protocol import Message, Request, field, text_in
from noema_node.sync.team import published_addresses, revocation

P = ParamSpec("P")
T = TypeVar("T")

_STILL_PULLING_SECONDS = 2
_MAX_CALLERS = 1000
MOST_POLLS = 256


class PeerInterface(Protocol):
    """The routes, as a peer offers them."""

    @property
    def fingerprint(self) -> str:
        """Of its certificate, if it is a member."""

    async def cortex_identity(self) -> Message: ...

    async def sync_events(self, message: Message) -> Message: ...

    async def offer_events(self, message: Message) -> Message: ...

    async def addresses(self, message: Message) -> Message: ...

    async def file_status(self, message: Message) -> Message: ...

    async def get_blocks(self, message: Message) -> Blocks: ...

    async def put_blocks(self, message: Message, blocks: Blocks) -> Message: ...


def _translating_errors(work: Callable[[], T]) -> T:
    with translating_errors():
        return work()


class LocalNode:
    """One thread writes and another reads, each on its own connection."""

    fingerprint = ""

    def __init__(self, root: Path) -> None:
        self.writer, self.reader = Engine(root), Engine(root)
        self.name = secrets.token_hex(6)
        self.log_changed = asyncio.Event()
        self.last_received = 0.0
        self.closing = False
        # The last failure of each peer that was dialled, by its key. It is "" while sync works.
        self.errors: dict[str, str] = {}
        self._threads = ThreadPoolExecutor(1, "writer"), ThreadPoolExecutor(1, "reader")
        self._polls: Counter[str] = Counter()
        self._pulled: dict[str, float] = {}
        self._reports: dict[str, Message] = {}
        self.files = files = LocalFiles(self)
        self.file_status, self.get_blocks = files.file_status, files.get_blocks
        self.put_blocks = files.put_blocks

    def close(self) -> None:
        self.files.close()
        for threads in self._threads:
            threads.shutdown(cancel_futures=True)
        self.writer.close()
        self.reader.close()

    def write(
        self, work: Callable[Concatenate[Engine, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> "asyncio.Future[T]":
        job = self._threads[0].submit(
            _translating_errors, lambda: work(self.writer, *args, **kwargs)
        )
        return asyncio.wrap_future(job)

    def read(
        self, work: Callable[Concatenate[Engine, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> "asyncio.Future[T]":
        job = self._threads[1].submit(
            _translating_errors, lambda: work(self.reader, *args, **kwargs)
        )
        return asyncio.wrap_future(job)

    def wake_waiters(self) -> None:
        """Wake all who wait for the log to grow."""
        self.log_changed.set()
        self.log_changed = asyncio.Event()

    @property
    def cursor_prefix(self) -> str:
        """What a cursor is good for: this process, on this database."""
        return f"{self.name}{self.reader.openings}"

    def is_pulled_by(self, node: str) -> bool:
        recent = time.monotonic() - self._pulled.get(node, float("-inf")) < _STILL_PULLING_SECONDS
        return bool(node) and (recent or self._polls[node] > 0)

    async def cortex_identity(self) -> Message:
        stamp = await self.read(published_addresses.stamp)
        return {**await self.read(protocol.identity), "node": self.name, "addresses": stamp}

    async def addresses(self, message: Message) -> Message:
        await self.read(protocol.require)
        return await self.write(published_addresses.learn, message)

    async def sync_events(self, message: Message) -> Message:
        request = Request.read(message, self.cursor_prefix)
        node = self.note_caller(request.caller)
        if self._polls.total() >= MOST_POLLS:
            request = replace(request, wait=0)
        self._polls[node] += 1
        try:
            return await self._answer(request)
        finally:
            self._polls -= Counter([node])
            if len(self._pulled) > _MAX_CALLERS:
                self._pulled.clear()
            self._pulled[node] = time.monotonic()

    async def _answer(self, request: Request) -> Message:
        deadline, cursor_prefix = time.monotonic() + request.wait, self.cursor_prefix
        while True:
            log_changed = self.log_changed
            answer, state = await self.read(_answer_and_state, request, cursor_prefix)
            # A moved cursor is worth an answer too: it may be a fork, which only the tips show.
            moved = (
                request.after is not None and answer["next"] != f"{cursor_prefix}:{request.after}"
            )
            left = deadline - time.monotonic()
            if answer["events"] or answer["more"] or moved or left <= 0 or self.closing:
                return {**answer, **state}
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await log_changed.wait()

    async def offer_events(self, message: Message) -> Message:
        events = field(message, "events", list)
        caller = field(message, "from", dict, {})
        keys, is_known = await self.read(_accepting, caller)
        source = text_in(caller, "name") or "a peer that dialled in"
        if not is_known:
            # A member is known by its certificate, so any other caller has shown the shared key.
            await self.write(revocation.vouch_if_unknown, text_in(caller, "id"), source)
        receipt = await self.receive(await self.unpack(events, keys), source)
        await self.write(_after_offer, source, receipt)
        self.note_caller(caller)
        answer = {"stored": receipt.stored, "refused": receipt.refused}
        return {**answer, **await self.read(protocol.log_summary)}

    async def unpack(
        self, events: list[Any], keys: dict[str, str]
    ) -> tuple[list[receive_events.IncomingEvent], str]:
        """On a thread of its own, so that signatures are checked while the last page commits."""
        verify = self.reader.settings.verify != "off"
        if len(events) < 8:
            return receive_events.unpack(events, keys, verify=False)
        return await asyncio.to_thread(receive_events.unpack, events, keys, verify)

    async def receive(
        self, unpacked: tuple[list[receive_events.IncomingEvent], str], source: str
    ) -> Receipt:
        incoming, problem = unpacked
        receipt = Receipt()
        if incoming:
            self.last_received = float("inf")
            try:
                receipt = await self.write(receive_events.receive, incoming, source)
            finally:
                self.last_received = time.monotonic()
        if problem:
            receipt.refused[""] = problem
        return receipt

    def note_caller(self, caller: Message) -> str:
        if (cortex_id := text_in(caller, "id")) and len(self._reports) < _MAX_CALLERS:
            theirs = protocol.clock_in(caller, "vclock")
            name = text_in(caller, "name") or cortex_id
            said = {"vclock": theirs, "files": protocol.counts_in(caller)}
            self.report(
                Peer(name, "", member=cortex_id),
                id=cortex_id,
                contact=(now := clock.now_ms()),
                dialled_in=now,
                **said,
            )
        return text_in(caller, "node")

    def report(self, peer: Peer, **fields: Any) -> None:
        """Note how a peer is doing. Notes are gathered, to keep commits off the path of an edit."""
        self._reports.setdefault(peer.key, {}).update(fields, name=peer.name)
        if "error" in fields:
            self.errors[peer.key] = fields["error"]

    @property
    def has_reports(self) -> bool:
        return bool(self._reports)

    async def flush(self) -> None:
        reports, self._reports = self._reports, {}
        if reports:
            await self.write(_save_reports, reports)


def _answer_and_state(
    engine: Engine, request: Request, cursor_prefix: str
) -> tuple[EventPage, Message]:
    """Also what spares a caller that polls from pulling, and from greeting again."""
    with engine.reading():
        return protocol.answer(engine, request, cursor_prefix), {
            "end": f"{cursor_prefix}:{streams.end(engine.db)}",
            "mode": engine.settings.mode,
            "addresses": published_addresses.stamp(engine),
        }


def _accepting(engine: Engine, caller: Message) -> tuple[dict[str, str], bool]:
    with engine.reading():
        protocol.require(engine, unless_mode="publish")
        protocol.require_unpaused(engine, caller)
        return streams.keys(engine.db), bool(members.role(engine.db, text_in(caller, "id")))


def _after_offer(engine: Engine, source: str, receipt: Receipt) -> None:
    """Also waits for any other writer, so that all files are written when the offer returns."""
    with writing(engine):
        for stream, reason in receipt.refused.items():
            notices.post(engine.db, f"offer {stream}", source, f"an event was refused: {reason}", 1)


def _save_reports(engine: Engine, reports: dict[str, Message]) -> None:
    with engine.locked(), database.without_fsync(engine.db), database.transaction(engine.db):
        known = {peer.name for peer in engine.settings.peers}
        for peer, fields in reports.items():
            if peer in known or (len(notices.peers(engine.db)) < _MAX_CALLERS and peer[0] == "@"):
                notices.report(engine.db, peer, **fields)
