"""A bucket as a peer. Nodes only create objects, and delete one after they have replaced it."""

import math
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate

from noema_node.engine import receive_events, write_path
from noema_node.engine.engine import Engine
from noema_node.engine.receive_events import GAP, IncomingEvent
from noema_node.model import clock, limits
from noema_node.model.errors import NoemaError
from noema_node.model.results import SyncResult
from noema_node.model.team import bucket_encryption
from noema_node.store.bucket.bucket_client import SEGMENT, BucketClient
from noema_node.store.bucket.segment_catalog import Segment, SegmentCatalog, Summary
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import database, log_queries, notices, streams
from noema_node.sync import protocol
from noema_node.sync.bucket import member_formats, redaction, segments
from noema_node.sync.bucket.applying_deltas import Rebuilder
from noema_node.sync.bucket.key_grants import BucketKeys
from noema_node.sync.bucket.segments import Contents
from noema_node.sync.protocol import Message

SEGMENT_EVENTS = 1000
# So many small segments of one size are made into one, so each event is rewritten a few times.
COMPACTION_COUNT = 8
_INVITATION = re.compile(r"([0-9]{13})-[0-9a-f]{24}\.invitation")
_DAMAGE_MARKER = ".doubt"


class BucketSync:
    """It may be kept for many exchanges. One with nothing to do costs a single listing."""

    def __init__(
        self, engine: Engine, peer: Peer, on_receive: Callable[[], object] = lambda: None
    ) -> None:
        self.engine, self.peer, self._on_receive = engine, peer, on_receive
        self._uploaded = self._retried = 0
        self.has_failed = False
        self._problems: dict[str, str] = {}
        # For each partial segment, its mark and the log's end when it had nothing to erase.
        self._clean: dict[str, tuple[str, int]] = {}
        self.pulled = self.offered = 0

    @cached_property
    def client(self) -> BucketClient:
        return BucketClient.of(self.peer)

    @cached_property
    def _keys(self) -> BucketKeys:
        return BucketKeys(self.engine, self.client)

    @contextmanager
    def _writing_catalog(self) -> Iterator[SegmentCatalog]:
        with (
            self.engine.locked(),
            database.without_fsync(self.engine.db),
            database.transaction(self.engine.db),
        ):
            yield SegmentCatalog(self.engine.db, self.peer.endpoint)

    @contextmanager
    def _reading_catalog(self) -> Iterator[SegmentCatalog]:
        with self.engine.reading():
            yield SegmentCatalog(self.engine.db, self.peer.endpoint)

    def exchange(self) -> str:
        """Pull, then push. Returns what was wrong with single objects or events."""
        self._problems = {}
        with self._reading_catalog() as catalog:
            was_used = bool(catalog.segments())
        if self.engine.settings.mode == "publish":
            raise NoemaError("publish mode would not hear of revocations. Set another mode")
        listing = self.client.listing()
        if was_used and not any(name.endswith((".events", ".grant")) for name in listing):
            raise NoemaError(
                "it is empty, and was not before. Check that it is mounted. To fill it anew, "
                f"run `noema federation reset-peer {self.peer.name}`"
            )
        self._keys.learn(listing)
        self._pull(listing)
        with self.engine.reading():
            writes = self.engine.settings.mode != "subscribe" and not self.engine.why_barred()
        if writes:
            self._push(listing)
        self.engine.offloaded.retry_now()
        write_path.resume_merges(self.engine)
        return "; ".join([*dict.fromkeys(self._problems.values())][:3])

    def _pull(self, listing: dict[str, str]) -> None:
        with self._reading_catalog() as catalog:
            known, wanted, end = (
                catalog.segments(),
                catalog.segments_with("lacking"),
                streams.end(self.engine.db),
            )
        # A listing may be late, so a segment is gone only when asking for it fails too.
        if gone := [name for name in known.keys() - listing.keys() if not self.client.exists(name)]:
            with self._writing_catalog() as catalog:
                catalog.drop(gone)
            self._uploaded = 0
        listed = sorted(filter(SEGMENT.fullmatch, listing))
        new = {name for name in listed if name not in known or known[name].mark != listing[name]}
        wanted |= {
            name
            for name in known
            if name + _DAMAGE_MARKER in listing and known[name].state != "damaged"
        }
        if new or end != self._retried:
            wanted |= {name for name, row in known.items() if row.state == "partial"}
        self._read([name for name in listed if name in new | wanted], listing)
        if len(new | wanted) > 1 and new:
            self._read_for_bases(listing)
        if not self._uploaded:
            with self._writing_catalog() as catalog:
                catalog.give_up()
        with self._reading_catalog() as catalog:
            self._retried = streams.end(self.engine.db)
            baseless = catalog.segments_with("lacking")
            for name, row in catalog.segments().items():
                if row.state == "partial" and name in baseless:
                    self._problems["base"] = (
                        "some versions are changes to ones that the bucket lacks; a writer that "
                        "has them uploads them when it syncs"
                    )
                elif row.state == "damaged":
                    self._problems[name] = (
                        f"{name} is damaged or half written; if that lasts, delete it"
                    )
                elif row.state == "partial":
                    self._problems.setdefault(
                        "partial", "some events wait for earlier ones, which the bucket lacks"
                    )

    def _read_for_bases(self, listing: dict[str, str]) -> None:
        """Read again the deltas that came before their bases, for as long as that helps."""
        before = math.inf
        while True:
            with self._reading_catalog() as catalog:
                known, with_deltas = catalog.segments(), catalog.segments_with_deltas()
                waiting = sorted(n for n in with_deltas & {*listing} if known[n].state == "partial")
                count = log_queries.count_lacking_payloads(self.engine.db)
            if not waiting or count >= before:
                return
            self._read(waiting, listing)
            before = count

    def _fetch(self, name: str, keys: dict[str, str], verify: bool) -> Contents | Exception | None:
        if (data := self.client.get(name)) is None:
            return None
        try:
            events = bucket_encryption.unseal(self._keys.keyring, data)
        except (bucket_encryption.UnreadableError, bucket_encryption.NoKeyError) as error:
            return error
        contents, problem = segments.read(events, keys, verify)
        if problem:
            self._problems[name] = f"an event from it was refused: {problem}"
        return contents

    def _unverified(self, name: str) -> Contents | None:
        return found if isinstance(found := self._fetch(name, {}, False), Contents) else None

    def _rebuilt(self, contents: Contents) -> Contents:
        return Rebuilder(self.engine, self.peer.endpoint, self._unverified).rebuild(contents)

    def _read(self, names: Sequence[str], listing: dict[str, str]) -> None:
        """Each segment is fetched and verified while the one before it commits."""
        with self.engine.reading():
            keys = streams.keys(self.engine.db)
        verify = self.engine.settings.verify != "off"
        early: list[IncomingEvent] = []
        unfinished: dict[str, Summary] = {}
        with ThreadPoolExecutor(1) as thread:
            ahead = [thread.submit(self._fetch, name, keys, verify) for name in names[:1]]
            for place, name in enumerate(names, 1):
                found = ahead.pop().result()
                ahead += [
                    thread.submit(self._fetch, following, keys, verify)
                    for following in names[place : place + 1]
                ]
                if isinstance(found, bucket_encryption.NoKeyError):
                    self._problems["key"] = "some segments are under a key that has not arrived yet"
                elif isinstance(found, Exception):
                    self._uploaded = 0
                    with self._writing_catalog() as catalog:
                        catalog.note_damaged(name, listing[name])
                elif found:
                    found = self._rebuilt(found)
                    early = self._store(found.events, early)
                    unfinished[name] = segments.summary(found)
                    if not early:
                        self._finish(unfinished, listing)
                self.engine.progress(f"Receiving from {self.peer.name}", place, len(names))
        self._finish(unfinished, listing)

    def _finish(self, unfinished: dict[str, Summary], listing: dict[str, str]) -> None:
        while unfinished:
            name, summary = unfinished.popitem()
            with self._writing_catalog() as catalog:
                catalog.note(name, listing[name], summary)

    def _store(
        self, incoming: list[IncomingEvent], early: list[IncomingEvent]
    ) -> list[IncomingEvent]:
        """Segments come in no exact order, so events that came too early are tried again."""
        incoming = sorted([*early, *incoming], key=lambda a: a.event.seq) if early else incoming
        refused: dict[str, str] = {}
        rest = incoming
        while page := _first(rest, SEGMENT_EVENTS, protocol.PAGE_BYTES):
            self._on_receive()
            receipt = receive_events.receive(self.engine, page, self.peer.name)
            self._on_receive()
            self.pulled += receipt.stored
            refused |= receipt.refused
            rest = [a for a in rest[len(page) :] if a.event.stream not in refused]
        for stream, reason in refused.items():
            if reason != GAP:
                self._problems[stream] = f"an event from it was refused: {reason}"
        gapped = [a for a in incoming if refused.get(a.event.stream) == GAP]
        with self.engine.reading():
            stored = streams.stored(self.engine.db, (a.event.hash for a in gapped))
        waiting = [a for a in gapped if a.event.hash not in stored]
        return _first(waiting, 20 * SEGMENT_EVENTS, 20 * protocol.PAGE_BYTES)

    def _push(self, listing: dict[str, str]) -> None:
        key, allow_deltas = self._keys.current(), member_formats.all_read_deltas(self.engine)
        with self._reading_catalog() as catalog:
            known, end = catalog.segments(), streams.end(self.engine.db)
            leaving = catalog.segments_with("erased") | _compactable(known)
            leaving |= set() if allow_deltas else catalog.segments_with_deltas()
            leaving -= catalog.segments_with("lacking")
            leaving = {name for name in leaving if known[name].state == "whole"}
            lacking = {*catalog.lacking(self._uploaded), *catalog.without_base()}
            # All that they hold is written again, also what other segments have: another node
            # may be deleting those at this moment.
            numbers = sorted({*lacking, *catalog.events_of(leaving)})
            # A payload that is whole stays so, since some node may have offloaded it.
            as_deltas = catalog.never_whole(numbers) if allow_deltas else set()
        self._upload(key, numbers, as_deltas)
        self.offered, self._uploaded = self.offered + len(lacking), end
        leaving |= self._redact_partial(key, known, end, allow_deltas)
        leaving |= self._mark_damaged(listing, known)
        now = clock.now_ms()
        expired = [
            name
            for name in listing
            if (found := _INVITATION.fullmatch(name)) and int(found[1]) < now
        ]
        for name in (*leaving, *expired):
            self.client.delete(name)
            self._problems.pop(name, None)
        if leaving:
            with self._writing_catalog() as catalog:
                catalog.drop(leaving)

    def _redact_partial(
        self, key: bytes, known: dict[str, Segment], end: int, allow_deltas: bool
    ) -> set[str]:
        """Upload a copy without the erased text of each partial segment that has some.

        Returns the segments that were copied.
        """
        partial = {name: (row.mark, end) for name, row in known.items() if row.state == "partial"}
        copied, clean = set(), dict(partial.items() & self._clean.items())
        for name in partial.keys() - clean.keys():
            if (found := self._unverified(name)) is None:
                continue
            found = self._rebuilt(found)
            copy = redaction.redact(self.engine, found, allow_deltas=allow_deltas)
            if copy == found:
                clean[name] = partial[name]
                continue
            if copy.events:
                self._put(key, int(name.partition("-")[0], 16), copy)
                # An event that was refused for its payload can be stored now.
                self._retried = 0
            copied.add(name)
        self._clean = clean
        return copied

    def _put(self, key: bytes, place: int, contents: Contents) -> None:
        name = _segment_name(place)
        mark = self.client.put(name, segments.seal(key, contents))
        with self._writing_catalog() as catalog:
            catalog.note(name, mark, segments.summary(contents))

    def _mark_damaged(self, listing: dict[str, str], known: dict[str, Segment]) -> set[str]:
        """Mark damaged segments, so that the nodes that once read them look again.

        Returns the marks that have done their work, and the segments that this node has replaced.
        """
        done = {
            name
            for name in listing
            if name.endswith(_DAMAGE_MARKER) and name[: -len(_DAMAGE_MARKER)] not in listing
        }
        for name, row in known.items():
            if row.state == "damaged" and row.events:
                done.add(name)
            elif row.state == "damaged" and name + _DAMAGE_MARKER not in listing:
                self.client.put(name + _DAMAGE_MARKER, b"")
            elif row.state != "damaged" and name + _DAMAGE_MARKER in listing:
                done.add(name + _DAMAGE_MARKER)
        return done

    def _upload(self, key: bytes, numbers: list[int], as_deltas: Collection[int] = ()) -> None:
        done = 0
        while done < len(numbers):
            with self.engine.reading():
                following = numbers[done : done + SEGMENT_EVENTS]
                contents = segments.fill(self.engine, following, as_deltas)
            self._put(key, numbers[done], contents)
            done += len(contents.events)
            self.engine.progress(f"Sending to {self.peer.name}", done, len(numbers))

    def has_deltas(self) -> bool:
        with self._reading_catalog() as catalog:
            return bool(catalog.segments_with_deltas())

    def sync(self) -> SyncResult:
        """One exchange, reported as any peer's is. A failure is part of the result."""
        self.pulled = self.offered = 0
        try:
            report: Message = {"refused": self.exchange(), "error": "", "contact": clock.now_ms()}
        except NoemaError as failure:
            report = {"error": str(failure).rstrip(".")}
        with self._writing_catalog():
            # An event that was logged since the upload is not in the bucket yet.
            if not report["error"] and self._uploaded in (0, streams.end(self.engine.db)):
                report["vclock"] = streams.vclock(self.engine.db)
            notices.report(self.engine.db, self.peer.name, endpoint=self.peer.endpoint, **report)
        self.has_failed = bool(report["error"])
        error = report["error"] or report["refused"] or None
        return {
            "name": self.peer.name,
            "pulled": self.pulled,
            "offered": self.offered,
            "received_bytes": 0,
            "sent_bytes": 0,
            "error": error,
        }


def _segment_name(place: int) -> str:
    """The place in the uploader's log comes first, which puts names roughly in causal order."""
    return f"{place:012x}-{secrets.token_hex(12)}.events"


def _first(events: list[IncomingEvent], most: int, room: int) -> list[IncomingEvent]:
    """At least one, and more within so many events and bytes."""
    sizes = accumulate(len(a.payload or b"") for a in events[:most])
    return events[: max(1, sum(size <= room for size in sizes))]


def _compactable(known: dict[str, Segment]) -> set[str]:
    """Small segments, wherever there are enough of about one size to make a larger one."""
    sizes = defaultdict(set)
    for name, row in known.items():
        small = row.events < SEGMENT_EVENTS // 2 and row.bytes < limits.MIB
        if small and row.state == "whole":
            sizes[row.events.bit_length() // 3].add(name)
    return set().union(*(group for group in sizes.values() if len(group) >= COMPACTION_COUNT))
