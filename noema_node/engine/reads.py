"""Read a trace, as it is now or at a version."""

from collections.abc import Iterable

from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.engine.lookup import exact, find
from noema_node.engine.results import FullTrace, fields
from noema_node.model import attachment, names
from noema_node.model.errors import NoemaError
from noema_node.model.log.history import MissingPayloadError, OffloadedError
from noema_node.model.merge.fold import fold
from noema_node.model.merge.state import State
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import trace_rows
from noema_node.store.index.entries import Entry
from noema_node.store.index.trace_rows import TraceRow


def current(engine: Engine, row: TraceRow) -> Doc:
    return Doc(row.area, row.wanted_path, trace_rows.text(engine.db, row.n))


def at(log: EventLog, heads: Iterable[str], first: str = "") -> Doc:
    """Where the heads clash, `first` is shown, or else the newest."""
    doc = state_at(log, heads, first).doc
    assert doc
    return doc


def state_at(log: EventLog, heads: Iterable[str], first: str = "") -> State:
    try:
        state = fold(log, heads, first)
    except OffloadedError:
        raise
    except MissingPayloadError as error:
        raise NoemaError("That version has not arrived yet. Sync, then try again.") from error
    if state.doc is None:
        raise NoemaError("That version was erased. `noema events ID` lists the others.")
    return state


def get(
    engine: Engine, ref: str, version: str | None = None, access: Access | None = None
) -> FullTrace:
    with engine.reading() as log:
        access = access or engine.access
        row = find(engine, ref, access=access)
        if version is None:
            return _full(row, current(engine, row).text)
        heads = log.named(row.id, version)
        doc = (state := state_at(log, heads)).doc
        assert doc
        access.require_version(row, doc)
        last = max(map(log.version, heads), key=lambda v: v.rank).event
        entry = Entry(row.id, doc, state, log.first(row.id), last)
        return _full(trace_rows.unstored(entry), doc.text)


def written(engine: Engine, trace_id: str) -> FullTrace:
    """What a write left. A writer that may not read it is told where it is, without the text."""
    with engine.reading():
        row = exact(engine, trace_id) or find(engine, trace_id)
        return _full(row, current(engine, row).text if engine.access.may_read(row) else "")


def _full(row: TraceRow, text: str) -> FullTrace:
    if names.is_attachment_id(row.id):
        text = text and f"An attachment of {attachment.readable_size(row.size)}: {row.path}\n"
    parts = frontmatter.split(text)
    return FullTrace(
        **fields(row),
        derived_from=trace.listed(parts, "derived_from"),
        supersedes=trace.listed(parts, "supersedes"),
        body=trace.body(parts),
        text=text,
        amends=parts.scalar("amends") or None,
    )


def listed(engine: Engine, row: TraceRow, key: str) -> list[str]:
    return trace.listed(frontmatter.split(current(engine, row).text), key)
