"""Revoke a member, and decide which members are cut off."""

from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import writing
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.team import roster
from noema_node.model.team.roster import Member
from noema_node.store.db import members, streams
from noema_node.sync.team.membership import known_members, require_writer


def revoke(engine: Engine, name: str) -> Member:
    """What this node has of the member's events stands, and any other is void."""
    with writing(engine), transaction(engine) as txn:
        known = known_members(engine)
        named = [m for m in known.values() if name in (m.name, m.id)]
        named = [m for m in named if m.role != "revoked"] or named[:1]
        if len(named) != 1:
            problem = "Several members are" if named else "No member is"
            raise NotFoundError(
                f"{problem} called {name!r}. `noema members --json` gives their ids."
            )
        (member,) = named
        if not roster.is_above(known, engine.settings.id, member.id):
            if not member.admitted_by:
                raise NoemaError(
                    f"{member.name} founded the team, and nobody can revoke the founder."
                )
            admitter = known[member.admitted_by].name
            raise NoemaError(
                f"Only {admitter}, who admitted {member.name}, or someone above can revoke it."
            )
        require_writer(engine, "revoke")
        if member.role != "revoked":
            tips = [h for s, h in streams.tips(engine.db) if s.partition(".")[0] == member.id]
            txn.emit_team_event("revoke", member=member.id, tips=tips)
    return member


def may_pull_from(engine: Engine, fingerprint: str) -> bool:
    """Whether the member that answered is a writer. A revoked one is sent nothing either."""
    member = members.with_fingerprint(engine.db, engine.root, fingerprint) if fingerprint else None
    if member and member.role == "revoked":
        raise NoemaError(f"{member.name} was revoked. Remove the peer")
    return member is None or member.role == "writer"


def is_cut_off(member: Member) -> bool:
    """Whether requests from this member are refused: it was revoked, or its admission is void."""
    return member.role not in roster.ROLES
