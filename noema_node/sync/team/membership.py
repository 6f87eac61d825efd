"""Found a team, and list its members."""

from noema_node.engine import team_events
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.model import clock
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.results import TeamMember
from noema_node.model.team import bucket_encryption, statements
from noema_node.model.team.member import ADMIN, REVOKED, Member, may_read
from noema_node.store.db import database, members, notices, streams
from noema_node.store.fs.disk import write_whole
from noema_node.sync import peers
from noema_node.sync.http import certificates


def require_writer(engine: Engine, verb: str) -> None:
    if reason := engine.why_barred():
        raise NoemaError(f"Cannot {verb}: {reason}.")
    if members.role(engine.db, engine.settings.id) != "writer":
        raise NoemaError(
            f"Cannot {verb}: this cortex is no known member. Sync first, or get an invitation."
        )


def require_admin(engine: Engine, verb: str) -> None:
    if not engine.settings.founder:
        raise NoemaError(f"Cannot {verb}: this cortex is in no team. `noema invite` starts one.")
    require_writer(engine, verb)
    if not members.everyone(engine.db)[engine.settings.id].admin:
        raise NoemaError(f"Cannot {verb}: this cortex is no admin. `noema members` shows who is.")


def named(known: dict[str, Member], name: str) -> Member:
    """By its name or its id. A revoked member's name may have been given to another."""
    found = [member for member in known.values() if name in (member.name, member.id)]
    found = [member for member in found if may_read(member.role)] or found[:1]
    if len(found) != 1:
        problem = "Several members are" if found else "No member is"
        raise NotFoundError(f"{problem} called {name!r}. `noema members --json` gives their ids.")
    return found[0]


def found_team(engine: Engine, place: dict[str, str]) -> None:
    """Each step can be repeated, so a run that was cut off is finished by the next."""
    if members.everyone(engine.db) or engine.settings.founder not in ("", engine.settings.id):
        return
    if not (engine.root / certificates.FILE).exists():
        write_whole(engine.root / certificates.FILE, certificates.make(), 0o600)
    with transaction(engine):
        # Before the team's rules hold, or they would void what outsiders have written so far.
        database.set_meta(engine.db, members.OUTSIDERS_UNTIL, str(streams.end(engine.db)))
    peers.configure(engine, founder=engine.settings.id, **place, **{"mesh": True} if place else {})
    with transaction(engine) as txn:
        txn.emit_team_event(
            "found",
            certificate=own_certificate(engine),
            member_key=engine.signer.key,
            box=bucket_encryption.public_box_key(certificates.secret(engine.root)),
        )
        team_events.keep_outsiders_events(txn)


def own_certificate(engine: Engine) -> str:
    return certificates.public(certificates.secret(engine.root))


def listing(engine: Engine) -> list[TeamMember]:
    with engine.reading():
        known, reports = members.everyone(engine.db), notices.peers(engine.db).values()
        newest = streams.newest_keys(engine.db)
    found: list[TeamMember] = []
    for member in sorted(known.values(), key=lambda m: (bool(m.admitted_by), m.name)):
        contact = max((r.get("contact", 0) for r in reports if r.get("id") == member.id), default=0)
        is_admin = bool(member.admin) and member.role == "writer"
        found.append(
            {
                "id": member.id,
                "name": member.name,
                # The first release calls the founder a writer.
                "role": ADMIN if is_admin and member.admitted_by else member.role,
                "admin": is_admin,
                "revoked": member.role == REVOKED,
                "fingerprint": statements.key_fingerprint(newest.get(member.id, member.key)),
                "admitted_by": known[member.admitted_by].name if member.admitted_by else None,
                "last_contact": clock.to_iso(contact) if contact else None,
                "self": member.id == engine.settings.id,
            }
        )
    return found
