"""The bytes of a bucket's objects: encrypted segments, and grants that hand out the team's keys."""

import base64
import hashlib
import hmac
import json
from collections.abc import Iterable, Mapping
from typing import Any

import zstandard
from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox
from nacl.secret import SecretBox

from noema_node.model import limits

_SEALED, _GRANT = b"NOEMA/S1", b"NOEMA/G1"
_BOX_BYTES = 80
_PLAIN_BYTES = 64 * limits.MIB
_NEAR_BYTES = 128 * 1024
_WINDOW_BITS = 25


class UnreadableError(Exception):
    """An object that is damaged or cut short."""


class NoKeyError(Exception):
    """An object that may be sound, under a key that this node was not given."""


def key_id(key: bytes) -> bytes:
    return hashlib.sha256(b"noema-node/key-id/1\n" + key).digest()[:8]


def box_key(secret: bytes) -> PrivateKey:
    """A member's key for grants, drawn from its TLS key, which a rotation does not change."""
    return PrivateKey(hashlib.sha256(b"noema-node/box/1\n" + b"".join(secret.split())).digest())


def public_box_key(secret: bytes) -> str:
    return base64.b64encode(bytes(box_key(secret).public_key)).decode()


def _summed(data: bytes) -> bytes:
    """The sum tells a damaged object from one under an unknown key. It proves nothing else."""
    return data + hashlib.sha256(data).digest()[:8]


def _checked(data: bytes, magic: bytes) -> bytes:
    if not data.startswith(magic) or _summed(data[:-8]) != data:
        raise UnreadableError
    return data[len(magic) : -8]


def delta_key(key: bytes) -> bytes:
    """For segments with deltas. The first release reports those, and never reads or replaces them.

    If it could open one, it would copy the events without their text and delete it.
    """
    return hashlib.sha256(b"noema-node/deltas/1\n" + key).digest()


def seal(key: bytes, value: Any) -> bytes:
    data = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    # So that each version of a long note is compressed against the one before, however far back.
    far = {"window_log": _WINDOW_BITS, "enable_ldm": True} if len(data) > _NEAR_BYTES else {}
    options = zstandard.ZstdCompressionParameters.from_level(3, source_size=len(data), **far)
    plain = zstandard.ZstdCompressor(compression_params=options).compress(data)
    return _summed(_SEALED + key_id(key) + SecretBox(key).encrypt(plain))


def unseal(keys: Iterable[bytes], data: bytes) -> Any:
    body = _checked(data, _SEALED)
    both = (one for key in keys for one in (key, delta_key(key)))
    key = next((key for key in both if key_id(key) == body[:8]), None)
    if key is None:
        raise NoKeyError
    try:
        with zstandard.ZstdDecompressor().stream_reader(SecretBox(key).decrypt(body[8:])) as plain:
            return json.loads(b"".join(_pieces(plain)))
    except (CryptoError, zstandard.ZstdError, ValueError, RecursionError) as error:
        raise UnreadableError from error


def _pieces(stream: Any) -> Iterable[bytes]:
    for _ in range(_PLAIN_BYTES // limits.MIB):
        if not (piece := stream.read(limits.MIB)):
            return
        yield piece


def block_name(key: bytes, hash: str) -> str:
    """Without the key, a name does not tell whether the team has a file that is known elsewhere."""
    return hmac.digest(key, b"noema-node/block/1\n" + hash.encode(), "sha256").hex()[:40]


def seal_block(key: bytes, data: bytes) -> bytes:
    return bytes(SecretBox(key).encrypt(data))


def unseal_block(key: bytes, sealed: bytes, hash: str) -> bytes:
    try:
        data = SecretBox(key).decrypt(sealed)
    except (CryptoError, ValueError) as error:
        raise UnreadableError from error
    if hashlib.sha256(data).hexdigest() != hash:
        raise UnreadableError
    return data


def grant(key: bytes, boxes: Iterable[str], statement: Mapping[str, Any]) -> bytes:
    """The key, sealed to each member without naming it, and a statement under that key."""
    sealed = []
    for box in boxes:
        try:
            sealed.append(SealedBox(PublicKey(base64.b64decode(box))).encrypt(key))
        except (CryptoError, ValueError):
            continue
    return _summed(_GRANT + len(sealed).to_bytes(2) + b"".join(sealed) + seal(key, statement))


def open_grant(own: PrivateKey, data: bytes) -> tuple[bytes, Any]:
    body = _checked(data, _GRANT)
    end = 2 + int.from_bytes(body[:2]) * _BOX_BYTES
    for start in range(2, end, _BOX_BYTES):
        try:
            key = SealedBox(own).decrypt(body[start : start + _BOX_BYTES])
        except CryptoError:
            continue
        return key, unseal([key], body[end:])
    raise NoKeyError
