"""A peer at an HTTP address."""

import asyncio
import json
from contextlib import suppress
from typing import Any, Self

import aiohttp

from noema_node.model import limits
from noema_node.model.errors import NoemaError
from noema_node.model.team.member import may_read
from noema_node.store.db import changes, members, streams
from noema_node.store.store import Store
from noema_node.sync import block_protocol, lean_pages
from noema_node.sync.block_protocol import Blocks
from noema_node.sync.http import resuming
from noema_node.sync.http.credentials import Credentials
from noema_node.sync.local_node import LocalNode
from noema_node.sync.pace import Pace
from noema_node.sync.protocol import LEAN, BadMessageError, Message, field, text_in

ROUTE = "/federation/v1/"
CONNECT_SECONDS = 10
# Limits on silence. Bytes earn the time back at this rate, so a trickle cannot hold a connection.
_BYTES_A_SECOND = 1000
ANSWER_SECONDS = 120
GREETING_SECONDS = 15
# Before it answers, a peer may have to check all that it has of a file of 16 GiB.
BLOCK_SECONDS = 600
BINARY = "application/octet-stream"


def encode(message: Any) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()


def decode(data: bytes | bytearray) -> Message:
    try:
        message = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadMessageError("it is not JSON") from error
    if not isinstance(message, dict):
        raise BadMessageError("it is not a JSON object")
    return message


def _permissions(store: Store) -> tuple[int, set[str]]:
    """The end of the log, and the members that may read."""
    with store.reading():
        team = members.everyone(store.db).values()
        return streams.end(store.db), {member.id for member in team if may_read(member.role)}


def _has_withdrawn(store: Store, end: int, readers: set[str]) -> bool:
    """A body is made once, and on a slow link it may take long enough to outlive its reasons."""
    with store.reading():
        is_new = streams.end(store.db) != end
        return is_new and (
            changes.has_erasure_after(store.db, end) or not readers <= _permissions(store)[1]
        )


def _read_page(
    store: Store, body: bytes, before: dict[str, bytes]
) -> tuple[Message, dict[str, bytes]]:
    records, said = lean_pages.split(body)
    events, payloads = lean_pages.rebuild(store, records, before)
    return decode(said) | {"events": events}, payloads


class HttpPeer:
    def __init__(self, local: LocalNode | None, credentials: Credentials) -> None:
        self._local, self._credentials, self._address = (
            local,
            credentials,
            credentials.peer.endpoint,
        )
        self._session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        self._is_lean, self._pace = False, Pace()
        # What arrived of an answer that was given up, by route.
        self._kept: dict[str, bytearray] = {}
        # While more pages follow, the last one's payloads: the next is fetched as it commits.
        self._last_page: dict[str, bytes] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def cortex_identity(self) -> Message:
        """Each connection begins here, so credentials that have changed are read here."""
        if self._local:
            await self._local.read(self._credentials.refresh)
        if not (peer := self._credentials.peer).also:
            identity = await self._call("cortex_identity", None, GREETING_SECONDS)
        else:
            addresses = dict.fromkeys([self._address, peer.endpoint, *peer.also])
            identity = await self._greet_any([*addresses])
        self._is_lean = LEAN in field(identity, "abilities", list, [])
        return identity

    async def _greet_any(self, addresses: list[str]) -> Message:
        """The first address to answer is kept. The one that was in use has a head start."""

        async def greet(delay: float, address: str) -> tuple[str, bytearray]:
            await asyncio.sleep(delay)
            return address, await self._request(
                "cortex_identity", None, GREETING_SECONDS, at=address
            )

        tasks = [asyncio.create_task(greet(0.2 * bool(n), a)) for n, a in enumerate(addresses)]
        try:
            for finished in asyncio.as_completed(tasks):
                with suppress(NoemaError):
                    self._address, answer = await finished
                    return decode(answer)
            return decode(tasks[0].result()[1])
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def addresses(self, message: Message) -> Message:
        return await self._call("addresses", message, GREETING_SECONDS)

    @property
    def fingerprint(self) -> str:
        return self._credentials.met

    async def join(self, message: Message) -> Message:
        return await self._call("join", message, GREETING_SECONDS)

    async def sync_events(self, message: Message) -> Message:
        seconds = message["wait"] + GREETING_SECONDS if "wait" in message else ANSWER_SECONDS
        if not (self._is_lean and self._local):
            return await self._call("sync_events", message, seconds)
        lean, before, self._last_page = message | {"lean": True}, self._last_page, {}
        try:
            return await self._pull(self._local, lean, before, seconds)
        except lean_pages.NoBaseError:
            return await self._pull(self._local, lean | {"alone": True}, {}, seconds)

    async def _pull(
        self, local: LocalNode, message: Message, before: dict[str, bytes], seconds: float
    ) -> Message:
        body = await self._download("sync_events", encode(message), seconds)
        answer, payloads = await local.read(_read_page, body, before)
        self._last_page = payloads if answer.get("more") and "wait" not in message else {}
        return answer

    async def offer_events(self, message: Message) -> Message:
        if not (self._is_lean and self._local):
            return await self._call("offer_events", message, ANSWER_SECONDS)
        said = encode({"from": message["from"]})
        for alone in (False, True):
            body = await self._local.read(lean_pages.pack, message["events"], said, alone=alone)
            answer = await self._upload("offer_events", body, ANSWER_SECONDS)
            if not answer.get("no_base"):
                return answer
        raise BadMessageError("it asks for a base that the page has")

    async def file_status(self, message: Message) -> Message:
        return await self._call("file_status", message, message["wait"] + GREETING_SECONDS)

    async def get_blocks(self, message: Message) -> Blocks:
        body = await self._download("get_blocks", encode(message), BLOCK_SECONDS)
        return block_protocol.unpack(body)[1]

    async def put_blocks(self, message: Message, blocks: Blocks) -> Message:
        body = block_protocol.pack(encode(message), blocks)
        return await self._upload("put_blocks", body, BLOCK_SECONDS)

    async def _download(self, route: str, body: bytes, seconds: float) -> bytes:
        if not self._is_lean:
            return bytes(await self._request(route, body, seconds))
        kept = self._kept.pop(route, bytearray())
        try:
            await resuming.download(
                kept, lambda headers: self._send(route, body, seconds, headers, kept)
            )
        except NoemaError:
            self._kept[route] = kept
            asyncio.get_running_loop().call_later(
                resuming.KEPT_SECONDS, self._drop, route, kept, len(kept)
            )
            raise
        return bytes(kept)

    def _drop(self, route: str, kept: bytearray, length: int) -> None:
        if self._kept.get(route) is kept and len(kept) == length:
            del self._kept[route]

    async def _upload(self, route: str, body: bytes, seconds: float) -> Message:
        answer, local = bytearray(), self._local
        start = await local.read(_permissions) if local else None

        async def put(piece: bytes, headers: resuming.Headers) -> resuming.Headers:
            is_withdrawn: bool = (
                await local.read(_has_withdrawn, *start) if local and start else False
            )
            if is_withdrawn:
                raise NoemaError(
                    "a member was revoked or text was erased while sending; sync again"
                )
            headers = {**headers, "Content-Type": BINARY}
            return await self._send(route, piece, seconds, headers, answer)

        await (resuming.upload(body, self._pace, put) if self._is_lean else put(body, {}))
        return decode(answer)

    async def _call(self, route: str, message: Message | None, seconds: float) -> Message:
        return decode(
            await self._request(route, None if message is None else encode(message), seconds)
        )

    async def _request(
        self, route: str, body: bytes | None, seconds: float, at: str = ""
    ) -> bytearray:
        await self._send(route, body, seconds, {}, answer := bytearray(), at)
        return answer

    async def _send(
        self,
        route: str,
        body: bytes | None,
        seconds: float,
        headers: resuming.Headers,
        answer: bytearray,
        at: str = "",
    ) -> resuming.Headers:
        """The answer's body goes into `answer` as it arrives, so a cut leaves a part there."""
        address, now = at or self._address, asyncio.get_running_loop().time
        deadline = now() + seconds
        try:
            async with (
                asyncio.timeout_at(deadline) as limit,
                self._session.request(
                    "GET" if body is None else "POST",
                    address + ROUTE + route,
                    data=None if body is None else aiohttp.BytesPayload(body),
                    headers={
                        "Content-Type": "application/json",
                        **headers,
                        **self._credentials.headers,
                    },
                    ssl=self._credentials.tls or True,
                    server_hostname=self._credentials.server_name,
                    timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, ceil_threshold=1e9),
                    allow_redirects=False,
                ) as response,
            ):
                data = answer if response.status == 200 else bytearray()
                if resuming.SKIPPED not in response.headers:
                    data.clear()
                async for chunk in response.content.iter_any():
                    data += chunk
                    deadline = min(now() + seconds, deadline + len(chunk) / _BYTES_A_SECOND)
                    if not limit.expired():
                        limit.reschedule(deadline)
                    if len(data) > limits.MESSAGE_BYTES:
                        data.clear()
                        raise BadMessageError("it is over the limit of 32 MiB")
        except TimeoutError as error:
            raise NoemaError(f"{address} did not answer in time. Check the network") from error
        except aiohttp.ClientConnectorCertificateError as error:
            cause = error.certificate_error
            why = getattr(cause, "verify_message", None) or cause.args[0]
            raise NoemaError(
                f"the certificate at {address} is not trusted: {why}. " + self._credentials.distrust
            ) from error
        except aiohttp.ClientSSLError as error:
            raise NoemaError(f"{address} does not speak TLS. Check the address") from error
        except aiohttp.ClientConnectorError as error:
            raise NoemaError(
                f"nothing answers at {address}. Is `noema up` running there?"
            ) from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            unknown = self._credentials.server_name and route == "cortex_identity"
            hint = ". It may not know this member; if that lasts, join again" if unknown else ""
            hint = hint or ". Should that be https?" * (
                route == "cortex_identity" and not self._credentials.tls
            )
            raise resuming.CutError(f"the connection to {address} broke off{hint}") from error
        if response.status != 200:
            raise NoemaError(_refusal(response.status, data, address))
        return response.headers


def _refusal(status: int, data: bytearray, address: str) -> str:
    try:
        reason = text_in(decode(data), "error")
    except BadMessageError:
        reason = ""
    return (
        reason
        or f"{address} answers HTTP {status}, so it may not be a Noema node. Check the address"
    )
