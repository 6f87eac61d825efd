"""A bucket as a peer. Nodes only create objects, and delete one after they have replaced it."""

import re
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property

from noema_node.engine import receive_events, write_policy
from noema_node.engine.engine import Core
from noema_node.engine.receive_events import GAP, Arrival
from noema_node.engine.transaction import batch
from noema_node.engine.write_path import writing
from noema_node.model import clock, limits, names
from noema_node.model.errors import NoemaError
from noema_node.model.team import bucket_encryption
from noema_node.store.bucket.bucket_client import SEGMENT, Objects
from noema_node.store.bucket.segment_catalog import Fetcher, Shelf
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import database, notices, streams
from noema_node.sync import protocol
from noema_node.sync.bucket.key_grants import Keys
from noema_node.sync.protocol import Message

SEGMENT_EVENTS = 1000
# So many small segments of one size are made into one, so each event is rewritten a few times.
FAN = 8
_INVITATION = re.compile(r"([0-9]{13})-[0-9a-f]{24}\.invitation")
_DOUBT = ".doubt"

Fetched = tuple[list[Arrival], int] | Exception | None


class Bucket:
    """It may be kept for many exchanges. One with nothing to do costs a single listing."""

    def __init__(
        self, core: Core, peer: Peer, on_receive: Callable[[], object] = lambda: None
    ) -> None:
        self.core, self.peer, self._on_receive = core, peer, on_receive
        self._uploaded = self._retried = 0
        self.has_failed = False
        self._problems: dict[str, str] = {}
        # Segments that this node had read whole before they were damaged.
        self._replaced: set[str] = set()
        self.pulled = self.offered = 0

    @cached_property
    def objects(self) -> Objects:
        return Objects(self.peer.endpoint)

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.core, self.objects)

    @contextmanager
    def _noting(self) -> Iterator[Shelf]:
        with (
            self.core.locked(),
            database.unhurried(self.core.db),
            database.transaction(self.core.db),
        ):
            yield Shelf(self.core.db, self.peer.endpoint)

    @contextmanager
    def _shelf(self) -> Iterator[Shelf]:
        with self.core.reading():
            yield Shelf(self.core.db, self.peer.endpoint)

    def exchange(self) -> str:
        """Pull, then push. Returns what was wrong with single objects or events."""
        self._problems = {}
        with self._shelf() as shelf:
            was_used = bool(shelf.segments())
        if self.core.manifest.mode == "publish":
            raise NoemaError("publish mode would not hear of revocations. Set another mode")
        listing = self.objects.listing()
        if was_used and not any(name.endswith((".events", ".grant")) for name in listing):
            raise NoemaError(
                "it is empty, and was not before. Check that it is mounted. To fill it anew, "
                f"run `noema federation reset-peer {self.peer.name}`"
            )
        self._keys.learn(listing)
        self._pull(listing)
        with self.core.reading():
            writes = self.core.manifest.mode != "subscribe" and not write_policy.barred(self.core)
        if writes:
            self._push(listing)
        self._resume_folds()
        return "; ".join([*dict.fromkeys(self._problems.values())][:3])

    def _pull(self, listing: dict[str, str]) -> None:
        with self._shelf() as shelf:
            known, wanted, end = (
                shelf.segments(),
                shelf.holding("lacking"),
                streams.end(self.core.db),
            )
        # A listing may be late, so a segment is gone only when asking for it fails too.
        if gone := [
            name for name in known.keys() - listing.keys() if not self.objects.exists(name)
        ]:
            with self._noting() as shelf:
                shelf.drop(gone)
            self._uploaded = 0
        listed = sorted(filter(SEGMENT.fullmatch, listing))
        new = {name for name in listed if name not in known or known[name]["mark"] != listing[name]}
        wanted |= {
            name for name in known if name + _DOUBT in listing and known[name]["state"] != "damaged"
        }
        if new or end != self._retried:
            wanted |= {name for name, row in known.items() if row["state"] == "partial"}
        self._read([name for name in listed if name in new | wanted], listing)
        if not self._uploaded:
            with self._noting() as shelf:
                shelf.give_up()
        with self._shelf() as shelf:
            self._retried = streams.end(self.core.db)
            for name, row in shelf.segments().items():
                if row["state"] == "damaged":
                    self._problems[name] = (
                        f"{name} is damaged or half written; if that lasts, delete it"
                    )
                elif row["state"] == "partial":
                    self._problems.setdefault(
                        "partial", "some events wait for earlier ones, which the bucket lacks"
                    )

    def _fetch(self, name: str, keys: dict[str, str]) -> Fetched:
        if (data := self.objects.get(name)) is None:
            return None
        try:
            events = bucket_encryption.unseal(self._keys.ring, data)
        except (bucket_encryption.UnreadableError, bucket_encryption.NoKeyError) as error:
            return error
        arrivals, problem = receive_events.unpack(
            events if isinstance(events, list) else [7], keys, self.core.manifest.verify != "off"
        )
        if problem:
            self._problems[name] = f"an event from it was refused: {problem}"
        return arrivals, sum(len(a.event.header) + len(a.payload or b"") for a in arrivals)

    def _read(self, segments: Sequence[str], listing: dict[str, str]) -> None:
        """Each segment is fetched and verified while the one before it commits."""
        with self.core.reading():
            keys = streams.keys(self.core.db)
        early: list[Arrival] = []
        unfinished: dict[str, tuple[dict[str, bool], int]] = {}
        with ThreadPoolExecutor(1) as thread:
            ahead = [thread.submit(self._fetch, name, keys) for name in segments[:1]]
            for place, name in enumerate(segments, 1):
                found = ahead.pop().result()
                ahead += [
                    thread.submit(self._fetch, following, keys)
                    for following in segments[place : place + 1]
                ]
                if isinstance(found, bucket_encryption.NoKeyError):
                    self._problems["key"] = "some segments are under a key that has not arrived yet"
                elif isinstance(found, Exception):
                    self._uploaded = 0
                    with self._noting() as shelf:
                        before = shelf.segments().get(name)
                        self._replaced |= {name} if before and before["state"] == "whole" else set()
                        shelf.note(name, listing[name], None)
                elif found:
                    held = {a.event.hash: a.payload is not None for a in found[0] if a.intact}
                    early = self._store(found[0], early)
                    unfinished[name] = held, found[1]
                    if not early:
                        self._finish(unfinished, listing)
                self.core.progress(f"Receiving from {self.peer.name}", place, len(segments))
        self._finish(unfinished, listing)

    def _finish(
        self, unfinished: dict[str, tuple[dict[str, bool], int]], listing: dict[str, str]
    ) -> None:
        while unfinished:
            name, (held, size) = unfinished.popitem()
            with self._noting() as shelf:
                shelf.note(name, listing[name], held, size)

    def _store(self, arrivals: list[Arrival], early: list[Arrival]) -> list[Arrival]:
        """Segments come in no exact order, so events that came too early are tried again."""
        arrivals = sorted([*early, *arrivals], key=lambda a: a.event.seq) if early else arrivals
        self._on_receive()
        receipt = receive_events.receive(self.core, arrivals, self.peer.name)
        self._on_receive()
        self.pulled += receipt.stored
        for stream, reason in receipt.refused.items():
            if reason != GAP:
                self._problems[stream] = f"an event from it was refused: {reason}"
        gapped = [a for a in arrivals if receipt.refused.get(a.event.stream) == GAP]
        with self.core.reading():
            stored = streams.stored(self.core.db, (a.event.hash for a in gapped))
        return [a for a in gapped if a.event.hash not in stored][: 20 * SEGMENT_EVENTS]

    def _push(self, listing: dict[str, str]) -> None:
        key = self._keys.current()
        with self._shelf() as shelf:
            known, end = shelf.segments(), streams.end(self.core.db)
            # A segment with events that are not stored here cannot be rewritten from this log.
            leaving = {name for name in shelf.holding("erased") if known[name]["state"] == "whole"}
            leaving |= _crowded(known)
            lacking = shelf.lacking(self._uploaded)
            # All that they hold is written again, also what other segments have: another node
            # may be deleting those at this moment.
            numbers = sorted({*lacking, *shelf.events_of(leaving)})
        self._upload(key, numbers)
        self.offered, self._uploaded = self.offered + len(lacking), end
        leaving |= self._doubts(listing, known)
        now = clock.now_ms()
        expired = [
            name
            for name in listing
            if (found := _INVITATION.fullmatch(name)) and int(found[1]) < now
        ]
        for name in (*leaving, *expired):
            self.objects.delete(name)
            self._problems.pop(name, None)
        if leaving:
            with self._noting() as shelf:
                shelf.drop(leaving)

    def _doubts(self, listing: dict[str, str], known: dict[str, sqlite3.Row]) -> set[str]:
        """Mark damaged segments, so that the nodes that once read them look again.

        Returns the marks that have done their work, and the segments that this node has replaced.
        """
        done = {
            name
            for name in listing
            if name.endswith(_DOUBT) and name[: -len(_DOUBT)] not in listing
        }
        for name, row in known.items():
            if row["state"] == "damaged" and name in self._replaced:
                done.add(name)
            elif row["state"] == "damaged" and name + _DOUBT not in listing:
                self.objects.put(name + _DOUBT, b"")
            elif row["state"] != "damaged" and name + _DOUBT in listing:
                done.add(name + _DOUBT)
        return done

    def _upload(self, key: bytes, numbers: list[int]) -> None:
        done = 0
        while done < len(numbers):
            with self.core.reading():
                events, _, _ = protocol.fill(
                    self.core, numbers[done : done + SEGMENT_EVENTS], SEGMENT_EVENTS, whole=True
                )
            # The place in this node's log comes first, which puts names roughly in causal order.
            name = f"{numbers[done]:012x}-{secrets.token_hex(12)}.events"
            mark = self.objects.put(name, bucket_encryption.seal(key, events))
            held = {names.sha256(e["header"].encode()): e["payload"] is not None for e in events}
            with self._noting() as shelf:
                shelf.note(
                    name,
                    mark,
                    held,
                    sum(len(e["header"]) + len(e["payload"] or "") for e in events),
                )
            done += len(events)
            self.core.progress(f"Sending to {self.peer.name}", done, len(numbers))

    def _resume_folds(self) -> None:
        """Finish the merges that were waiting for an offloaded version."""
        with self.core.reading():
            waiting = [trace_id for (trace_id,) in self.core.db.execute("SELECT * FROM deferred")]
        if waiting:
            self.core.payloads.fetch = Fetcher(self.core.db, self.core.root)
            with writing(self.core), batch(self.core) as work:
                self.core.db.execute("DELETE FROM deferred")
                for trace_id in waiting:
                    work.touch(trace_id)

    def sync(self) -> Message:
        """One exchange, reported as any peer's is. A failure is part of the result."""
        self.pulled = self.offered = 0
        try:
            news: Message = {"refused": self.exchange(), "error": "", "contact": clock.now_ms()}
        except NoemaError as failure:
            news = {"error": str(failure).rstrip(".")}
        with self._noting():
            news |= {} if news["error"] else {"vclock": streams.vclock(self.core.db)}
            notices.report(self.core.db, self.peer.name, endpoint=self.peer.endpoint, **news)
        self.has_failed = bool(news["error"])
        error = news["error"] or news["refused"] or None
        return {
            "name": self.peer.name,
            "pulled": self.pulled,
            "offered": self.offered,
            "error": error,
        }


def _crowded(known: dict[str, sqlite3.Row]) -> set[str]:
    """Small segments, wherever there are enough of about one size to make a larger one."""
    sizes = defaultdict(set)
    for name, row in known.items():
        small = row["events"] < SEGMENT_EVENTS // 2 and row["bytes"] < limits.MIB
        if small and row["state"] == "whole":
            sizes[row["events"].bit_length() // 3].add(name)
    return set().union(*(group for group in sizes.values() if len(group) >= FAN))
