"""The first two federation routes as tools, for MCP over HTTP."""

from typing import Any

from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.schema import Result, Toolbox, mapping, number, text
from noema_node.model.log.event import decode, read_payload
from noema_node.model.text import frontmatter, trace
from noema_node.store.index import trace_rows
from noema_node.sync import protocol

feed_tools = Toolbox()


@feed_tools.reading()
def cortex_identity(agent: Agent) -> Result:
    """Show this cortex's id, name, public key and vector clock."""
    return protocol.identity(agent.reader._engine)


@feed_tools.reading(
    have=mapping("A vector clock: {stream: seq}."),
    after=text("`next` from the page before."),
    limit=number("The default is 20.", 1, protocol.PAGE_EVENTS),
)
def sync_events(agent: Agent, limit: int = 20, **request: Any) -> Result:
    """Read the signed event log. It is for programs that mirror a cortex."""
    engine = agent.reader._engine
    cursor_prefix = f"mcp{engine.inode}"
    answer = protocol.answer(
        engine, protocol.Request.read(request | {"limit": limit}, cursor_prefix), cursor_prefix
    )
    with engine.reading():
        for item in answer["events"]:
            event = decode(item["header"], item["signature"])
            doc = read_payload(event, (item["payload"] or "").encode())
            row = trace_rows.row(engine.db, event.trace_id)
            level = trace.sensitivity(frontmatter.split(doc.text)) if doc else "restricted"
            if not trace.within(level, engine.ceiling) or (row and not engine.may_show(row)):
                item["payload"] = None
    return answer
