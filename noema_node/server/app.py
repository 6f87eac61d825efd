"""The HTTP routes."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from ..federation.endpoint import Endpoint
from ..federation.http import ROUTE, decode, encode
from ..federation.protocol import BadMessageError, Message, RefusedError
from ..model import limits
from ..model.errors import NoemaError
from .door import Door
from .mcp_http import McpRoute

_TOO_LARGE = "The request is over the limit of 32 MiB"


def reply(message: Message, status: int = 200) -> web.Response:
    return web.Response(body=encode(message), status=status, content_type="application/json")


def refuse(status: int, reason: str) -> web.Response:
    return reply({"error": reason}, status)


def _guard(door: Door) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        refusal = door.refusal(request)
        # A web page cannot send JSON to another origin without asking first.
        if not refusal and request.method == "POST" and request.content_type != "application/json":
            refusal = 415, "Send JSON, with Content-Type: application/json"
        if not refusal and (request.content_length or 0) > limits.MESSAGE_BYTES:
            refusal = 413, _TOO_LARGE
        if refusal is None:
            return await handler(request)
        response = refuse(*refusal)
        response.force_close()
        if response.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    return guard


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


def make_app(local: Endpoint, door: Door, mcp: McpRoute) -> web.Application:
    async def identity(_: web.Request) -> web.Response:
        return reply(await local.cortex_identity())

    async def end_polls(_: web.Application) -> None:
        local.closing = True
        local.ring()

    app = web.Application(
        middlewares=[_guard(door), _explain], client_max_size=limits.MESSAGE_BYTES
    )
    app.router.add_get(ROUTE + "cortex_identity", identity)
    app.router.add_post(ROUTE + "sync_events", _posted(local.sync_events))
    app.router.add_post(ROUTE + "offer_events", _posted(local.offer_events))
    app.router.add_post("/mcp", mcp.handle)
    app.on_shutdown.append(end_polls)
    app.on_cleanup.append(mcp.close)
    return app
