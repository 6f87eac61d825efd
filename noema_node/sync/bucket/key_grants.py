"""Learn the team's keys from a bucket, and keep the current one sealed to just the members."""

import base64
import json
import re
import secrets
from contextlib import suppress
from typing import Any, NamedTuple

from noema_node.engine.team_standing import NO_KEY
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import verify
from noema_node.model.team import bucket_encryption, statements
from noema_node.model.team.member import PEER, ROLES
from noema_node.store.bucket import keyring
from noema_node.store.bucket.bucket_client import BucketClient
from noema_node.store.db import members, streams, team_log
from noema_node.store.store import Store
from noema_node.sync.http import certificates

_NAME = re.compile(r"[0-9a-f]{24}\.grant")


class Grant(NamedTuple):
    """`audience` is every cortex that was ever given the key. `signer` is the author's key."""

    key: bytes
    author: str
    signer: str
    audience: frozenset[str]
    generation: int
    shut_out: frozenset[str]


class BucketKeys:
    """Any key may decrypt, as events prove themselves. Only a writer's grant picks one to use."""

    def __init__(self, store: Store, bucket: BucketClient) -> None:
        self._store, self._bucket = store, bucket
        self._grants: dict[str, Grant | None] = {}
        self.keyring = keyring.load(store.root)

    def learn(self, listing: dict[str, str]) -> None:
        own, foreign = bucket_encryption.box_key(certificates.secret(self._store.root)), False
        self._grants = {name: self._grants.get(name) for name in listing if _NAME.fullmatch(name)}
        for name in [name for name, grant in self._grants.items() if grant is None]:
            try:
                self._grants[name] = self._read(
                    *bucket_encryption.open_grant(own, self._bucket.get(name) or b"")
                )
            except bucket_encryption.NoKeyError:
                foreign = True
            except bucket_encryption.UnreadableError:
                continue
        if foreign and not any(self._grants.values()):
            raise NoemaError(
                f"{NO_KEY}. Either it is another team's, or this cortex was revoked, or a member "
                "has yet to sync with it since this one joined"
            )

    def _read(self, key: bytes, statement: Any) -> Grant | None:
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            said = json.loads(statement["text"])
            older = [base64.b64decode(old) for old in said["older"]]
            with self._store.locked():
                self.keyring = keyring.add(self._store.root, [*older, key])
            if verify(
                said["signer"], statements.grant(key, statement["text"]), statement["signature"]
            ):
                audience = frozenset(map(str, said["audience"]))
                return Grant(
                    key,
                    str(said["author"]),
                    said["signer"],
                    audience,
                    int(said["generation"]),
                    frozenset(map(str, said["shut_out"])),
                )
        return None

    def current(self) -> bytes:
        """The key to encrypt with. A new member is given it, and a revocation replaces it."""
        store = self._store
        with store.reading():
            team = {i: m for i, m in members.everyone(store.db).items() if m.role != PEER}
            events = team_log.team_events(store.db)
            judged = {str(e.fields.get("member")) for e in events if e.action == "revoke"}
            active = {member.id: member for member in team.values() if member.role in ROLES}
            signed = {
                name: grant
                for name, grant in self._grants.items()
                if grant
                and members.role(store.db, grant.author) == "writer"
                and grant.signer in streams.pinned(store.db, grant.author)
            }
        shut_out = team.keys() - active.keys()
        # A grant can be seen before the revocation that it follows, and must not be undone.
        barred = shut_out.union(*(grant.shut_out - judged for grant in signed.values()))
        active = {cortex_id: m for cortex_id, m in active.items() if cortex_id not in barred}
        exposed = {g.key for g in self._grants.values() if g and g.audience & barred}
        usable = [grant for grant in signed.values() if grant.key not in exposed]
        best = max(usable, key=lambda g: (g.generation, len(g.audience), g.key), default=None)
        if best and active.keys() <= best.audience and len(self._grants) == 1:
            return best.key
        # A grant that knows more of the team than this node does is left alone.
        replaced = [
            name
            for name, g in self._grants.items()
            if not g
            or g.author in shut_out
            or (g.audience <= team.keys() and g.shut_out <= shut_out | judged)
        ]
        if best and active.keys() <= best.audience and len(replaced) < len(self._grants):
            return best.key
        key = best.key if best else secrets.token_bytes(32)
        generation = (
            best.generation if best else 1 + max((g.generation for g in signed.values()), default=0)
        )
        audience = frozenset(active).union(*(g.audience for g in usable if g.key == key))
        self._publish(
            Grant(
                key,
                store.settings.id,
                store.signer.key,
                audience,
                generation,
                frozenset(shut_out),
            ),
            [m.box for m in active.values()],
        )
        for name in replaced:
            self._bucket.delete(name)
            del self._grants[name]
        return key

    def _publish(self, grant: Grant, boxes: list[str]) -> None:
        with self._store.locked():
            self.keyring = keyring.add(self._store.root, [grant.key])
        older = [base64.b64encode(key).decode() for key in self.keyring if key != grant.key]
        said = {"author": grant.author, "signer": grant.signer, "audience": sorted(grant.audience)}
        text = json.dumps(
            said
            | {"shut_out": sorted(grant.shut_out), "generation": grant.generation, "older": older}
        )
        statement = {
            "text": text,
            "signature": self._store.signer.sign(statements.grant(grant.key, text)),
        }
        name = f"{secrets.token_hex(12)}.grant"
        self._bucket.put(name, bucket_encryption.grant(grant.key, boxes, statement))
        self._grants[name] = grant
