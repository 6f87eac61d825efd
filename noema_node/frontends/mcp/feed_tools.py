"""The first two federation routes as tools, for MCP over HTTP."""

from typing import Any

from noema_node.api import results
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.schema import Toolbox, mapping, number, text

feed_tools = Toolbox()


@feed_tools.reading()
def cortex_identity(agent: Agent) -> results.Identity:
    """Show this cortex's id, name, public key and vector clock."""
    return agent.reader.identity()


@feed_tools.reading(
    have=mapping("A vector clock: {stream: seq}."),
    after=text("`next` from the page before."),
    limit=number("The default is 20.", 1, 1000),
)
def sync_events(agent: Agent, **request: Any) -> results.EventPage:
    """Read the signed event log. It is for programs that mirror a cortex."""
    return agent.reader.sync_events(**request)
