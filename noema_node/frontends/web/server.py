"""Serve the pages on loopback, and run the cortex's node while no other process does."""

import asyncio
import logging
import socket
import threading
import webbrowser
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from noema_node.api import ConflictError, Cortex, NoemaError, NotFoundError, Principal, serving
from noema_node.api.vocabulary import TRACE_BYTES
from noema_node.frontends.web import (  # noqa: F401
    agents,
    attachments,
    decisions,
    graph,
    history,
    notes,
    overview,
    templating,
)
from noema_node.frontends.web.guard import HEADERS, HOST, Guard
from noema_node.frontends.web.visit import ROUTES, View, Visit

FIRST_PORT = 7380
# How long a page waits for a node that is indexing, before it answers from the index as it is.
_WAIT_SECONDS = 0.1
_STATIC = Path(__file__).parent / "static"

log = logging.getLogger("noema")
Result = TypeVar("Result")
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class _Workers:
    """Threads that each have the cortex open, so that a slow request holds up no other."""

    def __init__(self, path: Path, count: int, max_wait: float | None) -> None:
        self._open = partial(Cortex, path, principal=Principal.user("web"), max_wait=max_wait)
        self._threads, self._cortexes = ThreadPoolExecutor(count), dict[int, Cortex]()

    async def run(self, work: Callable[[Cortex], Result]) -> Result:
        def on_thread() -> Result:
            if (thread := threading.get_ident()) not in self._cortexes:
                self._cortexes[thread] = self._open()
            return work(self._cortexes[thread])

        return await asyncio.wrap_future(self._threads.submit(on_thread))

    def close(self) -> None:
        self._threads.shutdown()
        for cortex in self._cortexes.values():
            cortex.close()


def _plain_page(status: int, title: str, message: str, request: web.Request) -> web.Response:
    """An answer that needs no cortex, and tells nothing about one."""
    template = "problem" if request.method == "POST" else "closed"
    text = templating.render(template, title=title, message=message)
    return web.Response(text=text, status=status, content_type="text/html")


def _answer(view: View, visit: Visit, is_form: bool) -> web.Response:
    try:
        return view(visit)
    except NoemaError as error:
        status = {NotFoundError: 404, ConflictError: 409}.get(type(error), 400)
        if is_form:
            return visit.part("problem", status, message=str(error))
        return visit.page("error", status, message=str(error), missing=status == 404)


def _nothing_here(visit: Visit) -> web.Response:
    raise NotFoundError("There is no page at this address.")


def _application(guard: Guard, readers: _Workers, writer: _Workers) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not guard.is_for_us(request):
            return web.Response(status=403, text="This request came from another site.")
        if request.path == "/" and (signed_in := guard.sign_in(request)) is not None:
            return signed_in
        if not (request.path.startswith("/static/") or guard.admits(request)):
            advice = (
                "Open the address that `noema ui` printed in your terminal. It changes each time "
                "the command starts. After that, this tab and your bookmarks work again."
            )
            return _plain_page(403, "This page needs its token", advice, request)
        try:
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            return _plain_page(413, "Too large", "A note may have at most 4 MiB.", request)
        except NoemaError as error:
            return _plain_page(503, "The cortex cannot be read", str(error), request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception:
            log.exception("a page failed")
            advice = "This is a fault in Noema. The terminal that runs `noema ui` has the details."
            return _plain_page(500, "Something went wrong", advice, request)

    async def answer(view: View, request: web.Request) -> web.Response:
        is_form, query = request.method == "POST", dict(request.query)
        form = {k: v for k, v in (await request.post()).items() if isinstance(v, str)}
        given = {**(form if is_form else query), **request.match_info}
        path = request.path.removeprefix(guard.prefix)

        def work(cortex: Cortex) -> web.Response:
            visit = Visit(cortex, guard.prefix, path, query, given, cortex.revision())
            return _answer(view, visit, is_form)

        return await (writer if is_form else readers).run(work)

    async def revision(request: web.Request) -> web.Response:
        return web.Response(text=await readers.run(Cortex.revision))

    async def attachment(request: web.Request) -> web.StreamResponse:
        try:
            content = await readers.run(lambda cortex: cortex.attachment(request.match_info["id"]))
            return await attachments.send(request, content)
        except NotFoundError as error:
            return _plain_page(404, "This file is not here", str(error), request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        if request.path.startswith("/static/"):
            response.headers["Cache-Control"] = "no-cache"
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)

    # In a form, one byte of a note takes up to three, and a line break six.
    app = web.Application(middlewares=[guarded], client_max_size=7 * TRACE_BYTES)
    app.on_response_prepare.append(add_headers)
    app.router.add_static("/static", _STATIC)
    app.router.add_get(guard.prefix + "revision", revision)
    app.router.add_get(guard.prefix + "file/{id}", attachment, allow_head=False)
    for method, path, view in [*ROUTES, ("GET", "{rest:.*}", _nothing_here)]:
        app.router.add_route(method, guard.prefix + path, partial(answer, view))
    return app


def _listen(port: int | None) -> socket.socket:
    """The same port each time if it is free, since bookmarks name it."""
    for candidate in [*range(FIRST_PORT, FIRST_PORT + 20), 0] if port is None else [port]:
        with suppress(OSError):
            return socket.create_server((HOST, candidate))
    raise NoemaError(f"Port {port} is in use or not allowed. Choose another with --port.")


@asynccontextmanager
async def _site(path: Path, listener: socket.socket, guard: Guard) -> AsyncIterator[str]:
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(serving.running_node(path))
        readers, writer = _Workers(path, 4, _WAIT_SECONDS), _Workers(path, 1, None)
        for workers in (readers, writer):
            stack.push_async_callback(asyncio.to_thread, workers.close)
        app = _application(guard, readers, writer)
        # An access log would have the token.
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        yield guard.address


def serve(path: Path, port: int | None, open_browser: bool, ready: Callable[[str], None]) -> None:
    """Until a signal stops it. `ready` is given the address, with its token."""
    with _listen(port) as listener:
        guard = Guard(path, listener.getsockname()[1])
        templating.load_all()

        def started(address: str) -> None:
            ready(address)
            if open_browser:
                once = [guard.address_for_one_use]
                threading.Thread(target=webbrowser.open, args=once, daemon=True).start()

        asyncio.run(serving.run_until_signalled(_site(path, listener, guard), started))
