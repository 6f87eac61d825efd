"""Carry a long body across cuts. An answer goes on where it broke off; a request goes in pieces."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping

from noema_node.model import limits, names
from noema_node.model.errors import NoemaError
from noema_node.sync.pace import Pace
from noema_node.sync.protocol import BadMessageError

KEPT, SKIPPED = "Noema-Kept", "Noema-Skipped"
PIECE, RECEIVED = "Noema-Piece", "Noema-Received"

_KEPT = re.compile(r"([0-9a-f]{64}) ([0-9]{1,9})")
_PIECE = re.compile(_KEPT.pattern + r" ([0-9]{1,9})")
# So many tries in a row may each gain less than `_GAIN` bytes.
_TRIES = 6
_GAIN = 1024
_RESTARTS = 3
# A part that nobody goes on with is dropped, since its text may have been erased meanwhile.
KEPT_SECONDS = 150
_UNFINISHED = 64
_UNFINISHED_BYTES = 2 * limits.MESSAGE_BYTES

Headers = Mapping[str, str]


class CutError(NoemaError):
    """A connection that was made, and broke off."""


async def download(kept: bytearray, get: Callable[[Headers], Awaitable[object]]) -> None:
    """Call `get`, which adds to `kept`, until it ends without a cut."""
    best, tries = len(kept), 0
    while True:
        try:
            await get({KEPT: f"{names.sha256(bytes(kept))} {len(kept)}"} if kept else {})
            return
        except CutError:
            best, tries = (len(kept), 0) if len(kept) >= best + _GAIN else (best, tries + 1)
            if tries == _TRIES:
                raise


def remainder(body: bytes, headers: Headers) -> tuple[bytes, Headers]:
    """The answer is made anew each time, so it never has text that was erased since the cut."""
    kept = _KEPT.fullmatch(headers.get(KEPT, ""))
    if kept and names.sha256(body[: int(kept[2])]) == kept[1]:
        return body[int(kept[2]) :], {SKIPPED: kept[2]}
    return body, {}


async def upload(
    body: bytes, pace: Pace, put: Callable[[bytes, Headers], Awaitable[Headers]]
) -> None:
    """Call `put` with piece after piece, until an answer asks for no more."""
    name, start, best, tries, restarts = names.sha256(body), 0, 0, 0, 0
    while True:
        piece = body[start : start + pace.size]
        headers = {PIECE: f"{name} {start} {len(body)}"} if len(piece) < len(body) else {}
        began = time.monotonic()
        try:
            received = (await put(piece, headers)).get(RECEIVED)
        except NoemaError as error:
            pace.failed()
            if tries >= _TRIES or not isinstance(error, CutError):
                raise
        else:
            if received is None:
                return
            if not re.fullmatch("[0-9]{1,9}", received) or tries >= _TRIES:
                raise BadMessageError("it does not keep the pieces that it is sent")
            pace.took(time.monotonic() - began)
            # A receiver that was restarted has lost its pieces.
            if int(received) < start and (restarts := restarts + 1) <= _RESTARTS:
                best = tries = 0
            start = min(int(received), len(body))
        best, tries = (start, 0) if start >= best + _GAIN else (best, tries + 1)


class Pieces:
    """Requests that have arrived in part. They are in memory only, and are never served."""

    def __init__(self) -> None:
        self._unfinished: dict[tuple[str, str], bytearray] = {}

    def _drop_if_stuck(self, key: tuple[str, str], length: int) -> None:
        if len(self._unfinished.get(key, b"")) == length:
            self._unfinished.pop(key, None)

    def add(self, caller: str, piece: bytes, headers: Headers) -> bytes | int:
        """The whole body, or else how many of its bytes are here."""
        if PIECE not in headers:
            return piece
        said = _PIECE.fullmatch(headers[PIECE])
        if not said or not int(said[2]) + len(piece) <= int(said[3]) <= limits.MESSAGE_BYTES:
            raise BadMessageError("its piece is not part of a request of up to 32 MiB")
        unfinished, key = self._unfinished, (caller, said[1])
        body = unfinished.pop(key, bytearray())
        if int(said[2]) <= len(body):
            body += piece[len(body) - int(said[2]) :]
        if len(body) >= int(said[3]):
            if names.sha256(whole := bytes(body)) != said[1]:
                raise BadMessageError("its pieces do not match their hash")
            return whole
        unfinished[key] = body
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._drop_if_stuck, key, len(body))
        while (
            len(unfinished) > _UNFINISHED or sum(map(len, unfinished.values())) > _UNFINISHED_BYTES
        ):
            del unfinished[next(iter(unfinished))]
        return len(body)
