"""Revoke a member, and decide what a cortex that this node meets may do."""

from noema_node.engine import peer_status, team_events
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import writing
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import CORTEX_ID
from noema_node.model.team.member import (
    PEER,
    REVOKED,
    ROLES,
    Member,
    may_read,
    may_revoke,
    may_write,
)
from noema_node.store.db import members, streams
from noema_node.sync.team import admins, member_peers, membership


def revoke(engine: Engine, name: str) -> Member:
    """What this node has of the member's events stands, and any other is void."""
    with writing(engine), transaction(engine) as txn:
        known, own = members.everyone(engine.db), engine.settings.id
        member = membership.named(known, name)
        if not may_revoke(known, own, member.id):
            raise NoemaError(_why_not(known, own, member))
        membership.require_writer(engine, "revoke")
        # A plain peer wrote only on this member's word.
        peers = (m for m in known.values() if (m.role, m.admitted_by) == (PEER, member.id))
        for target in (member, *peers) if member.role != REVOKED else ():
            tips = [h for s, h in streams.tips(engine.db) if s.partition(".")[0] == target.id]
            codes = admins.end_of_codes(engine, made_by=target.id) if target.admin else {}
            txn.emit_team_event("revoke", member=target.id, tips=tips, **codes)
            if target is not member:
                engine.warn(
                    f"{target.name} wrote on the word of {member.name}, and is revoked too."
                )
    _warn_of_split(engine, member, known)
    return member


def _warn_of_split(engine: Engine, revoked: Member, known: dict[str, Member]) -> None:
    others = {m.name for m in known.values() if m.role in ROLES} - {
        revoked.name,
        known[engine.settings.id].name,
    }
    if revoked.admin and (older := others.intersection(peer_status.older_members(engine))):
        engine.warn(
            f"These run the first release, and go on trusting {revoked.name} until they are "
            f"upgraded: {', '.join(sorted(older))}."
        )
    if others and not (any(member_peers.dialable(engine)) or engine.settings.listen):
        engine.warn(
            "This cortex knows no other member's address. Run `noema up --mesh` here and on the "
            "others, or `noema federation add-peer`."
        )


def _why_not(known: dict[str, Member], own: str, member: Member) -> str:
    if member.id == own:
        return "A cortex cannot revoke itself. Ask an admin to."
    if member.admin:
        return (
            f"{member.name} is the founder or an admin, and only another admin can revoke it. "
            "`noema team recover CODE` makes this cortex one."
        )
    if not member.admitted_by:
        return f"{member.name} has no valid admission, and is cut off already."
    admitter = known[member.admitted_by].name
    return f"Only {admitter}, who admitted {member.name}, someone above or an admin can revoke it."


def may_pull_from(engine: Engine, fingerprint: str, cortex_id: str) -> bool:
    """Whether the cortex that answered may write. One that may not read is sent nothing either.

    One that the team does not know is there on the word of this node's `cortex.md`.
    """
    member = members.with_fingerprint(engine.db, engine.root, fingerprint)
    member = member or members.get(engine.db, cortex_id)
    if member and not may_read(member.role):
        how = "was revoked" if member.role == REVOKED else "has no valid admission"
        raise NoemaError(f"{member.name} {how}. Remove the peer")
    return member is None or may_write(member.role)


def vouch_if_unknown(engine: Engine, cortex_id: str, name: str) -> None:
    """For a plain peer that this node's owner has configured, or given the shared key."""
    with engine.reading():
        is_unknown = engine.settings.founder and not members.role(engine.db, cortex_id)
    if is_unknown and CORTEX_ID.fullmatch(cortex_id):
        with writing(engine), transaction(engine) as txn:
            team_events.vouch(txn, cortex_id, name)
