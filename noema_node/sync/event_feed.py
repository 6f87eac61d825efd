"""The signed log for a principal, without the text of what it may not read."""

from typing import Any

from noema_node.engine.engine import Engine
from noema_node.model.log.event import decode, read_payload
from noema_node.model.results import EventPage
from noema_node.store.index import trace_rows
from noema_node.sync import protocol


def page(engine: Engine, request: dict[str, Any]) -> EventPage:
    with engine.reading():
        cursor_prefix, access = f"mcp{engine.inode}", engine.access
        answer = protocol.answer(
            engine, protocol.Request.read(request, cursor_prefix), cursor_prefix
        )
        shown = []
        for item in answer["events"]:
            event = decode(item["header"], item["signature"])
            doc = read_payload(event, (item["payload"] or "").encode())
            row = trace_rows.row(engine.db, event.trace_id)
            if not (access.may_read_version(doc, row) if doc else access.reads_everything):
                item["payload"] = None
            # Even a header names its trace by an id that is made of the title.
            if access.may_read(row) if row else access.reads_everything or not event.trace_id:
                shown.append(item)
        answer["events"] = shown
    return answer
