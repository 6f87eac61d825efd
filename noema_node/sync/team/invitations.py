"""Make an invitation, and admit the cortex that brings it back."""

import base64
import json
import secrets
import zlib
from typing import NamedTuple

from noema_node.engine.engine import Engine
from noema_node.engine.files import rules
from noema_node.engine.transaction import Transaction, transaction
from noema_node.engine.write_path import writing
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import CORTEX_ID, FORMAT, verify
from noema_node.model.team import statements
from noema_node.model.team.member import ADMIN, PEER, ROLES, fingerprint, may_read
from noema_node.store import create
from noema_node.store.db import invitation_records, members, streams
from noema_node.sync import peers
from noema_node.sync.http import certificates
from noema_node.sync.protocol import BadMessageError, Message, RefusedError, field, text_in
from noema_node.sync.team.membership import (
    found_team,
    own_certificate,
    require_admin,
    require_writer,
)

_PREFIX = "noema1-"
# The first release refuses an address that is no URL, and quotes it.
_UPGRADE = "Upgrade Noema first, since this token needs a newer release"


class Token(NamedTuple):
    address: str
    fingerprint: str
    secret: str
    role: str
    inviter: str
    needs_format_2: bool = False

    def encode(self) -> str:
        """Compressed, which also gives it a checksum."""
        fields = (_UPGRADE, *self[1:5], self.address) if self.needs_format_2 else self[:5]
        packed = zlib.compress(json.dumps(fields, separators=(",", ":")).encode(), 9)
        return _PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def read(cls, text: str) -> "Token":
        """Line breaks are dropped, since mail and chat programs add them."""
        try:
            packed = base64.urlsafe_b64decode(
                "".join(text.split()).removeprefix(_PREFIX)[:8000] + "=="
            )
            fields = [*map(str, json.loads(zlib.decompress(packed)[:8000])[:6])]
            address, certificate, secret, role, inviter = fields[:5]
            is_new = address == _UPGRADE
            return cls(fields[5] if is_new else address, certificate, secret, role, inviter, is_new)
        except (ValueError, TypeError, LookupError, zlib.error) as error:
            raise NoemaError(
                f"That is not a whole token. Copy all of it, from {_PREFIX} to the end of the line."
            ) from error


def invite(engine: Engine, place: dict[str, str], role: str, seconds: float) -> tuple[Token, int]:
    """Returns a token, and when it expires. The first invitation founds the team."""
    secret, expires = secrets.token_urlsafe(18), clock.now_ms() + int(seconds * 1000)
    with writing(engine):
        found_team(engine, place)
        require_right(engine, role, "invite")
        peers.configure(engine, **place)
        invitation_records.add(engine.db, secret, role, expires)
    own = fingerprint(own_certificate(engine))
    return Token(place["address"], own, secret, admitted_as(role), engine.settings.id), expires


def admitted_as(role: str) -> str:
    return "writer" if role == ADMIN else role


def require_right(engine: Engine, role: str, verb: str) -> None:
    if role == ADMIN:
        require_admin(engine, f"{verb} an admin")
    require_writer(engine, verb)


def admit(engine: Engine, request: Message) -> Message:
    """Answer a join. A refusal leaves the invitation unused."""
    secret = text_in(request, "secret")
    with engine.reading():
        # Before the lock, so that an unknown caller cannot make writers wait.
        if not invitation_records.find(engine.db, secret):
            raise RefusedError(
                f"{engine.settings.name} does not know this token. Ask for a new one"
            )
    with writing(engine), transaction(engine) as txn:
        invitation = invitation_records.find(engine.db, secret)
        if not invitation or invitation.used:
            raise RefusedError("This token has been used, and works only once. Ask for a new one")
        if invitation.expires < clock.now_ms():
            raise RefusedError("This token has expired. Ask for a new one")
        require_right(engine, invitation.role, "admit")
        if text_in(request, "founder") not in ("", engine.settings.founder):
            raise RefusedError("That cortex belongs to another team. Join into a new folder")
        log_admission(txn, request, invitation.role)
        invitation_records.mark_used(engine.db, secret)
    return welcome(engine) | {"name": engine.settings.name}


def welcome(engine: Engine) -> Message:
    """A newcomer scans its folder before it syncs, so it needs the ignore rules at once."""
    return {"founder": engine.settings.founder, "ignore": rules.current(engine).text}


def log_admission(txn: Transaction, request: Message, role: str) -> None:
    _log_admit(txn, request, admitted_as(role))
    if role == ADMIN:
        txn.emit_team_event("promote", member=text_in(request, "id"))


def _log_admit(txn: Transaction, request: Message, role: str) -> None:
    engine = txn.engine
    cortex_id, name, key, consent = (text_in(request, k) for k in ("id", "name", "key", "consent"))
    certificate = field(request, "certificate", str)
    said = statements.consent(engine.settings.id, cortex_id, role, certificate)
    if not (CORTEX_ID.fullmatch(cortex_id) and verify(key, said, consent)):
        raise BadMessageError("its id, key or consent is wrong")
    if not certificates.trust(certificates.pinning(bool), certificate):
        raise BadMessageError("its certificate cannot be read")
    pins = streams.pinned(engine.db, cortex_id)
    keys = statements.lineage(cortex_id, key, request.get("endorsements"))
    if not statements.may_own(cortex_id, keys):
        raise BadMessageError("its id is not the one that its key gives")
    # A plain peer may join, and then has an admission of its own.
    known = {
        i: m for i, m in members.everyone(engine.db).items() if (i, m.role) != (cortex_id, PEER)
    }
    same = known.get(cortex_id) or members.with_fingerprint(
        engine.db, engine.root, fingerprint(certificate)
    )
    again = same and same.role in ROLES and (same.id, same.certificate) == (cortex_id, certificate)
    if (pins and not pins & keys) or (same and not again):
        raise RefusedError(
            "That cortex was revoked, or has lost a key. Delete noema-signing.key and "
            f"{certificates.FILE} in it to give it a new identity, and join again"
        )
    taken = (m.name for m in known.values() if m.id != cortex_id and may_read(m.role))
    if names.fold_case(name) in map(names.fold_case, taken):
        raise RefusedError(f"A member is called {name} already. Join with another --name")
    if cortex_id == engine.settings.id:
        raise RefusedError("That is the cortex that made the token. Join on the other machine")
    if same and (same.name != name or (same.role, role) == ("writer", "reader")):
        raise RefusedError(f"That cortex is the {same.role} {same.name}, and joins only as that")
    if same and same.role == role:
        # A second admission could lift it above the member that may revoke it.
        return
    for trusted in keys:
        streams.pin(engine.db, cortex_id, trusted)
    txn.emit_team_event(
        "admit",
        member=cortex_id,
        name=create.check_name(name),
        role=role,
        member_key=key,
        certificate=certificate,
        consent=consent,
        box=text_in(request, "box"),
        **({"member_endorsements": request["endorsements"]} if len(keys) > 1 else {}),
        **({"member_format": FORMAT} if request.get("format") == FORMAT else {}),
    )
