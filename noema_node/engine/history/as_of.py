"""A note, a folder or everything as it was: the merge of all versions made until then, anywhere."""

from collections import defaultdict
from dataclasses import replace

from noema_node.engine import lookup
from noema_node.engine.engine import Engine
from noema_node.engine.history import cutoff, reversal, selection
from noema_node.engine.history.reversal import CannotError, Target
from noema_node.model import names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.merge.fold import version_name
from noema_node.model.results import Reversal
from noema_node.model.text import periods
from noema_node.model.text.trace import Doc
from noema_node.store.db import changes
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import entries, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow


def version_at(engine: Engine, ref: str, as_of: str) -> str:
    """The name of the version that a trace had."""
    time = selection.past_time(as_of, end_of_day=True)
    with engine.reading() as log:
        row = lookup.find(engine, ref)
        own = changes.newest(engine.db, trace_id=row.id)
        # What other traces show of the clocks is not for an agent to learn.
        rows = own if engine.principal.is_agent else cutoff.after(engine, log, time)
        later = {r.hash for r in rows if r.time > time or not engine.principal.is_agent}
        if not (heads := cutoff.heads_before(log, row.id, later)[0]):
            raise NotFoundError(
                f"{row.id} was first logged after {periods.shown(time)}. If another note had its "
                "name then, give the name that that one has now."
            )
        return version_name(heads)


def restore(
    engine: Engine,
    ref: str | None,
    as_of: str,
    *,
    dry_run: bool,
    revision: str | None,
    hunks: int = 0,
) -> Reversal:
    time, later = selection.past_time(as_of, end_of_day=True), defaultdict(set)
    with engine.reading() as log:
        place, first = selection.place(engine, ref), changes.first_time(engine.db)
        if first is None or time < first:
            begun = "has no history yet" if first is None else f"began at {periods.shown(first)}"
            raise NoemaError(f"Nothing is known of that time: this cortex's log {begun}.")
        for row in cutoff.after(engine, log, time):
            # An erased trace has no path to tell whether it was in a folder.
            if place.has(row.trace_id) or (place.path and row.folder is not None):
                later[row.trace_id].add(row.hash)
        only = Filter(None, with_attachments=True, under=place.path + "/")
        is_known = [bool(place.trace_id) or not place.path or trace_rows.has_any(engine.db, only)]

    def plan(log: EventLog, row: TraceRow, now: Doc) -> Target | None:
        heads, undoes = cutoff.heads_before(log, row.id, later[row.id])
        try:
            then, waiting = (
                reversal.state_at(log, heads) if heads else (replace(now, area="trash"), ())
            )
        except CannotError:
            if place.has(row.id, now.path):
                raise
            return None
        if not place.has(row.id, now.path, then.path):
            return None
        is_known[0] = True
        return None if then.area == now.area == "trash" else Target(then, undoes, (), waiting)

    result = reversal.run(
        engine, later, plan, dry_run=dry_run, revision=revision, cutoff=time, hunks=hunks
    )
    if not is_known[0]:
        raise selection.nothing_at(ref)
    reversal.settle_held_files(engine, lambda row: place.has(row.id, row.wanted_path), result)
    return result


def recover_folder(engine: Engine, ref: str, *, dry_run: bool) -> Reversal:
    """Of several traces in the trash that had one path, the last to go comes back."""
    with engine.reading():
        place = selection.place(engine, ref)
        only = Filter(
            ("trash",), with_attachments=True, under=place.path + "/" if place.path else None
        )
        rows = trace_rows.newest(engine.db, only, None)
        by_age = sorted(
            (r for r in rows if place.has(r.id, r.wanted_path)), key=lambda r: r.changed
        )
        keys = [entries.wanted_path_key(names.join("active", row.wanted_path)) for row in by_age]
        taken = {*trace_rows.ids_wanting(engine.db, keys).values()}
    last = {row.wanted_path: row.id for row in by_age if not row.id.startswith(names.DIVERGENCE)}

    def plan(log: EventLog, row: TraceRow, now: Doc) -> Target | None:
        if names.join("active", now.path) in taken:
            raise CannotError(f"another file has its name now; `noema recover {row.id}` keeps both")
        return Target(replace(now, area="active"), ()) if now.area == "trash" else None

    result = reversal.run(engine, [*last.values()], plan, dry_run=dry_run, revision=None)
    reversal.settle_held_files(engine, lambda row: place.has(row.id, row.wanted_path), result)
    if not (result["changes"] or result["left"]):
        raise NotFoundError(
            f"Nothing in the trash is, or was in, {ref!r}. `noema list --trashed` lists it."
        )
    return result
