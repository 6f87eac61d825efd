"""What changed, when and by whom, newest first."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice

from noema_node.engine.engine import Engine
from noema_node.engine.history import selection
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge.fold import version_name
from noema_node.model.results import Activity, Change
from noema_node.model.text import frontmatter, periods, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db import changes
from noema_node.store.db.changes import Row
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter

# Saves of one note that are this close are one piece of work, and so are changes of many notes.
_SAVES_MS, _BULK_MS = 600_000, 5000
_FEWEST_IN_BULK = 5
# The most changes that one page of activity sums up.
_PAGE = 2000


def _doc(log: EventLog, hash: str) -> Doc | None:
    """None if it is erased, or not on this machine."""
    with suppress(MissingPayloadError):
        return log.doc(hash)
    return None


def _docs(log: EventLog, row: Row) -> tuple[Doc | None, Doc | None]:
    """A version, and the one before it if that had another path."""
    event, doc = log.version(row.hash).event, _doc(log, row.hash)
    # Only the first release leaves a move unmarked, and it names no actor.
    parents = event.parents if doc and (row.moved or not row.actor) else ()
    earlier = [one for parent in parents if (one := _doc(log, parent))]
    is_moved = doc and earlier and all(one.path != doc.path for one in earlier)
    return doc, earlier[0] if is_moved else None


def _rows(
    engine: Engine,
    log: EventLog,
    ref: str | None,
    since: str | None,
    until: str | None,
    by: str | None,
    before: tuple[int, int] | None = None,
) -> Iterator[Row]:
    place, access = selection.place(engine, ref or None), engine.access
    place = selection.Place(place.trace_id) if place.trace_id else place
    if since:
        selection.past_time(since, end_of_day=False)
    anything = Filter(None, with_attachments=True)
    rows = changes.newest(
        engine.db,
        periods.between(since, until, clock.now_ms()),
        selection.who(engine, log, by or None),
        trace_id=place.trace_id,
        only=access.listable(anything) if engine.principal.is_agent else None,
        folder=place.path and place.path + "/",
        before=before,
    )
    is_known = not place.path or before or since or until or by
    for row in rows:
        is_elsewhere = not place.has(row.trace_id, (row.folder or "") + "x")
        if is_elsewhere or engine.principal.is_agent:
            doc, old = _docs(log, row)
            docs = [d for d in (doc, old) if d and access.may_read_version(d, None)]
            if doc not in docs or (
                is_elsewhere and not place.has(row.trace_id, *(d.path for d in docs))
            ):
                continue
        is_known = True
        yield row
    if not is_known:
        raise selection.nothing_at(ref)


def _change(engine: Engine, log: EventLog, row: Row) -> Change:
    event, (doc, old) = log.version(row.hash).event, _docs(log, row)
    is_renamed = bool(old)
    old = old if old and engine.access.may_read_version(old, None) else None
    if doc:
        parts = frontmatter.split(doc.text if names.is_note(doc.path) else "")
        path, title = names.join(doc.area, doc.path), trace.title(parts, doc.path)
    else:
        now = trace_rows.row(engine.db, row.trace_id)
        path, title = (now.path, now.title) if now else ("", "")
    if event.time > row.time + changes.CLOCK_SLACK_MS:
        engine.warn(
            f"Changes from {event.origin} are dated after they arrived, so a clock is or was wrong "
            "there, or on a machine that changed the same notes. They count from when they arrived."
        )
    return {
        "time": clock.to_iso(row.time, "milliseconds"),
        "action": "rename" if is_renamed and event.action == "update" else event.action,
        "path": path,
        "old_path": names.join(old.area, old.path) if old else None,
        "title": title,
        "id": row.trace_id,
        "version": version_name([row.hash]),
        "origin": event.origin,
        "actor": event.actor,
    }


def listed(
    engine: Engine,
    ref: str | None,
    since: str | None,
    until: str | None,
    by: str | None,
    start: int,
    end: int | None,
) -> list[Change]:
    with engine.reading() as log:
        rows = islice(_rows(engine, log, ref, since, until, by), start, end)
        return [_change(engine, log, row) for row in rows]


def _goes_on(run: list[Row], row: Row, is_one_note: bool) -> bool:
    last = run[-1]
    if (row.stream, row.actor) != (last.stream, last.actor):
        return False
    is_save = is_one_note and row.trace_id == last.trace_id and _is_edit(row) and _is_edit(last)
    return last.time - row.time <= (_SAVES_MS if is_save else _BULK_MS)


def _is_edit(row: Row) -> bool:
    return row.action in ("create", "update") and not row.moved


def _runs(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """A few notes that changed together are still shown one by one."""

    def parted(run: list[Row]) -> Iterator[list[Row]]:
        if len({row.trace_id for row in run}) >= _FEWEST_IN_BULK:
            yield run
        else:
            for _, some in groupby(run, lambda row: row.trace_id if _is_edit(row) else row.n):
                yield [*some]

    run, is_one_note = list[Row](), True
    for row in rows:
        if run and not _goes_on(run, row, is_one_note):
            yield from parted(run)
            run, is_one_note = [], True
        run.append(row)
        is_one_note &= row.trace_id == run[0].trace_id
    yield from parted(run)


def activity(
    engine: Engine,
    ref: str | None,
    since: str | None,
    until: str | None,
    by: str | None,
    limit: int,
    after: str | None,
) -> list[Activity]:
    if not (cursor := re.fullmatch(r"(?:(-?[0-9]{1,18})\.([0-9]{1,18}))?", after or "")):
        raise NoemaError("`after` is the `next` of an earlier row.")
    with engine.reading() as log:
        before = (int(cursor[1]), int(cursor[2])) if after else None
        rows = _rows(engine, log, ref, since, until, by, before)
        found = [_summed(engine, log, run) for run in islice(_runs(islice(rows, _PAGE)), limit + 1)]
        if 0 < len(found) <= limit and next(rows, None) is None:
            found[-1]["next"] = None
        return found[:limit]


def _summed(engine: Engine, log: EventLog, run: list[Row]) -> Activity:
    newest, notes = _change(engine, log, run[0]), len({row.trace_id for row in run})
    if notes > 1:
        kinds = {"rename" if row.moved and row.action == "update" else row.action for row in run}
        folder = posixpath.commonpath([*{row.folder or "" for row in run}])
        newest |= {
            "path": names.join("active", folder and folder + "/"),
            "old_path": None,
            "title": "",
            "id": "",
        }
        newest["action"] = kinds.pop() if len(kinds) == 1 else "change"
    elif run[-1].action == "create":
        newest["action"] = "create"
    return {
        **newest,
        "start": clock.to_iso(run[-1].time, "milliseconds"),
        "notes": notes,
        "versions": [row.hash[:12] for row in run],
        "next": f"{run[-1].time}.{run[-1].n}",
    }
