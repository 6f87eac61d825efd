"""The HTTP routes, and who may reach them."""

import ipaddress
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from ..federation.endpoint import Endpoint
from ..federation.http import ROUTE, decode, encode
from ..federation.protocol import BadMessageError, Message, RefusedError
from ..model import limits
from ..model.errors import NoemaError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False


def reply(message: Message, status: int = 200) -> web.Response:
    return web.Response(body=encode(message), status=status, content_type="application/json")


def refuse(status: int, reason: str) -> web.Response:
    return reply({"error": reason}, status)


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Keep web pages out: a browser names a foreign host or origin, or cannot send JSON."""
    origin = request.headers.get("Origin")
    if not _names_loopback("//" + request.host):
        return refuse(403, "Without TLS this node answers only to a loopback address")
    if origin is not None and origin != f"{request.scheme}://{request.host}":
        return refuse(403, "This node does not answer to web pages")
    if request.method == "POST" and request.content_type != "application/json":
        return refuse(415, "Send JSON, with Content-Type: application/json")
    if (request.content_length or 0) > limits.MESSAGE_BYTES:
        return refuse(413, _TOO_LARGE)
    return await handler(request)


_TOO_LARGE = "The request is over the limit of 32 MiB"


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        return refuse(413, _TOO_LARGE)
    except (BadMessageError, web.RequestPayloadError) as error:
        return refuse(400, f"The request breaks the protocol: {error}")
    except RefusedError as error:
        return refuse(403, str(error))
    except NoemaError as error:
        return refuse(503, f"The node has a problem: {error}")


def _posted(route: Callable[[Message], Awaitable[Message]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return reply(await route(decode(await request.read())))

    return handle


def make_app(local: Endpoint) -> web.Application:
    async def identity(_: web.Request) -> web.Response:
        return reply(await local.cortex_identity())

    async def end_polls(_: web.Application) -> None:
        local.closing = True
        local.ring()

    app = web.Application(middlewares=[_guard, _explain], client_max_size=limits.MESSAGE_BYTES)
    app.router.add_get(ROUTE + "cortex_identity", identity)
    app.router.add_post(ROUTE + "sync_events", _posted(local.sync_events))
    app.router.add_post(ROUTE + "offer_events", _posted(local.offer_events))
    app.on_shutdown.append(end_polls)
    return app
