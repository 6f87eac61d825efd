"""The HTTP routes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Protocol

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from noema_node.model import limits
from noema_node.model.errors import NoemaError
from noema_node.model.team.member import Member
from noema_node.node import metrics
from noema_node.node.authentication import JOIN, Authenticator, Refusal
from noema_node.node.connection_limits import ConnectionLimiter
from noema_node.store.config.cortex_md import AgentKey
from noema_node.store.db import streams
from noema_node.sync import block_protocol, lean_pages
from noema_node.sync.http import resuming
from noema_node.sync.http.client import BINARY, ROUTE, decode, encode
from noema_node.sync.local_node import LocalNode
from noema_node.sync.protocol import BadMessageError, Message, RefusedError, field, text_in
from noema_node.sync.team import invitations

log = logging.getLogger("noema")

_TOO_LARGE = "The request is over the limit of 32 MiB"
_MEMBER = web.RequestKey[Member | None]("member")
_AGENT = web.RequestKey[AgentKey | None]("agent")
_JOIN_BYTES = 128 * 1024


class McpRoute(Protocol):
    """What a front end gives the node to serve at `/mcp`, to callers that are authenticated."""

    async def handle(self, request: web.Request, key: AgentKey | None) -> web.StreamResponse: ...

    async def close(self, app: web.Application) -> None: ...


def reply(message: Message, status: int = 200) -> web.Response:
    return web.Response(body=encode(message), status=status, content_type="application/json")


def _binary_reply(request: web.Request, body: bytes) -> web.Response:
    rest, headers = resuming.remainder(body, request.headers)
    return web.Response(body=rest, headers=headers, content_type=BINARY)


def refuse(status: int, reason: str) -> web.Response:
    response = reply({"error": reason}, status)
    response.force_close()
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _malformed(request: web.Request) -> Refusal | None:
    # A web page cannot send either of these types to another origin without asking first.
    kind = BINARY if request.path == ROUTE + "put_blocks" else "application/json"
    is_lean = request.path == ROUTE + "offer_events" and request.content_type == BINARY
    if request.method == "POST" and request.content_type != kind and not is_lean:
        return Refusal(415, f"Send it with Content-Type: {kind}")
    return (
        Refusal(413, _TOO_LARGE) if (request.content_length or 0) > limits.MESSAGE_BYTES else None
    )


def _guard(authenticator: Authenticator, limiter: ConnectionLimiter) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        member = request[_MEMBER] = await authenticator.member(request)
        agent = request[_AGENT] = await authenticator.agent(request)
        if refusal := authenticator.refusal(request, member, agent) or _malformed(request):
            return refuse(*refusal)
        if request.path != JOIN:
            limiter.mark_authenticated(request.get_extra_info("peername") or ("", 0))
        response = await handler(request)
        # A long poll may have been woken by the very event that revokes its caller.
        if (
            member
            and not response.prepared
            and (
                refusal := authenticator.refusal(
                    request, await authenticator.member(request), agent
                )
            )
        ):
            return refuse(*refusal)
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


def _signed(message: Message, member: Member | None) -> Message:
    """A member is who its certificate says, whatever its message does."""
    known = {"id": member.id, "name": member.name} if member else {}
    return message | {"from": field(message, "from", dict, {}) | known}


def make_app(
    local: LocalNode, authenticator: Authenticator, limiter: ConnectionLimiter, mcp: McpRoute | None
) -> web.Application:
    def posted(route: Callable[[Message], Awaitable[Message]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            message = _signed(decode(await request.read()), request[_MEMBER])
            return reply(await route(message))

        return handle

    pieces = resuming.Pieces()

    def in_pieces(route: Callable[[web.Request, bytes], Awaitable[Message]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            member = request[_MEMBER]
            body = pieces.add(member.id if member else "", await request.read(), request.headers)
            if isinstance(body, int):
                return web.Response(headers={resuming.RECEIVED: str(body)})
            return reply(await route(request, body))

        return handle

    async def sync_events(request: web.Request) -> web.Response:
        message = _signed(decode(await request.read()), request[_MEMBER])
        answer = await local.sync_events(message)
        if not field(message, "lean", bool, False):
            return reply(answer)
        events, alone = answer.pop("events"), field(message, "alone", bool, False)
        body = await local.read(lean_pages.pack, events, encode(answer), alone=alone)
        return _binary_reply(request, body)

    async def offer_events(request: web.Request, body: bytes) -> Message:
        if request.content_type != BINARY:
            return await local.offer_events(_signed(decode(body), request[_MEMBER]))
        events, said = await asyncio.to_thread(lean_pages.split, body)
        message = _signed(decode(said), request[_MEMBER])
        # A caller that may not offer must not learn which deltas fit.
        await local.read(block_protocol.require, message["from"], "publish")
        try:
            message["events"], _ = await local.read(lean_pages.rebuild, events, {})
        except lean_pages.NoBaseError:
            return {"no_base": True}
        return await local.offer_events(message)

    async def get_blocks(request: web.Request) -> web.Response:
        message = _signed(decode(await request.read()), request[_MEMBER])
        return _binary_reply(request, block_protocol.pack(b"{}", await local.get_blocks(message)))

    async def put_blocks(request: web.Request, body: bytes) -> Message:
        said, blocks = block_protocol.unpack(body)
        return await local.put_blocks(_signed(decode(said), request[_MEMBER]), blocks)

    async def identity(_: web.Request) -> web.Response:
        return reply(await local.cortex_identity())

    async def join(request: web.Request) -> web.Response:
        authenticator.fail(request)
        message = decode(await request.clone(client_max_size=_JOIN_BYTES).read())
        answer = await local.write(invitations.admit, message)
        authenticator.fail(request, -1)
        await authenticator.refresh()
        log.info("%s has joined", text_in(message, "name"))
        return reply(answer)

    async def health(_: web.Request) -> web.Response:
        return reply(
            {"ok": True, "events": await local.read(lambda engine: streams.end(engine.db))}
        )

    async def measures(_: web.Request) -> web.Response:
        await local.flush()
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=(await local.read(metrics.render)).encode(), headers=headers)

    async def end_polls(_: web.Application) -> None:
        local.closing = True
        local.wake_waiters()
        local.files.wake_waiters()

    middlewares = [_explain, _guard(authenticator, limiter)]
    app = web.Application(middlewares=middlewares, client_max_size=limits.MESSAGE_BYTES)
    app.router.add_get(ROUTE + "cortex_identity", identity)
    app.router.add_post(ROUTE + "sync_events", sync_events)
    app.router.add_post(ROUTE + "offer_events", in_pieces(offer_events))
    app.router.add_post(ROUTE + "file_status", posted(local.file_status))
    app.router.add_post(ROUTE + "addresses", posted(local.addresses))
    app.router.add_post(ROUTE + "get_blocks", get_blocks)
    app.router.add_post(ROUTE + "put_blocks", in_pieces(put_blocks))
    app.router.add_post(JOIN, join)
    app.router.add_get("/healthz", health)
    app.router.add_get("/metrics", measures)
    app.on_shutdown.append(end_polls)
    if mcp:

        async def tools(request: web.Request) -> web.StreamResponse:
            return await mcp.handle(request, request[_AGENT])

        app.router.add_post("/mcp", tools)
        app.on_cleanup.append(mcp.close)
    return app
