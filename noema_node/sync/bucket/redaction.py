"""What may stay of a segment that cannot be rewritten from the log, which lacks some of it."""

from collections.abc import Sequence

from noema_node.engine.engine import Engine
from noema_node.engine.receive_events import IncomingEvent
from noema_node.store.db import log_queries


def redact(engine: Engine, events: Sequence[IncomingEvent]) -> list[IncomingEvent]:
    """The same events, without the payloads that are erased or that no node would accept.

    Every header stays, even a refused one: another node may trust its key, or have the events
    before it. If a payload is wanted after all, a writer that has it uploads it again.
    """
    trace_ids = {event.trace_id for event, *_ in events if event.trace_id}
    with engine.reading() as log:
        # A forget also covers versions that this log has never stored. A purge covers only those
        # that it builds on, which are all here once it has taken effect.
        forgotten = set(filter(log.is_forgotten, trace_ids))
        erased = log_queries.erased_payloads(engine.db, trace_ids)

    def may_stay(event: IncomingEvent) -> bool:
        trace_id, hash = event.event.trace_id, event.event.payload_hash
        return event.intact and trace_id not in forgotten and (trace_id, hash) not in erased

    return [e if may_stay(e) else IncomingEvent(e.event, None, True) for e in events]
