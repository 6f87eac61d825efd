"""Find out which client is calling, and in which repository it works."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit
from urllib.request import url2pathname

import mcp_types as types
from mcp.shared.exceptions import MCPError

_SESSION = "mcp-session-id"
_NAME_CHARS = 60
_ROOTS_SECONDS = 2
Asgi = Callable[[Any, Any, Any], Awaitable[None]]


class Client(NamedTuple):
    """`connection` tells apart two that have one name, where the protocol allows it."""

    name: str
    connection: str


def calling(ctx: Any) -> Client:
    greeting = ctx.session.client_params
    session = ctx.request.headers.get(_SESSION, "")[:1000] if ctx.request else ""
    said = greeting.client_info.name if greeting and greeting.client_info else ""
    name = (said or unquote(session.partition(":")[2]))[:_NAME_CHARS]
    return Client(name, session or name)


def naming_sessions(app: Asgi) -> Asgi:
    """On the older handshake, a client says its name only in `initialize`.

    It repeats the session id that it gets there, so the name goes into that id. The server then
    keeps no sessions, and a client outlives a restart of the node.
    """

    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        body = bytearray()

        async def receiving() -> Any:
            message = await receive()
            body.extend(message.get("body", b"")[: 100_000 - len(body)])
            return message

        async def sending(message: Any) -> None:
            if message["type"] == "http.response.start" and b"clientInfo" in body:
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    name = json.loads(body)["params"]["clientInfo"]["name"][:_NAME_CHARS]
                    session = f"{secrets.token_hex(8)}:{quote(name)}".encode()
                    message["headers"] = [*message["headers"], (_SESSION.encode(), session)]
            await send(message)

        await app(scope, receiving, sending)

    return wrapped


async def workspace_folders(ctx: Any) -> list[str]:
    """The client's roots, if it has any and answers soon."""
    greeting = ctx.session.client_params
    if not (greeting and greeting.capabilities.roots and ctx.session.can_send_request):
        return []
    try:
        async with asyncio.timeout(_ROOTS_SECONDS):
            said = await ctx.session.send_request(types.ListRootsRequest(), types.ListRootsResult)
    except (TimeoutError, MCPError, ValueError):
        return []
    return [url2pathname(urlsplit(str(root.uri)).path) for root in said.roots[:20]]
