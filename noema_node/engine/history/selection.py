"""Read what a person names: a note or a folder, a version, a machine or an actor."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from noema_node.engine import lookup
from noema_node.engine.engine import Engine
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.text import periods
from noema_node.model.text.periods import Period
from noema_node.store.config import vault
from noema_node.store.db import changes
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter


class Place(NamedTuple):
    """A trace, and whatever is or was at a path or in it. With neither, everything."""

    trace_id: str = ""
    path: str = ""

    def has(self, trace_id: str, *paths: str) -> bool:
        is_there = any(f"{path}/".startswith(self.path + "/") for path in paths)
        return trace_id == self.trace_id or is_there or not any(self)


def place(engine: Engine, ref: str | None) -> Place:
    """A folder counts before a note that merely has its name."""
    if ref is None:
        return Place()
    if not ref:
        raise NoemaError("The path is empty. To mean everything, leave it out.")
    if row := lookup.exact(engine, ref, engine.access):
        return Place(row.id.removeprefix(names.DIVERGENCE), row.wanted_path * (ref != row.id))
    notes = vault.folder_of(engine.root).as_posix()
    here = "" if "\0" in ref else os.path.realpath(ref).replace(os.sep, "/")
    if here == notes or (ref == "." and not here.startswith(notes + "/")):
        return Place()
    typed = [here.removeprefix(notes + "/")] * here.startswith(notes + "/")
    typed += [ref, ref.removeprefix(names.join("active", ""))] * (not os.path.isabs(ref))
    folders = [names.as_folder(one) for one in typed if not one.startswith("..")]
    for folder in folders:
        only = engine.access.readable(Filter(None, with_attachments=True, under=folder))
        if trace_rows.has_any(engine.db, only):
            return Place(path=folder[:-1])
    with suppress(NotFoundError):
        if not ref.endswith("/"):
            return Place(lookup.find(engine, ref).id)
    if not folders or lookup.has_match(engine, ref):
        return Place(lookup.find(engine, ref).id)
    return Place(path=folders[0 if typed[0] != ref else -1][:-1])


def nothing_at(ref: str | None) -> NotFoundError:
    return NotFoundError(f"There is no note or folder {ref!r}, and the history has none.")


def who(engine: Engine, log: EventLog, name: str | None) -> changes.Who | None:
    """A machine's name is the one that it was admitted with. `cli@laptop` names both."""
    if name is None:
        return None
    if not name or not names.is_utf8(name):
        raise NoemaError("That name is empty or not UTF-8. `noema log` shows the names.")
    firsts = changes.first_events_of_streams(engine.db).items()
    origins = {stream: log.version(hash).event.origin.lower() for stream, hash in firsts}
    actor, _, machine = name.rpartition("@")
    both = bool(actor) and machine.lower() in origins.values()
    streams = [s for s, origin in origins.items() if origin == (machine if both else name).lower()]
    return changes.Who(actor if both else name, streams, both)


def version(engine: Engine, name: str) -> changes.Row:
    """The one version that the start of a hash names, in a trace that the principal may read."""
    found = changes.starting_with(engine.db, name) if re.fullmatch("[0-9a-f]{4,64}", name) else []
    if engine.principal.is_agent:
        found = [row for row in found if lookup.readable(engine, row.trace_id)]
    if len(found) != 1:
        problem = "Several versions begin with" if found else "There is no version"
        raise NotFoundError(f"{problem} {name!r}. `noema log` lists them.")
    return found[0]


def versions(engine: Engine, name: str) -> list[changes.Row]:
    """One version, or for `FIRST..LAST` all that their author made between them, newest first."""
    start, is_range, end = name.partition("..")
    first, last = version(engine, start), version(engine, end if is_range else start)
    if (first.stream, first.actor) != (last.stream, last.actor) or first.order > last.order:
        raise NoemaError(f"{name} is no row of `noema log`. Name each version, or use --since.")
    period, who = Period(first.time, last.time + 1), changes.Who(first.actor, [first.stream], True)
    rows = changes.newest(engine.db, period, who) if first != last else [first]
    return [row for row in rows if first.order <= row.order <= last.order]


def past_time(text: str, *, end_of_day: bool) -> int:
    """A day stands for its end or for its start."""
    now = clock.now_ms()
    start, end = periods.of_option(text, now)
    time = end - 1 if end_of_day and end - start > 1000 else start
    if time > now:
        why = "is in the future" if start > now else "means the end of today, which has not come"
        raise NoemaError(f"{text!r} {why}. It is now {periods.shown(now)} on this machine.")
    return time
