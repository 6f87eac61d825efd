"""Found a team, and list its members."""

from noema_node.engine import write_policy
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.results import TeamMember
from noema_node.model.team import bucket_encryption, statements
from noema_node.model.team.roster import Member
from noema_node.store.db import members, notices, streams
from noema_node.store.fs.disk import write_whole
from noema_node.sync import peers
from noema_node.sync.http import certificates


def require_writer(engine: Engine, verb: str) -> None:
    if reason := write_policy.why_barred(engine):
        raise NoemaError(f"Cannot {verb}: {reason}.")
    if members.role(engine.db, engine.settings.id) != "writer":
        raise NoemaError(
            f"Cannot {verb}: this cortex is no known member. Sync first, or get an invitation."
        )


def found_team(engine: Engine, place: dict[str, str]) -> None:
    """Each step can be repeated, so a run that was cut off is finished by the next."""
    if members.everyone(engine.db) or engine.settings.founder not in ("", engine.settings.id):
        return
    if not (engine.root / certificates.FILE).exists():
        write_whole(engine.root / certificates.FILE, certificates.make(), 0o600)
    peers.configure(engine, founder=engine.settings.id, **place)
    with transaction(engine) as txn:
        txn.emit_team_event(
            "found",
            certificate=own_certificate(engine),
            member_key=engine.signer.key,
            box=bucket_encryption.public_box_key(certificates.secret(engine.root)),
        )


def own_certificate(engine: Engine) -> str:
    return certificates.public(certificates.secret(engine.root))


def known_members(engine: Engine) -> dict[str, Member]:
    """One that joined through a bucket was admitted with no name, which its stream gives."""
    origins = streams.origins(engine.db)
    return {
        m.id: m._replace(name=origins.get(m.id, m.name)) if m.name.startswith("invited-") else m
        for m in members.everyone(engine.db).values()
    }


def listing(engine: Engine) -> list[TeamMember]:
    with engine.reading():
        known, reports = known_members(engine), notices.peers(engine.db).values()
        newest = streams.newest_keys(engine.db)
    found: list[TeamMember] = []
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
                "last_contact": clock.to_iso(contact) if contact else None,
                "self": member.id == engine.settings.id,
            }
        )
    return found
