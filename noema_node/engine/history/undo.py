"""Take back chosen versions, and keep what was changed after them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from noema_node.engine import reads
from noema_node.engine.engine import Engine
from noema_node.engine.history import cutoff, reversal, selection
from noema_node.engine.history.reversal import CannotError, Target
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import EDITOR
from noema_node.model.log.history import Version
from noema_node.model.merge import overlay
from noema_node.model.merge.fold import version_name
from noema_node.model.results import Reversal
from noema_node.model.text import periods
from noema_node.model.text.trace import Doc
from noema_node.store.db import changes
from noema_node.store.db.event_log import EventLog
from noema_node.store.index.trace_rows import TraceRow


def _runs(log: EventLog, trace_id: str, chosen: Collection[str]) -> Iterator[list[Version]]:
    """The chosen versions that are still in effect, newest first, and those in a row together.

    An undo that is chosen together with all that it took back stays, as on a second run.
    """
    names_chosen, undone, run = {hash[:12] for hash in chosen}, set[str](), list[Version]()
    later = log.versions(trace_id, min(log.version(hash).depth for hash in chosen))
    for version in sorted(later, key=lambda v: (v.depth, v.rank), reverse=True):
        event = version.event
        if not version.live or event.hash[:12] in undone:
            continue
        if event.hash not in chosen or (event.undoes and names_chosen.issuperset(event.undoes)):
            undone.update(event.undoes)
            continue
        if run and run[-1].event.parents != (event.hash,):
            yield run
            run = []
        run.append(version)
    yield from [run] if run else ()


def _without(log: EventLog, run: list[Version], now: Doc, row: TraceRow) -> Doc:
    from noema_node.model.merge.revert import reverted

    last, first = run[0].event, run[-1].event
    after, _ = reversal.state_at(log, [last.hash])
    if first.parents:
        before, waiting = reversal.state_at(log, first.parents)
        # It ended a divergence, which cannot be opened again. So both sides go into the note.
        if sides := [
            reads.at(log, first.parents, head) for head in waiting if names.is_note(now.path)
        ]:
            before = replace(before, text=overlay.union(before, sides))
    elif log.first(row.id).hash != first.hash:
        raise CannotError("it was also made on another machine, and the two were merged")
    elif (now.text, now.path) != (after.text, after.path) and now.area != "trash":
        raise CannotError("someone else has changed it since it was made")
    else:
        return replace(now, area="trash")
    if (doc := reverted(last, before, after, now)) is None:
        raise CannotError("a later change is in the same place")
    return doc


def _planner(chosen: dict[str, set[str]]) -> reversal.Planner:
    def plan(log: EventLog, row: TraceRow, doc: Doc) -> Target:
        runs, left, waiting = [*_runs(log, row.id, chosen[row.id])], [], None
        # A side of a divergence is taken back by showing the other sides without it.
        sides = [run for run in runs if row.diverged and run[0].event.hash in row.heads]
        heads, undoes = (
            cutoff.heads_before(log, row.id, {v.event.hash for run in sides for v in run})
            if sides
            else (set(), set())
        )
        if sides:
            doc, waiting = (
                reversal.state_at(log, heads) if heads else (replace(doc, area="trash"), ())
            )
        rest = [run for run in reversed(runs) if run[0].event.hash not in undoes]
        while rest:
            run = rest.pop()
            try:
                doc = _without(log, run, doc, row)
                undoes.update(version.event.hash for version in run)
            except CannotError as error:
                # One clash should not keep the others. A new note stays whole, or goes whole.
                if len(run) > 1 and run[-1].event.parents:
                    rest += run[len(run) // 2 :], run[: len(run) // 2]
                else:
                    left.append(f"version {version_name([run[0].event.hash])} stays: {error}")
        return Target(doc, undoes, left, waiting)

    return plan


def _was_there(log: EventLog, row: changes.Row, time: int) -> bool:
    """Whether it only logged a file that is older than that time, as adopting a folder does."""
    if (row.action, row.actor) != ("create", EDITOR):
        return False
    event = log.version(row.hash).event
    return (
        event.mtime is not None and event.mtime + clock.COARSEST_FILE_TIME_MS < time <= event.time
    )


def undo(
    engine: Engine,
    versions: Sequence[str],
    since: str | None,
    until: str | None,
    by: str | None,
    *,
    dry_run: bool,
    revision: str | None,
    hunks: int = 0,
) -> Reversal:
    if bool(versions) == bool(since) or (versions and (by, until) != (None, None)):
        raise NoemaError("Give the versions to take back, or else `--since` and perhaps `--by`.")
    start = selection.past_time(since, end_of_day=False) if since else None
    with engine.reading() as log:
        if start is None:
            rows = [row for name in versions for row in selection.versions(engine, name)]
        else:
            who = selection.who(engine, log, by)
            if who and not next(changes.newest(engine.db, None, who), None):
                raise NoemaError(
                    f"Nothing was ever changed by {by!r}. `noema log` shows the names."
                )
            period = periods.between(clock.to_iso(start, "milliseconds"), until, clock.now_ms())
            assert period
            later = cutoff.after(engine, log, start - 1, who)
            rows = [r for r in later if r.time < period.end and not _was_there(log, r, start)]
    chosen = defaultdict(set)
    for row in rows:
        chosen[row.trace_id].add(row.hash)
    result = reversal.run(
        engine,
        chosen,
        _planner(chosen),
        dry_run=dry_run,
        revision=revision,
        cutoff=start,
        hunks=hunks,
    )
    own = engine.settings.name.lower()
    if since and not until and (by or own).lower() in (own, EDITOR, f"{EDITOR}@{own}"):
        reversal.settle_held_files(engine, lambda row: True, result)
    return result
