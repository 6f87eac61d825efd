"""The versions of MCP: what each asks of a request, and adds to a result.

Up to 2025 a client says who it is once, in `initialize`. From 2026 it does so in each request's
`_meta`. The first request decides which of the two a connection speaks.
"""

from typing import Any

from noema_node.frontends.mcp.methods import NAME_CHARS, Client
from noema_node.frontends.mcp.schema import Result
from noema_node.frontends.mcp.tools import INSTRUCTIONS, SERVER

GREETED_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSIONS = ("2026-07-28",)
PARSE_ERROR, INVALID_REQUEST, NO_METHOD = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR, UNSUPPORTED_VERSION = -32602, -32603, -32022

_META = "io.modelcontextprotocol/"
_OFFER = {
    "capabilities": {
        "resources": {"listChanged": False, "subscribe": False},
        "tools": {"listChanged": False},
    },
    "instructions": INSTRUCTIONS,
}
_PAGED = {"cursor": str | None}
_PARAMS: dict[str, dict[str, Any]] = {
    "initialize": {"protocolVersion": str, "capabilities": dict, "clientInfo": dict},
    "ping": {},
    "server/discover": {},
    "tools/list": _PAGED,
    "tools/call": {"name": str, "arguments": dict | None},
    "resources/list": _PAGED,
    "resources/templates/list": _PAGED,
    "resources/read": {"uri": str},
}


class RequestError(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        self.said = {"code": code, "message": message} | ({} if data is None else {"data": data})


def _unsupported(version: object) -> RequestError:
    data = {"supported": STATELESS_VERSIONS, "requested": version}
    return RequestError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)


def _client(info: object) -> Client:
    said = info.get("name") if isinstance(info, dict) else ""
    name = said[:NAME_CHARS] if isinstance(said, str) else ""
    return Client(name, name)


class Handshake:
    """What one connection's client has said of itself."""

    def __init__(self) -> None:
        self.client, self.has_roots = Client("", ""), False
        self._is_stateless: bool | None = None
        self._is_greeted = False

    def admit(self, method: str, params: dict[str, Any]) -> Result | None:
        """Check a request. It returns the result of one that concerns only the connection."""
        meta: Any = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        has_version = method != "initialize" and _META + "protocolVersion" in meta
        if self._is_stateless is None:
            self._is_stateless = has_version
        if self._is_stateless:
            self._read_meta(method, params, meta)
        elif has_version:
            raise RequestError(INVALID_REQUEST, "This connection began with an older version.")
        if method not in _PARAMS or method == ("ping" if has_version else "server/discover"):
            raise RequestError(NO_METHOD, "Method not found", method)
        if not all(isinstance(params.get(name), kind) for name, kind in _PARAMS[method].items()):
            raise RequestError(INVALID_PARAMS, "Invalid request parameters", "")
        if method == "initialize":
            return self._greet(params)
        if method == "server/discover":
            return _OFFER | {"supportedVersions": STATELESS_VERSIONS}
        if not (has_version or self._is_greeted or method == "ping"):
            raise RequestError(INVALID_PARAMS, "Send `initialize` first.", "")
        return {} if method == "ping" else None

    def _read_meta(self, method: str, params: dict[str, Any], meta: dict[str, Any]) -> None:
        if method == "initialize":
            raise _unsupported(params.get("protocolVersion"))
        version, able = meta.get(_META + "protocolVersion"), meta.get(_META + "clientCapabilities")
        if not (isinstance(version, str) and isinstance(able, dict)):
            needed = f"{_META}protocolVersion and {_META}clientCapabilities"
            raise RequestError(INVALID_PARAMS, f"`params._meta` must have {needed}.")
        if version not in STATELESS_VERSIONS:
            raise _unsupported(version)
        self.client = _client(meta.get(_META + "clientInfo"))

    def _greet(self, params: dict[str, Any]) -> Result:
        self._is_greeted, self.client = True, _client(params["clientInfo"])
        self.has_roots = params["capabilities"].get("roots") is not None
        wanted = params["protocolVersion"]
        version = wanted if wanted in GREETED_VERSIONS else GREETED_VERSIONS[-1]
        return _OFFER | {"protocolVersion": version, "serverInfo": SERVER}

    def finish(self, method: str, result: Result) -> Result:
        if not self._is_stateless:
            return result
        caching = {} if method == "tools/call" else {"cacheScope": "private", "ttlMs": 0}
        return (
            result | caching | {"resultType": "complete", "_meta": {_META + "serverInfo": SERVER}}
        )
