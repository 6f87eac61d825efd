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
from noema_node.store.config import vault
from noema_node.store.db import changes
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter


class Place(NamedTuple):
    """One trace, or else a path that is or was a folder or a file. With neither, everything."""

    trace_id: str = ""
    path: str = ""

    def has(self, trace_id: str, *paths: str) -> bool:
        if self.trace_id:
            return trace_id == self.trace_id
        return not self.path or any(f"{path}/".startswith(self.path + "/") for path in paths)


def place(engine: Engine, ref: str | None) -> Place:
    """A folder counts before a note that merely has its name."""
    if not ref:
        return Place()
    if row := lookup.exact(engine, ref, engine.access):
        return Place(row.id.removeprefix(names.DIVERGENCE))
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
    """A machine's name is the one that it was admitted with."""
    if not name:
        return None
    if not names.is_utf8(name):
        raise NoemaError("That name is not UTF-8. `noema log` shows who has changed something.")
    firsts = changes.first_events_of_streams(engine.db).items()
    return changes.Who(
        name, [s for s, h in firsts if log.version(h).event.origin.lower() == name.lower()]
    )


def version(engine: Engine, name: str) -> changes.Row:
    """The one version that the start of a hash names, in a trace that the principal may read."""
    found = changes.starting_with(engine.db, name) if re.fullmatch("[0-9a-f]{4,64}", name) else []
    if engine.principal.is_agent:
        found = [row for row in found if lookup.readable(engine, row.trace_id)]
    if len(found) != 1:
        problem = "Several versions begin with" if found else "There is no version"
        raise NotFoundError(f"{problem} {name!r}. `noema log` lists them.")
    return found[0]


def past_time(text: str, *, end_of_day: bool) -> int:
    """A day stands for its end or for its start."""
    now = clock.now_ms()
    start, end = periods.of_option(text, now)
    time = end - 1 if end_of_day and end - start > 1000 else start
    if time > now:
        why = "is in the future" if start > now else "means the end of today, which has not come"
        raise NoemaError(f"{text!r} {why}. It is now {periods.shown(now)} on this machine.")
    return time
