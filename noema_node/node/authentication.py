"""Authenticate a request by its certificate, the shared key or an agent's own key.

Every request passes here before its body is read."""

import hmac
import ssl
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web

from noema_node.engine.team_standing import REVOKED
from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.team.member import Member, may_read, may_write
from noema_node.store.config import keys
from noema_node.store.config.cortex_md import AgentKey
from noema_node.store.db import members, team_log
from noema_node.store.store import Store
from noema_node.sync.http import certificates
from noema_node.sync.http.client import ROUTE
from noema_node.sync.local_node import LocalNode

JOIN = "/federation/v1/join"
FAILURES_A_MINUTE = 20
_READING = ("cortex_identity", "sync_events", "file_status", "get_blocks", "addresses", "join")
_FOR_READERS = {*(ROUTE + name for name in _READING), "/healthz", "/metrics"}


class Refusal(NamedTuple):
    status: int
    reason: str


def _names_loopback(host: str) -> bool:
    try:
        return names.is_loopback(urlsplit("//" + host).hostname)
    except ValueError:
        return False


def _bearer(request: web.Request) -> bytes:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return given.encode(errors="replace") if scheme.lower() == "bearer" else b""


def _holder(store: Store, fingerprint: str) -> Member | None:
    with store.reading():
        return members.with_fingerprint(store.db, store.root, fingerprint)


def _certificates(store: Store, known: object) -> tuple[object, set[str]]:
    """The team's stamp, and its certificates unless that is still the `known` one."""
    with store.reading():
        stamp = store.openings, store.settings.founder, team_log.stamp(store.db)
        team = members.last_known(store.db, store.root) if stamp != known else {}
    return stamp, {member.certificate for member in team.values() if member.certificate}


class Authenticator:
    """With no key of either kind and no team, it is for this machine alone."""

    def __init__(self, local: LocalNode, cert: str | None, key: str | None) -> None:
        """`cert` and `key` are from the command line, and win over `cortex.md`."""
        root, access = local.reader.root, local.reader.settings.access
        files = [
            Path(given).expanduser() if given else stated and root / Path(stated).expanduser()
            for given, stated in ((cert, access.tls_cert_path), (key, access.tls_key_path))
        ]
        if any(files) and not all(files):
            raise NoemaError("TLS needs both a certificate and its key: --tls-cert and --tls-key.")
        self._local, self._key = local, keys.shared(root, access)
        self.tls = _own_tls(*map(Path, files)) if all(files) else None
        self._team_tls: ssl.SSLContext | None = None
        self._trusted: set[str] = set()
        self._stamp: object = None
        self._failures: Counter[str | None] = Counter()
        self._minute = 0

    @property
    def _agents(self) -> tuple[AgentKey, ...]:
        return self._local.reader.settings.access.agents

    async def agent(self, request: web.Request) -> AgentKey | None:
        """The agent whose own key a request shows. A key that was just removed is none."""
        if request.path == "/mcp" or _bearer(request):
            await self._local.read(Store.refresh)
        digest = names.sha256(_bearer(request)).encode()
        shown = (a for a in self._agents if hmac.compare_digest(digest, a.key_sha256.encode()))
        return next(shown, None) if _bearer(request) else None

    def check(self, host: str) -> None:
        if self._key and not self.tls:
            raise NoemaError(
                "A shared key must not travel in the clear. Add TLS: --tls-cert and --tls-key."
            )
        if not names.is_loopback(host) and not (
            self._key or self._team_tls or (self._agents and self.tls)
        ):
            raise NoemaError(
                f"Listening on {host} needs TLS and authentication. Run `noema invite`, or set "
                "NOEMA_MCP_KEY and give --tls-cert and --tls-key."
            )

    async def refresh(self) -> None:
        """Follow the team. The handshake knows each certificate, and `refusal` its holder."""
        stamp, found = await self._local.read(_certificates, self._stamp)
        if self._local.reader.settings.founder and not self._team_tls:
            self._open_to_members()
        if self.tls and self._team_tls:
            for certificate in found - self._trusted:
                for context in {self.tls, self._team_tls}:
                    certificates.trust(context, certificate)
            self._trusted, self._stamp = self._trusted | found, stamp

    def _open_to_members(self) -> None:
        team = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        team.minimum_version = ssl.TLSVersion.TLSv1_3
        certificates.load(team, self._local.reader.root)

        def choose(connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> None:
            if name == certificates.SERVER_NAME:
                connection.context = team

        if self.tls:
            self.tls.sni_callback = choose
        self._team_tls, self.tls = team, self.tls or team
        team.verify_mode = self.tls.verify_mode = ssl.CERT_OPTIONAL

    async def member(self, request: web.Request) -> Member | None:
        connection = request.get_extra_info("ssl_object")
        shown = connection and connection.getpeercert(binary_form=True)
        return await self._local.read(_holder, names.sha256(shown)) if shown else None

    def fail(self, request: web.Request, times: int = 1) -> None:
        """An attempt is counted before it is checked, so that many at once are bounded too."""
        if len(self._failures) < 10_000 or request.remote in self._failures:
            self._failures[request.remote] += times

    def refusal(
        self, request: web.Request, member: Member | None, agent: AgentKey | None
    ) -> Refusal | None:
        origin, shown = request.headers.get("Origin"), request.headers.get("Authorization")
        if origin is not None and origin != f"{request.scheme}://{request.host}":
            return Refusal(403, "This node does not answer to web pages")
        if member and not may_read(member.role):
            return Refusal(403, REVOKED)
        if member and request.path != "/mcp":
            is_allowed = may_write(member.role) or request.path in _FOR_READERS
            return None if is_allowed else Refusal(403, "A reader may only pull")
        # A caller with a key that was removed must not be taken for one that needs none.
        is_former_agent = _bearer(request).startswith(keys.AGENT_PREFIX.encode())
        if not (self._key or self._team_tls or self._agents or is_former_agent):
            # A web page can point its own name at 127.0.0.1, and cannot hide that name.
            local = _names_loopback(request.host) and names.is_loopback(request.remote)
            return None if local else Refusal(403, "This node answers only to a loopback address")
        joins = request.path == JOIN and self._team_tls and request.secure
        if self._minute != (minute := int(time.monotonic() // 60)):
            self._minute, self._failures = minute, Counter()
        if (joins or shown) and self._failures[request.remote] >= FAILURES_A_MINUTE:
            return Refusal(429, "Too many attempts have failed. Try again in a minute")
        if joins or (self._key and hmac.compare_digest(_bearer(request), self._key.encode())):
            return None
        if agent:
            return (
                None if request.path == "/mcp" else Refusal(403, "An agent's key opens only /mcp")
            )
        if shown:
            self.fail(request)
        if request.path == "/mcp" and not self._key:
            return Refusal(401, "It needs a key. Make one with `noema keygen --agent NAME`")
        return Refusal(401, "It needs an invitation, or its shared key in NOEMA_MCP_KEY")


def _own_tls(cert: Path, key: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise NoemaError(
            f"{cert} and {key} cannot be used for TLS ({error.strerror}). They must be a "
            "certificate and its key, in PEM and with no password."
        ) from error
    return context
