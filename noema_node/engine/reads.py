"""Read a trace, as it is now or at a version."""

import sqlite3
from collections.abc import Iterable

from noema_node.engine.engine import Engine
from noema_node.engine.lookup import exact, find
from noema_node.engine.results import FullTrace, fields
from noema_node.model import names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.log.history import MissingPayloadError, OffloadedError
from noema_node.model.merge.fold import fold
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import entries, trace_rows
from noema_node.store.index.entries import Entry


def current(engine: Engine, row: sqlite3.Row) -> Doc:
    return Doc(row["area"], row["claim"], trace_rows.text(engine.db, row["n"]))


def at(log: EventLog, heads: Iterable[str]) -> Doc:
    try:
        doc = fold(log, heads).doc
    except OffloadedError:
        raise
    except MissingPayloadError as error:
        raise NoemaError("That version has not arrived yet. Sync, then try again.") from error
    if doc is None:
        raise NoemaError("That version was erased. `noema events ID` lists the others.")
    return doc


def get(engine: Engine, ref: str, version: str | None = None, *, own: bool = False) -> FullTrace:
    with engine.reading() as log:
        row = (own and exact(engine, ref)) or find(engine, ref)
        if version is None:
            doc, found = current(engine, row), fields(row)
            parts = frontmatter.split(doc.text)
        else:
            heads = log.named(row["id"], version)
            doc = at(log, heads)
            parts = frontmatter.split(doc.text)
            last = max(map(log.version, heads), key=lambda v: v.rank).event
            entry = Entry(row["id"], doc, fold(log, heads), log.first(row["id"]), last)
            found = fields(
                entries.describe(entry, parts) | {"path": names.join(doc.area, doc.path)}
            )
            if not trace.within(found["sensitivity"], engine.ceiling):
                raise NotFoundError(f"That version of {row['id']} is too sensitive to be shown.")
    found |= {key: trace.listed(parts, key) for key in ("derived_from", "supersedes")}
    return FullTrace(**found, body=trace.body(parts), text=doc.text)


def listed(engine: Engine, row: sqlite3.Row, key: str) -> list[str]:
    return trace.listed(frontmatter.split(current(engine, row).text), key)
