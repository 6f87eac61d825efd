"""What may stay of a segment that cannot be rewritten from the log, which lacks some of it."""

from noema_node.engine.engine import Engine
from noema_node.engine.receive_events import IncomingEvent
from noema_node.store.db import log_queries
from noema_node.sync.bucket.segments import Contents


def redact(engine: Engine, contents: Contents, *, allow_deltas: bool) -> Contents:
    """The same events, without the payloads that are erased or that no node would accept.

    Every header stays, even a refused one: another node may trust its key, or have the events
    before it. If a payload is wanted after all, a writer that has it uploads it again.
    """
    events = contents.events
    trace_ids = {event.trace_id for event, *_ in events if event.trace_id}
    with engine.reading() as log:
        # A forget also covers versions that this log has never stored. A purge covers only those
        # that it builds on, which are all here once it has taken effect.
        forgotten = set(filter(log.is_forgotten, trace_ids))
        erased = log_queries.erased_payloads(engine.db, trace_ids)

    def may_stay(event: IncomingEvent) -> bool:
        trace_id, hash = event.event.trace_id, event.event.payload_hash
        return event.intact and trace_id not in forgotten and (trace_id, hash) not in erased

    # A delta's base may be about to leave the bucket. One that could not be applied has to stay.
    with_erasures = {trace_id for trace_id, _ in erased}
    deltas = {
        one.event.hash: contents.deltas[one.event.hash]
        for one in filter(may_stay, events)
        if one.event.hash in contents.deltas
        and (one.payload is None or (allow_deltas and one.event.trace_id not in with_erasures))
    }
    kept = [e if may_stay(e) else IncomingEvent(e.event, None, True) for e in events]
    return Contents(kept, deltas)
