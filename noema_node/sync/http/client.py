"""A peer at an HTTP address."""

import asyncio
import json
from contextlib import suppress
from typing import Any, Self

import aiohttp

from noema_node.model import limits
from noema_node.model.errors import NoemaError
from noema_node.sync import block_protocol
from noema_node.sync.block_protocol import Blocks
from noema_node.sync.http.credentials import Credentials
from noema_node.sync.local_node import LocalNode
from noema_node.sync.protocol import BadMessageError, Message, text_in

ROUTE = "/federation/v1/"
CONNECT_SECONDS = 10
# For a whole answer, so that a peer cannot hold a connection by trickling bytes. A page is
# 4 MiB, which this allows down to 35 kB a second.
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


class HttpPeer:
    def __init__(self, local: LocalNode | None, credentials: Credentials) -> None:
        self._local, self._credentials, self._address = (
            local,
            credentials,
            credentials.peer.endpoint,
        )
        self._session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def cortex_identity(self) -> Message:
        """Each connection begins here, so credentials that have changed are read here."""
        if self._local:
            await self._local.read(self._credentials.refresh)
        if not (peer := self._credentials.peer).also:
            return await self._call("cortex_identity", None, GREETING_SECONDS)
        return await self._greet_any([*dict.fromkeys([self._address, peer.endpoint, *peer.also])])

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
        return await self._call("sync_events", message, seconds)

    async def offer_events(self, message: Message) -> Message:
        return await self._call("offer_events", message, ANSWER_SECONDS)

    async def file_status(self, message: Message) -> Message:
        return await self._call("file_status", message, message["wait"] + GREETING_SECONDS)

    async def get_blocks(self, message: Message) -> Blocks:
        body = await self._request("get_blocks", encode(message), BLOCK_SECONDS)
        return block_protocol.unpack(body)[1]

    async def put_blocks(self, message: Message, blocks: Blocks) -> Message:
        body = block_protocol.pack(encode(message), blocks)
        return decode(await self._request("put_blocks", body, BLOCK_SECONDS, BINARY))

    async def _call(self, route: str, message: Message | None, seconds: float) -> Message:
        return decode(
            await self._request(route, None if message is None else encode(message), seconds)
        )

    async def _request(
        self,
        route: str,
        body: bytes | None,
        seconds: float,
        kind: str = "application/json",
        at: str = "",
    ) -> bytearray:
        address = at or self._address
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                address + ROUTE + route,
                data=None if body is None else aiohttp.BytesPayload(body),
                headers={"Content-Type": kind, **self._credentials.headers},
                ssl=self._credentials.tls or True,
                server_hostname=self._credentials.server_name,
                timeout=aiohttp.ClientTimeout(
                    seconds, sock_connect=CONNECT_SECONDS, ceil_threshold=1e9
                ),
                allow_redirects=False,
            ) as response:
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > limits.MESSAGE_BYTES:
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
            raise NoemaError(f"the connection to {address} broke off{hint}") from error
        if response.status != 200:
            raise NoemaError(_refusal(response.status, data, address))
        return data


def _refusal(status: int, data: bytearray, address: str) -> str:
    try:
        reason = text_in(decode(data), "error")
    except BadMessageError:
        reason = ""
    return (
        reason
        or f"{address} answers HTTP {status}, so it may not be a Noema node. Check the address"
    )
