"""Signed statements beside events, and the ids that keys give."""

import base64
import hashlib
import json
from typing import Any

from noema_node.model import names
from noema_node.model.log.event import Signer, verify

MOST_ROTATIONS = 200


def _statement(kind: str, *words: str) -> bytes:
    return f"noema-node/{kind}/1\n{json.dumps(words, separators=(',', ':'))}".encode()


def endorse(cortex_id: str, old: Signer, new: Signer) -> dict[str, str]:
    """Both keys sign. With one signature, anyone could claim to have had a key before its owner."""
    said = _statement("key", cortex_id, old.key, new.key)
    return {"old": old.key, "new": new.key, "by_old": old.sign(said), "by_new": new.sign(said)}


def lineage(cortex_id: str, key: str, endorsements: Any) -> set[str]:
    """A key, and the earlier keys of its cortex that the endorsements prove."""
    keys = {key}
    for link in reversed(endorsements[-MOST_ROTATIONS:] if isinstance(endorsements, list) else []):
        values = (
            [link.get(k) for k in ("old", "new", "by_old", "by_new")]
            if isinstance(link, dict)
            else []
        )
        if [*map(type, values)] == [str] * 4:
            old, new, by_old, by_new = map(str, values)
            said = _statement("key", cortex_id, old, new)
            if new in keys and verify(old, said, by_old) and verify(new, said, by_new):
                keys.add(old)
    return keys


def id_for(key: str) -> str:
    """A new cortex's id, from its first key. The first release's ids begin with a digit."""
    return "K" + base64.b32encode(hashlib.sha256(_statement("id", key)).digest()).decode()[:25]


def may_own(cortex_id: str, keys: set[str]) -> bool:
    """Whether a lineage of keys can be this cortex's. For an older id, only a pin can tell."""
    is_derived = len(cortex_id) == 26 and cortex_id[0] == "K"
    return not is_derived or cortex_id in map(id_for, keys)


def recovery(member: str) -> bytes:
    """What a recovery code signs, to make a member an admin."""
    return _statement("redeem", member)


def addresses(member: str, time: int, urls: list[str]) -> bytes:
    """What a member signs when it says where it listens."""
    return _statement("addresses", member, str(time), *urls)


def consent(admitter: str, member: str, role: str, certificate: str) -> bytes:
    """What a cortex signs in order to join. Without it, one member could put another below it."""
    return _statement("join", admitter, member, role, certificate)


def grant(key: bytes, text: str) -> bytes:
    """What a writer signs when it hands out a team key."""
    return _statement("grant", names.sha256(key), text)


def key_fingerprint(key: str) -> str:
    return names.sha256(key.encode())[:16]
