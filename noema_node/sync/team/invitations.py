"""A member's side of the team: invite, admit, list and revoke."""

import base64
import json
import secrets
import zlib
from typing import Any, NamedTuple

from noema_node.engine import write_policy
from noema_node.engine.engine import Core
from noema_node.engine.transaction import Batch, batch
from noema_node.engine.write_path import writing
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.log.event import CORTEX_ID, verify
from noema_node.model.team import bucket_encryption, roster, statements
from noema_node.model.team.roster import Member
from noema_node.store import create
from noema_node.store.config import settings_schema
from noema_node.store.db import members, notices, streams
from noema_node.store.fs.disk import write_whole
from noema_node.sync import peers
from noema_node.sync.http import certificates
from noema_node.sync.protocol import BadMessageError, Message, RefusedError, field, text_in

_PREFIX = "noema1-"


class Token(NamedTuple):
    address: str
    fingerprint: str
    secret: str
    role: str
    inviter: str

    def spell(self) -> str:
        """Compressed, which also gives it a checksum."""
        packed = zlib.compress(json.dumps(self, separators=(",", ":")).encode(), 9)
        return _PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def read(cls, text: str) -> "Token":
        """Line breaks are dropped, since mail and chat programs add them."""
        try:
            packed = base64.urlsafe_b64decode(
                "".join(text.split()).removeprefix(_PREFIX)[:8000] + "=="
            )
            return cls(*map(str, json.loads(zlib.decompress(packed))[: len(cls._fields)]))
        except (ValueError, TypeError, KeyError, zlib.error) as error:
            raise NoemaError(
                f"That is not a whole token. Copy all of it, from {_PREFIX} to the end of the line."
            ) from error


def require_writer(core: Core, verb: str) -> None:
    if reason := write_policy.barred(core):
        raise NoemaError(f"Cannot {verb}: {reason}.")
    if members.role(core.db, core.manifest.id) != "writer":
        raise NoemaError(
            f"Cannot {verb}: this cortex is no known member. Sync first, or get an invitation."
        )


def found_team(core: Core, place: dict[str, str]) -> None:
    """Each step can be repeated, so a run that was cut off is finished by the next."""
    if members.everyone(core.db) or core.manifest.founder not in ("", core.manifest.id):
        return
    if not (core.root / certificates.FILE).exists():
        write_whole(core.root / certificates.FILE, certificates.make(), 0o600)
    peers.configure(core, founder=core.manifest.id, **place)
    with batch(core) as work:
        work.declare(
            "found",
            certificate=_certificate(core),
            member_key=core.signer.key,
            box=bucket_encryption.public_box_key(certificates.secret(core.root)),
        )


def _certificate(core: Core) -> str:
    return certificates.public(certificates.secret(core.root))


def invite(core: Core, place: dict[str, str], role: str, seconds: float) -> tuple[Token, int]:
    """Returns a token, and when it expires. The first invitation founds the team."""
    secret, expires = secrets.token_urlsafe(18), clock.now_ms() + int(seconds * 1000)
    with writing(core):
        found_team(core, place)
        require_writer(core, "invite")
        peers.configure(core, **place)
        row = names.sha256(secret.encode()), role, expires
        core.db.execute("INSERT INTO invitations (digest, role, expires) VALUES (?, ?, ?)", row)
    fingerprint = roster.fingerprint(_certificate(core))
    return Token(place["address"], fingerprint, secret, role, core.manifest.id), expires


def admit(core: Core, request: Message) -> Message:
    """Answer a join. A refusal leaves the invitation unused."""
    digest = names.sha256(text_in(request, "secret").encode())
    query = "SELECT * FROM invitations WHERE digest = ?"
    with core.reading():
        # Before the lock, so that a stranger cannot make writers wait.
        if not core.db.execute(query, (digest,)).fetchone():
            raise RefusedError(f"{core.manifest.name} does not know this token. Ask for a new one")
    with writing(core), batch(core) as work:
        invitation = core.db.execute(query, (digest,)).fetchone()
        if invitation["used"]:
            raise RefusedError("This token has been used, and works only once. Ask for a new one")
        if invitation["expires"] < clock.now_ms():
            raise RefusedError("This token has expired. Ask for a new one")
        require_writer(core, "admit")
        if text_in(request, "founder") not in ("", core.manifest.founder):
            raise RefusedError("That cortex belongs to another team. Join into a new folder")
        enter(work, request, invitation["role"])
        core.db.execute("UPDATE invitations SET used = 1 WHERE digest = ?", (digest,))
    return {"founder": core.manifest.founder, "name": core.manifest.name}


def enter(work: Batch, request: Message, role: str) -> None:
    core = work.core
    cortex_id, name, key, consent = (text_in(request, k) for k in ("id", "name", "key", "consent"))
    certificate = field(request, "certificate", str)
    said = statements.consent(core.manifest.id, cortex_id, role, certificate)
    if not (CORTEX_ID.fullmatch(cortex_id) and verify(key, said, consent)):
        raise BadMessageError("its id, key or consent is wrong")
    if not certificates.trust(certificates.pinning(bool), certificate):
        raise BadMessageError("its certificate cannot be read")
    pins = streams.pinned(core.db, cortex_id)
    keys = statements.lineage(cortex_id, key, request.get("endorsements"))
    known = _named(core)
    same = known.get(cortex_id) or members.holding(
        core.db, core.root, roster.fingerprint(certificate)
    )
    again = (
        same
        and same.role in roster.ROLES
        and (same.id, same.certificate) == (cortex_id, certificate)
    )
    if (pins and not pins & keys) or (same and not again):
        raise RefusedError(
            "That cortex was revoked, or has lost a key. Delete noema-signing.key and "
            f"{certificates.FILE} in it to give it a new identity, and join again"
        )
    if any(m.name == name and m.id != cortex_id and m.role in roster.ROLES for m in known.values()):
        raise RefusedError(f"A member is called {name} already. Join with another --name")
    if cortex_id == core.manifest.id:
        raise RefusedError("That is the cortex that made the token. Join on the other machine")
    if same and (same.name != name or (same.role, role) == ("writer", "reader")):
        raise RefusedError(f"That cortex is the {same.role} {same.name}, and joins only as that")
    if same and same.role == role:
        # A second admission could lift it above the member that may revoke it.
        return
    for trusted in keys:
        streams.pin(core.db, cortex_id, trusted)
    work.declare(
        "admit",
        member=cortex_id,
        name=create.check_name(name),
        role=role,
        member_key=key,
        certificate=certificate,
        consent=consent,
        box=text_in(request, "box"),
        **({"member_endorsements": request["endorsements"]} if len(keys) > 1 else {}),
    )


def _named(core: Core) -> dict[str, Member]:
    """One that joined through a bucket was admitted with no name, which its stream gives."""
    origins = {
        s.partition(".")[0]: o for s, o in core.db.execute("SELECT stream, origin FROM streams")
    }
    return {
        m.id: m._replace(name=origins.get(m.id, m.name)) if m.name.startswith("invited-") else m
        for m in members.everyone(core.db).values()
    }


def revoke(core: Core, name: str) -> Member:
    """What this node has of the member's events stands, and any other is void."""
    with writing(core), batch(core) as work:
        known = _named(core)
        named = [m for m in known.values() if name in (m.name, m.id)]
        named = [m for m in named if m.role != "revoked"] or named[:1]
        if len(named) != 1:
            problem = "Several members are" if named else "No member is"
            raise NotFoundError(
                f"{problem} called {name!r}. `noema members --json` gives their ids."
            )
        (member,) = named
        if not roster.is_above(known, core.manifest.id, member.id):
            if not member.admitted_by:
                raise NoemaError(
                    f"{member.name} founded the team, and nobody can revoke the founder."
                )
            admitter = known[member.admitted_by].name
            raise NoemaError(
                f"Only {admitter}, who admitted {member.name}, or someone above can revoke it."
            )
        require_writer(core, "revoke")
        if member.role != "revoked":
            tips = [h for s, h in streams.tips(core.db) if s.partition(".")[0] == member.id]
            work.declare("revoke", member=member.id, tips=tips)
    return member


def listing(core: Core) -> list[dict[str, Any]]:
    with core.reading():
        known, reports = _named(core), notices.peers(core.db).values()
        query = (
            "SELECT key, stream FROM streams JOIN events USING (stream) WHERE seq = 1 ORDER BY n"
        )
        newest = {stream.partition(".")[0]: key for key, stream in core.db.execute(query)}
    found = []
    for member in sorted(known.values(), key=lambda m: (bool(m.admitted_by), m.name)):
        contact = max((r.get("contact", 0) for r in reports if r.get("id") == member.id), default=0)
        found.append(
            {
                "id": member.id,
                "name": member.name,
                "role": member.role,
                "revoked": member.role == "revoked",
                "fingerprint": statements.key_fingerprint(newest.get(member.id, member.key)),
                "admitted_by": known[member.admitted_by].name if member.admitted_by else None,
                "last_contact": clock.stamp(contact) if contact else None,
                "self": member.id == core.manifest.id,
            }
        )
    return found


def where_to_listen(host: str, port: int, listen: str | None) -> dict[str, str]:
    """A name may resolve to something else on this machine, so every address serves it."""
    spelt = f"[{host}]" if ":" in host else host
    address = settings_schema.check_endpoint(f"https://{spelt}:{port}")
    literal = host == "localhost" or ":" in host or host.replace(".", "").isdigit()
    return {"address": address, "listen": listen or (host if literal else "0.0.0.0")}
