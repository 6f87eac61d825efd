"""Which of a cortex and its private one has a trace."""

from noema_node.engine import lookup
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan


def of(engine: Engine, ref: str) -> list[Engine]:
    """The one with the newer copy comes first. If neither has the trace, it is `engine`.

    Both have the handoff of a session that went on after a team was formed.
    """
    if not (private := engine.private):
        return [engine]
    rescan.before_read(private)
    with engine.reading(), private.reading():
        own = lookup.exact(engine, ref, engine.access)
        if own and (copy := lookup.readable(private, own.id)) and own.id == ref:
            return [engine, private] if own.updated > copy.updated else [private, engine]
        is_private = not own and (
            lookup.readable(private, ref)
            or (lookup.has_match(private, ref) and not lookup.has_match(engine, ref))
        )
    return [private if is_private else engine]
