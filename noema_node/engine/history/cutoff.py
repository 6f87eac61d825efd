"""Which versions were made after a time, when the machines' clocks need not agree."""

from collections import Counter

from noema_node.engine.engine import Engine
from noema_node.model import clock
from noema_node.model.log.event import Event
from noema_node.model.text.periods import Period
from noema_node.store.db import changes
from noema_node.store.db.changes import CLOCK_SLACK_MS, Row, Who
from noema_node.store.db.event_log import EventLog


def _has_seen(event: Event, first_later: dict[str, int]) -> bool:
    seen = event.fields.get("vclock")
    counts = seen.items() if isinstance(seen, dict) else ()
    return any(type(seq) is int and seq >= first_later.get(stream, 2**60) for stream, seq in counts)


def after(engine: Engine, log: EventLog, time: int, who: Who | None = None) -> list[Row]:
    """Those that are dated later, and those whose author had by then seen one that is."""
    now = clock.now_ms() + CLOCK_SLACK_MS
    later = [*changes.newest(engine.db, Period(time + 1, now))]
    oldest = {row.stream: row for row in later if row.time > time + CLOCK_SLACK_MS}
    first_later = {stream: log.version(row.hash).event.seq for stream, row in oldest.items()}
    moved, doubted, ahead = Counter[str](), Counter[str](), set[str]()
    for row in sorted(changes.arrived_late(engine.db, time)):
        event = log.version(row.hash).event
        if _has_seen(event, first_later):
            later.append(row)
            moved[event.origin] += 1
            # An event names only some streams, so to have seen this one has to be proof too.
            first_later[row.stream] = min(event.seq, first_later.get(row.stream, event.seq))
        elif row.arrived > row.time + CLOCK_SLACK_MS:
            doubted[event.origin] += 1
    for row in (row for row in later if row.time == row.arrived):
        if (event := log.version(row.hash).event).time > row.time + CLOCK_SLACK_MS:
            ahead.add(event.origin)
    # These were logged while this machine's own clock was ahead.
    for row in changes.newest(engine.db, Period(now, clock.LAST_MS + 1)):
        later += [row] * (changes.last_arrival_before(engine.db, row.n, now) > time)
        engine.warn(
            "This machine's clock was ahead, or is behind now: some changes are dated in the "
            "future. Each counts from the change that was logged before it."
        )
    for origin in ahead:
        engine.warn(
            f"Changes from {origin} are dated after they arrived, and count from their arrival. "
            "A clock was ahead there, or on a machine that changed the same notes."
        )
    for origin, count in moved.items():
        engine.warn(
            f"The clock of {origin} was behind: {count} of its changes are dated before that time, "
            "but follow changes that are dated after it. They count as later too."
        )
    for origin, count in doubted.items():
        engine.warn(
            f"{count} changes from {origin} are dated before that time but arrived after it, and "
            "are kept. It was offline, or its clock was behind. "
            f"`noema log --by {origin}` lists them, and `noema undo VERSION` takes one back."
        )
    return [row for row in later if who is None or who.made(row)]


def heads_before(log: EventLog, trace_id: str, later: set[str]) -> tuple[set[str], set[str]]:
    """A trace's heads without these versions and all that build on them, and those left out."""
    heads, left_out = set[str](), set[str]()
    void_parents: dict[str, set[str]] = {}
    for version in sorted(log.versions(trace_id), key=lambda v: v.depth):
        event = version.event
        parents = set().union(*(void_parents.get(p, {p}) for p in event.parents))
        if not version.live:
            void_parents[event.hash] = parents
        elif event.hash in later or not left_out.isdisjoint(parents):
            left_out.add(event.hash)
        else:
            heads = heads - parents | {event.hash}
    return heads, left_out
