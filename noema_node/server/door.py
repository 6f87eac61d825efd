"""Who may come in. Every request passes here before its body is read."""

import hmac
import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from ..model.errors import NoemaError
from ..store import keys
from ..store.manifest import Access


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit("//" + host).hostname)
    except ValueError:
        return False


@dataclass
class Door:
    """With no `key`, it is for this machine alone."""

    key: str
    tls: ssl.SSLContext | None

    def refusal(self, request: web.Request) -> tuple[int, str] | None:
        origin = request.headers.get("Origin")
        if origin is not None and origin != f"{request.scheme}://{request.host}":
            return 403, "This node does not answer to web pages"
        if self.key:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            same = hmac.compare_digest(given.encode(errors="replace"), self.key.encode())
            if not (same and scheme.lower() == "bearer"):
                return 401, "It needs its shared key. Set NOEMA_MCP_KEY or access.shared_key_file"
        elif not _names_loopback(request.host):
            # A web page can point its own name at 127.0.0.1, and cannot hide that name.
            return 403, "Without a key this node answers only to a loopback address"
        return None


def _tls(cert: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise NoemaError(
            f"{cert} and {key} cannot be used for TLS ({error.strerror}). They must be a "
            "certificate and its key, in PEM and with no password."
        ) from error
    return context


def make_door(root: Path, access: Access, host: str, cert: str | None, key: str | None) -> Door:
    """`cert` and `key` are from the command line, and win over `cortex.md`."""
    files = [
        Path(given).expanduser() if given else stated and root / Path(stated).expanduser()
        for given, stated in ((cert, access.tls_cert_path), (key, access.tls_key_path))
    ]
    if any(files) and not all(files):
        raise NoemaError("TLS needs both a certificate and its key: --tls-cert and --tls-key.")
    door = Door(keys.shared(root, access), _tls(*map(Path, files)) if all(files) else None)
    if door.key and not door.tls:
        raise NoemaError(
            "A shared key must not travel in the clear. Add TLS: --tls-cert and --tls-key."
        )
    if not is_loopback(host) and not door.key:
        raise NoemaError(
            f"Listening on {host} needs TLS and authentication. Use 127.0.0.1, or set "
            "NOEMA_MCP_KEY and give --tls-cert and --tls-key."
        )
    return door
