"""Events: a signed header and a separate payload, both kept as the bytes that were written."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from types import ModuleType
from typing import Any

from noema_node import lazy
from noema_node.lazy import secrets
from noema_node.model import clock, limits, names
from noema_node.model.attachment import BlockList
from noema_node.model.text.trace import Doc

# Format 1 ignores an event with any other `v`, so later formats name themselves in `format`.
VERSION = 1
FORMAT = 2
# The latest merge rule. An event that names none is merged by rule 1.
RULE = 2
# The one action of an attachment's versions. The field `change` has what a note's action would be.
ATTACH = "attach"
CONTENT_ACTIONS = frozenset(
    {"create", "update", "archive", "unarchive", "trash", "recover", "resolve"}
)
TRACE_ACTIONS = CONTENT_ACTIONS | {"purge", "forget"}
CORTEX_ACTIONS = frozenset(
    {"found", "admit", "revoke", "rotate", "promote", "recovery", "redeem", "confirm", "vouch"}
)
# Actors that are no front end or agent: a save of a file, and the node's own housekeeping.
EDITOR, NOEMA = "editor", "noema"
CORTEX_ID = lazy.pattern(r"[0-9A-Za-z]{1,64}")

_ACTIONS = TRACE_ACTIONS | CORTEX_ACTIONS
_DOMAIN = b"noema-node/event/1\n"
_STREAM = lazy.pattern(CORTEX_ID.pattern + r"\.[0-9A-Za-z_-]{1,64}")
_HASH = lazy.pattern(r"[0-9a-f]{64}")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class MalformedError(ValueError):
    """An event that cannot be placed in any stream, and so cannot be stored."""


@dataclass(slots=True)
class Event:
    """A decoded header. One with a `flaw` is stored and relayed, and has no effect."""

    header: str
    signature: str
    hash: str
    stream: str
    seq: int
    prev: str
    key: str
    cortex_id: str
    id: str
    origin: str
    time: int
    action: str
    trace_id: str
    parents: tuple[str, ...]
    seen: tuple[str, ...]
    area: str
    locked: bool
    never_merge: bool
    payload_hash: str
    flaw: str
    mtime: int | None = None
    rule: int = 1
    includes: tuple[str, ...] = ()
    actor: str = ""
    moved: bool = False
    # The first 12 characters of each version that it takes back.
    undoes: tuple[str, ...] = ()
    # Whether `origin` is the name from its author's admission, and not just what it claims.
    is_by_member: bool = False
    _signed_by: str = field(default="", repr=False)

    def __reduce__(self) -> tuple[type["Event"], tuple[Any, ...]]:
        """Copying and pickling take a fifth of the time that they would by default."""
        return Event, _values(self)

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(self.header)
        return fields

    def is_signed_by(self, key: str) -> bool:
        """Check the signature. A pass is remembered, so that another thread can do the work."""
        if self._signed_by != key and verify(key, _DOMAIN + self.header.encode(), self.signature):
            self._signed_by = key
        return bool(key) and self._signed_by == key


_values = attrgetter(*vars(Event)["__slots__"])
NEWER = "it needs a newer version of Noema"


def decode(header: str, signature: str) -> Event:
    try:
        data = header.encode()
        if len(data) > limits.HEADER_BYTES:
            raise MalformedError("its header is over the limit of 512 KiB")
        fields = json.loads(header)
    except (UnicodeError, json.JSONDecodeError, RecursionError) as error:
        raise MalformedError("its header is not JSON") from error
    except ValueError as error:
        raise MalformedError(str(error)) from error
    if not isinstance(fields, dict) or len(signature) > 128 or not signature.isascii():
        raise MalformedError("it is not a header and a signature")

    def text(key: str) -> str:
        value = fields.get(key)
        return value if type(value) is str and (value.isascii() or names.is_utf8(value)) else ""

    stream, seq, prev = text("stream"), fields.get("seq"), text("prev")
    if not _STREAM.fullmatch(stream) or type(seq) is not int or not 0 < seq < 2**53:
        raise MalformedError("its header has no valid stream and seq")
    if not (_HASH.fullmatch(prev) if seq > 1 else text("key") and not prev):
        raise MalformedError("it names neither the event before it nor the key of its stream")
    if text("cortex_id") != stream.partition(".")[0]:
        raise MalformedError("it claims the id of a cortex that does not own its stream")
    time = clock.parse(text("timestamp"))
    parents, seen = _hashes(fields.get("parents")), _hashes(fields.get("seen"))
    action, trace_id, payload = text("action"), text("trace_id"), text("payload")
    flaw, mtime, attaches = "", fields.get("mtime"), action == ATTACH
    if attaches and text("change") in CONTENT_ACTIONS:
        action = text("change")
    if type(fields.get("v")) is not int or fields["v"] != VERSION or action not in _ACTIONS:
        flaw = NEWER
    elif action in CORTEX_ACTIONS:
        trace_id = payload = ""
    elif not names.is_id(trace_id) or (
        action in CONTENT_ACTIONS and attaches != names.is_attachment_id(trace_id)
    ):
        flaw = "its trace id is malformed"
    elif time is None or parents is None or seen is None:
        flaw = "its timestamp or parents are malformed"
    elif action in CONTENT_ACTIONS and not (
        text("area") in names.AREAS and _HASH.fullmatch(payload)
    ):
        flaw = "it names no area or no payload"
    locked, never_merge = fields.get("locked") is True, attaches or fields.get("merge") == "never"
    # Rule 1 decides between versions that must not be merged at all.
    rule = 1 if locked or never_merge or type(fields.get("rule")) is not int else fields["rule"]
    return Event(
        header=header,
        signature=signature,
        hash=names.sha256(data),
        stream=stream,
        seq=seq,
        prev=prev,
        key=text("key") if seq == 1 else "",
        cortex_id=text("cortex_id"),
        id=text("id"),
        origin=text("origin")[:100],
        time=time or 0,
        action=action,
        trace_id=trace_id if names.is_id(trace_id) else "",
        parents=parents or (),
        seen=seen or (),
        area=text("area"),
        locked=locked,
        never_merge=never_merge,
        payload_hash=payload if _HASH.fullmatch(payload) else "",
        flaw=flaw,
        mtime=mtime if type(mtime) is int and 0 <= mtime <= clock.LAST_MS else None,
        rule=max(1, min(rule, RULE)),
        includes=_hashes(fields.get("includes")) or (),
        actor=text("actor")[:100],
        moved=fields.get("moved") is True,
        undoes=tuple(text("undoes").split()),
    )


def _hashes(value: Any) -> tuple[str, ...] | None:
    if value is None:
        return ()
    if type(value) is list and all(type(item) is str and _HASH.fullmatch(item) for item in value):
        return tuple(dict.fromkeys(value))
    return None


def make_payload(trace_id: str, doc: Doc) -> bytes:
    """The salt keeps an erased text from being confirmed by guessing it and comparing hashes."""
    is_attachment = names.is_attachment_id(trace_id)
    content = BlockList.read(doc.text)._asdict() if is_attachment else {"text": doc.text}
    return _encode({"path": doc.path, **content, "salt": secrets.token_urlsafe(16)}).encode()


def read_payload(event: Event, payload: bytes) -> Doc | None:
    """The state that an event records, or None if its payload breaks the format."""
    is_attachment = names.is_attachment_id(event.trace_id)
    try:
        fields = json.loads(payload.decode())
        if is_attachment:
            blocks = BlockList(fields["size"], fields["blocks"])
            fields["text"] = blocks.text if blocks.is_valid else None
        path, text = fields["path"], fields["text"]
        if type(text) is not str or len(text.encode()) > limits.TRACE_BYTES:
            return None
    except (ValueError, RecursionError, TypeError, KeyError):
        return None
    safe = type(path) is str and names.is_safe(path := names.nfc(path))
    if not safe or names.is_note(path) == is_attachment:
        path = event.trace_id + ".md" * (not is_attachment)
    return Doc(event.area, path, text)


def new_ulid() -> str:
    from ulid import ULID

    return str(ULID())


@cache
def _sodium() -> ModuleType:
    """Imported late, like `ulid`, because a search from the shell needs neither."""
    import nacl.bindings

    return nacl.bindings


class Signer:
    """An Ed25519 key, from its 32-byte seed."""

    def __init__(self, seed: bytes) -> None:
        public, self._secret = _sodium().crypto_sign_seed_keypair(seed)
        self.key = base64.b64encode(public).decode()

    def sign(self, message: bytes) -> str:
        return base64.b64encode(_sodium().crypto_sign(message, self._secret)[:64]).decode()

    def event(self, fields: Mapping[str, Any]) -> Event:
        header = _encode(fields)
        return decode(header, self.sign(_DOMAIN + header.encode()))


def verify(key: str, message: bytes, signature: str) -> bool:
    from nacl.exceptions import BadSignatureError

    try:
        public, signed = (base64.b64decode(text, validate=True) for text in (key, signature))
        if len(public) != 32 or len(signed) != 64:
            return False
        _sodium().crypto_sign_open(signed + message, public)
    except (ValueError, BadSignatureError):
        return False
    return True
