"""Find out which client is calling over HTTP."""

import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from noema_node.frontends.mcp.methods import NAME_CHARS, Client

_SESSION = "mcp-session-id"
Asgi = Callable[[Any, Any, Any], Awaitable[None]]


def calling(ctx: Any) -> Client:
    greeting = ctx.session.client_params
    session = ctx.request.headers.get(_SESSION, "")[:1000] if ctx.request else ""
    said = greeting.client_info.name if greeting and greeting.client_info else ""
    name = (said or unquote(session.partition(":")[2]))[:NAME_CHARS]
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
                    name = json.loads(body)["params"]["clientInfo"]["name"][:NAME_CHARS]
                    session = f"{secrets.token_hex(8)}:{quote(name)}".encode()
                    message["headers"] = [*message["headers"], (_SESSION.encode(), session)]
            await send(message)

        await app(scope, receiving, sending)

    return wrapped
