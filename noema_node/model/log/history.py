"""The graph of one trace's versions: which count, which are heads, what two have in common."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from noema_node.model.errors import NoemaError
from noema_node.model.log.event import Event
from noema_node.model.text.trace import Doc


@dataclass(frozen=True, slots=True)
class Version:
    """An event in its trace's graph. `depth` is one more than its deepest parent's."""

    event: Event
    depth: int
    live: bool
    erased: bool
    digest: str
    arrival: int

    @property
    def rank(self) -> tuple[int, str]:
        return self.event.time, self.event.hash


class MissingPayloadError(Exception):
    """A payload that was not erased has not arrived."""


class OffloadedError(MissingPayloadError, NoemaError):
    """A payload is in a bucket that cannot be reached."""


class History(Protocol):
    def version(self, hash: str) -> Version: ...

    def find(self, hash: str) -> Version | None: ...

    def doc(self, hash: str) -> Doc | None:
        """The version's content, or None if it has none or was erased."""

    def checkpoint(self, trace_id: str) -> str:
        """What an earlier merge of this trace saved, if anything."""


@dataclass(frozen=True, slots=True)
class VersionStates:
    """What a trace's events amount to. Events without a depth wait for a parent."""

    depths: Mapping[str, int]
    void: Mapping[str, str]
    heads: frozenset[str]
    erased: frozenset[str]


def version_states(events: Sequence[Event], barred: Mapping[str, str]) -> VersionStates:
    """Work out the state of each event of one trace.

    `barred` gives those that are void for outside reasons.
    """
    ordered = list(_parents_first(events))
    depths: dict[str, int] = {}
    void: dict[str, str] = {}
    # The cortexes that lock the versions which a child of each event would build on.
    owners: dict[str, frozenset[str]] = {}
    for event in ordered:
        depths[event.hash] = 1 + max((depths[p] for p in event.parents), default=-1)
        owners[event.hash] = frozenset().union(*(owners[p] for p in event.parents))
        if reason := event.flaw or barred.get(event.hash):
            void[event.hash] = reason
        elif owners[event.hash] - {event.cortex_id}:
            void[event.hash] = "it changes a trace that another cortex has locked"
        else:
            owners[event.hash] = frozenset([event.cortex_id] if event.locked else [])

    def live(*actions: str) -> list[Event]:
        return [e for e in ordered if e.hash not in void and (not actions or e.action in actions)]

    # A forget reaches versions that it does not build on, so those locks must stop it too.
    for forget in live("forget"):
        behind = _behind(ordered, [forget])
        if any(
            e.locked and e.cortex_id != forget.cortex_id and e.hash not in behind for e in live()
        ):
            void[forget.hash] = "it forgets a trace that another cortex has locked"
    if forgets := live("forget"):
        heads = frozenset(event.hash for event in forgets)
        return VersionStates(depths, void, heads, frozenset(event.hash for event in events))
    heads = frozenset(event.hash for event in live()) - _behind(ordered, live())
    return VersionStates(depths, void, heads, frozenset(_behind(ordered, live("purge"))))


def _parents_first(events: Sequence[Event]) -> Iterator[Event]:
    lacking = {event.hash: len(event.parents) for event in events}
    children = defaultdict(list)
    for event in events:
        for parent in event.parents:
            children[parent].append(event)
    ready = [event for event in events if not event.parents]
    while ready:
        yield (event := ready.pop())
        for child in children[event.hash]:
            lacking[child.hash] -= 1
            if not lacking[child.hash]:
                ready.append(child)


def _behind(ordered: Sequence[Event], tops: Iterable[Event]) -> set[str]:
    behind = {parent for event in tops for parent in event.parents}
    for event in reversed(ordered):
        if event.hash in behind:
            behind.update(event.parents)
    return behind


def ancestry(history: History, tops: Iterable[str]) -> Iterator[Version]:
    """The given versions and all behind them that are not void, deepest first."""
    met = set(tops)
    queue = sorted((-history.version(hash).depth, hash) for hash in met)
    while queue:
        version = history.version(heapq.heappop(queue)[1])
        if version.live:
            yield version
        for parent in set(version.event.parents) - met:
            met.add(parent)
            heapq.heappush(queue, (-history.version(parent).depth, parent))


def common_ancestors(history: History, ours: Iterable[str], theirs: str) -> frozenset[str]:
    """The latest versions behind both sides. The walk ends there, however long the history."""
    left, right, stale = 1, 2, 4
    marks = dict.fromkeys(ours, left)
    marks[theirs] = marks.get(theirs, 0) | right
    queue = sorted((-history.version(hash).depth, hash) for hash in marks)
    found = set()
    while all(any(marks[h] & (side | stale) == side for _, h in queue) for side in (left, right)):
        hash = heapq.heappop(queue)[1]
        version, mark = history.version(hash), marks[hash]
        if mark == left | right and version.live:
            found.add(hash)
            mark |= stale
        for parent in version.event.parents:
            if parent not in marks:
                heapq.heappush(queue, (-history.version(parent).depth, parent))
            marks[parent] = marks.get(parent, 0) | mark
    return frozenset(found)


def concurrent(events: Sequence[Event]) -> set[str]:
    """The events that some other event of the trace neither follows nor precedes."""
    ordered = list(_parents_first(events))
    before = {event.hash: 1 << i for i, event in enumerate(ordered)}
    after = dict(before)
    for event in ordered:
        for parent in event.parents:
            before[event.hash] |= before[parent]
    for event in reversed(ordered):
        for parent in event.parents:
            after[parent] |= after[event.hash]
    return {hash for hash in before if (before[hash] | after[hash]).bit_count() < len(ordered)}
