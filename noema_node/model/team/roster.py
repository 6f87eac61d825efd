"""Who is a member, as a pure function of the log: a tree of admissions below the founder."""

import base64
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from noema_node.model import names
from noema_node.model.log.event import CORTEX_ID, Event, verify
from noema_node.model.team import statements

ROLES = ("writer", "reader")
WHY_VOID = {
    "reader": "its author may only read",
    "revoked": "its author was revoked",
    "unadmitted": "its author's admission has no effect",
}


class Member(NamedTuple):
    """`certificate` is DER in base64. `role` is one of `ROLES`, or revoked or unadmitted."""

    id: str
    name: str
    role: str
    key: str
    certificate: str
    fingerprint: str
    admitted_by: str
    box: str


@dataclass(frozen=True)
class Team:
    """`void` gives the reason for each event that has no effect because of who wrote it."""

    members: dict[str, Member]
    void: dict[str, str]


def fingerprint(certificate: str) -> str:
    try:
        return names.sha256(base64.b64decode(certificate, validate=True))
    except ValueError:
        return ""


def _text(event: Event, key: str) -> str:
    value = event.fields.get(key)
    return value if type(value) is str and names.is_utf8(value) else ""


def admitted(event: Event) -> Member | None:
    """Whom an `admit` names, if it is well formed and has that cortex's consent."""
    member, role, key, certificate = (
        _text(event, k) for k in ("member", "role", "member_key", "certificate")
    )
    said = statements.consent(event.cortex_id, member, role, certificate)
    if role in ROLES and CORTEX_ID.fullmatch(member) and verify(key, said, _text(event, "consent")):
        name = _text(event, "name")[:64]
        return Member(
            member,
            name,
            role,
            key,
            certificate,
            fingerprint(certificate),
            event.cortex_id,
            _text(event, "box"),
        )
    return None


def is_above(members: Mapping[str, Member], upper: str, lower: str) -> bool:
    while lower in members and (lower := members[lower].admitted_by):
        if lower == upper:
            return True
    return False


def _beyond(chain: Mapping[str, str], revoke: Event) -> set[str]:
    """The events that are neither a tip that a revocation lists, nor behind one."""
    tips, left = revoke.fields.get("tips"), set(chain)
    for hash in tips if isinstance(tips, list) else ():
        while type(hash) is str and hash in left:
            left.remove(hash)
            hash = chain[hash]
    return left


def build_team(
    founder: str,
    events: Sequence[Event],
    keys: Callable[[str], Collection[str]],
    chain: Callable[[str], Mapping[str, str]],
) -> Team:
    """`keys` gives a cortex's trusted keys, and `chain` the `prev` of each of its events.

    The tree is built from the top, so all who may revoke a member are added before it is.
    """
    events = sorted(events, key=lambda event: (event.time, event.hash))
    team, honoured = Team({}, {}), set()
    admits = [
        (event, member)
        for event in events
        if event.action == "admit" and (member := admitted(event)) and member.key in keys(member.id)
    ]
    revokes = [(event, _text(event, "member")) for event in events if event.action == "revoke"]

    def add(member: Member) -> None:
        team.members[member.id] = member
        if member.role != "writer":
            team.void.update(dict.fromkeys(chain(member.id), WHY_VOID[member.role]))
        for event, target in revokes:
            if (
                target == member.id
                and event.hash not in team.void
                and is_above(team.members, event.cortex_id, target)
            ):
                honoured.add(event.hash)
                team.members[target] = member._replace(role="revoked")
                team.void.update(dict.fromkeys(_beyond(chain(target), event), WHY_VOID["revoked"]))

    def add_below(admitters: Collection[str], role: str) -> list[str]:
        added = []
        for event, member in admits:
            if member.role == role and event.cortex_id in admitters and event.hash not in team.void:
                honoured.add(event.hash)
                if member.id not in team.members:
                    add(member)
                    added.append(member.id)
        return added

    for event in events:
        if event.action == "found" and event.cortex_id == founder and not team.members:
            certificate, key = _text(event, "certificate"), _text(event, "member_key")
            add(
                Member(
                    founder,
                    event.origin,
                    "writer",
                    key,
                    certificate,
                    fingerprint(certificate),
                    "",
                    _text(event, "box"),
                )
            )
    level = [*team.members]
    while level:
        level = add_below(level, "writer")
    add_below(set(team.members), "reader")
    for _, member in admits if team.members else ():
        if member.id not in team.members:
            add(member._replace(role="unadmitted", admitted_by=""))
    for event in events if team.members else ():
        if event.action in ("admit", "revoke") and event.hash not in honoured:
            team.void.setdefault(event.hash, f"its author may not {event.action} that cortex")
    return team
