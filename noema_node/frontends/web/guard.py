"""Who may use the page, and what a browser may do with it.

Browsers send a cookie to every port of a host. So the cookie is limited to a secret path, which
another local server does not know. The path lasts, so that bookmarks do, and the cookie does not.
"""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from aiohttp import web

HOST = "127.0.0.1"
_COOKIE = "noema"
POLICY = (
    "default-src 'none'; script-src 'self'; img-src 'self'; media-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; style-src 'self'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}


def _lasting_prefix(file: Path) -> str:
    with suppress(OSError, ValueError):
        if re.fullmatch(r"/[0-9a-f]{20}/", kept := file.read_text(encoding="ascii")):
            return kept
    prefix = f"/{secrets.token_hex(10)}/"
    # On a full disk the page still works, and only its bookmarks will not last.
    with suppress(OSError), open(file, "wb", opener=lambda p, f: os.open(p, f, 0o600)) as out:
        out.write(prefix.encode())
    return prefix


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    def __init__(self, cortex: Path, port: int) -> None:
        self.prefix = _lasting_prefix(cortex / "db" / "web-path")
        self._port, self._token = port, secrets.token_urlsafe(24)
        self._cookie, self._once = secrets.token_urlsafe(24), secrets.token_urlsafe(24)

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self._port}/?token={self._token}"

    @property
    def address_for_one_use(self) -> str:
        """For a browser's command line, which other users of the machine can read."""
        return f"http://{HOST}:{self._port}/?token={self._once}"

    def is_for_us(self, request: web.Request) -> bool:
        """A site can point its own name at loopback, and any page can send a request here."""
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        port = f":{self._port}" * (self._port != 80)
        if host not in (HOST + port, "localhost" + port):
            return False
        return origin == f"http://{host}" or (origin is None and request.method in ("GET", "HEAD"))

    def admits(self, request: web.Request) -> bool:
        is_ours = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        return (
            (is_ours or request.headers.get("Sec-Fetch-Dest") == "document")
            and _same(request.path[: len(self.prefix)], self.prefix)
            and _same(request.cookies.get(_COOKIE, ""), self._cookie)
        )

    def sign_in(self, request: web.Request) -> web.Response | None:
        """Trade a token for the cookie, which takes the token out of the address bar."""
        token = request.query.get("token", "")
        if _same(token, self._once):
            self._once = secrets.token_urlsafe(24)
        elif not _same(token, self._token):
            return None
        response = web.Response(status=303, headers={"Location": self.prefix})
        response.set_cookie(_COOKIE, self._cookie, path=self.prefix, httponly=True, samesite="Lax")
        return response
