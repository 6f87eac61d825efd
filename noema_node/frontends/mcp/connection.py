"""Speak JSON-RPC with one client, a message to a line."""

import json
import logging
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from noema_node.api import NoemaError
from noema_node.frontends.mcp import handshake
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.handshake import Handshake, RequestError
from noema_node.frontends.mcp.methods import Methods
from noema_node.frontends.mcp.schema import Result
from noema_node.frontends.mcp.tools import tools

log = logging.getLogger("noema")
_ROOTS_ID, _ROOTS_SECONDS = "roots", 2
_LAST_ANSWERS_SECONDS = 10


class Connection:
    """It sets `listed` once the client has its tools, or wants more than those.

    Whatever reads traces waits until `node_started` is set.
    """

    def __init__(self, agent: Agent, out: BinaryIO) -> None:
        self.listed, self.node_started = threading.Event(), threading.Event()
        self._agent, self._out = agent, out
        self._handshake, self._methods = Handshake(), Methods(agent, tools)
        self._methods.hold_until(self.node_started.wait)
        self._sending = threading.Lock()
        self._roots_known: threading.Event | None = None
        # Each request in progress: its id, and a future that is done once its answer is out.
        self._running: dict[Future[Result], tuple[object, Future[None]]] = {}

    def serve(self, lines: BinaryIO) -> None:
        """Until the input ends, and the requests in progress then have had time to finish."""
        for line in filter(bytes.strip, lines):
            try:
                message = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                self._refuse(None, RequestError(handshake.PARSE_ERROR, "Parse error"))
            else:
                self._take(message if isinstance(message, dict) else {})
        self.listed.set()
        wait([sent for _, sent in self._running.copy().values()], _LAST_ANSWERS_SECONDS)

    def _take(self, message: dict[str, Any]) -> None:
        id, method, params = message.get("id"), message.get("method"), message.get("params") or {}
        if method is None and ("result" in message or "error" in message):
            if id == _ROOTS_ID:
                self._take_roots(message.get("result"))
        elif not (isinstance(method, str) and isinstance(params, dict)):
            self._refuse(id, RequestError(handshake.INVALID_REQUEST, "Invalid request"))
        elif id is not None:
            try:
                self._begin(id, method, params)
            except Exception as error:
                self._refuse(id, error)
        elif method == "notifications/cancelled":
            for job, (its_id, _) in self._running.copy().items():
                if its_id == params.get("requestId"):
                    job.cancel()

    def _begin(self, id: object, method: str, params: dict[str, Any]) -> None:
        result, client = self._handshake.admit(method, params), self._handshake.client
        if method == "tools/list" and not self.node_started.is_set():
            result = self._methods.answer(method, params, client)
        if result is not None:
            self._send(id=id, result=self._handshake.finish(method, result))
        else:
            if method == "tools/call":
                self._ask_for_roots()
            job = self._methods.start(method, params, client)
            self._running[job] = id, Future()
            job.add_done_callback(partial(self._end, id, method))
        if "/" in method and method != "server/discover":
            self.listed.set()

    def _end(self, id: object, method: str, job: "Future[Result]") -> None:
        try:
            if not job.cancelled():
                self._send(id=id, result=self._handshake.finish(method, job.result()))
        except Exception as error:
            self._refuse(id, error)
        finally:
            self._running.pop(job)[1].set_result(None)

    def _ask_for_roots(self) -> None:
        """Some hosts start a server in the home folder, and name their workspace only as a root."""
        if self._handshake.has_roots and not (self._agent.project or self._roots_known):
            self._roots_known = threading.Event()
            self._methods.hold_until(partial(self._roots_known.wait, _ROOTS_SECONDS))
            self._send(id=_ROOTS_ID, method="roots/list")

    def _take_roots(self, result: Any) -> None:
        from urllib.request import url2pathname  # Slow to import, and few clients get here.

        if self._roots_known and not self._roots_known.is_set():
            with suppress(LookupError, TypeError, ValueError, OSError, NoemaError):
                for root in result["roots"][:20]:
                    self._agent.work_in(url2pathname(urlsplit(str(root["uri"])).path))
            self._roots_known.set()

    def _refuse(self, id: object, error: Exception) -> None:
        if isinstance(error, NoemaError):
            error = RequestError(handshake.INVALID_PARAMS, str(error)[:2000])
        if not isinstance(error, RequestError):
            log.error("a request failed", exc_info=error)
            error = RequestError(handshake.INTERNAL_ERROR, "Internal server error")
        self._send(id=id, error=error.said)

    def _send(self, **message: object) -> None:
        text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, separators=(",", ":"))
        # A client that has gone also closes the input, which ends the server.
        with self._sending, suppress(OSError):
            self._out.write(text.encode(errors="replace") + b"\n")
            self._out.flush()
