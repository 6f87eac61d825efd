"""Follow admissions and promotions down from the founder, passing over events that are void."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from noema_node.model import names
from noema_node.model.log.event import CORTEX_ID, Event, verify
from noema_node.model.team import statements
from noema_node.model.team.member import PEER, ROLES, Member, fingerprint

# A team is worked out again whenever one of its events arrives.
_is_signed = lru_cache(maxsize=8192)(verify)


class TeamEvent(NamedTuple):
    """An event that is about no trace. For an `admit`, `admits` is whom it names with consent."""

    event: Event
    fields: dict[str, Any]
    admits: Member | None = None

    @classmethod
    def read(cls, event: Event) -> "TeamEvent":
        found = cls(event, event.fields)
        if event.action != "admit":
            return found
        member = found.member(found.text("member"), found.text("name"), found.text("role"))
        said = statements.consent(found.author, member.id, member.role, member.certificate)
        is_sound = member.role in ROLES and CORTEX_ID.fullmatch(member.id)
        agrees = is_sound and _is_signed(member.key, said, found.text("consent"))
        return found._replace(admits=member if agrees else None)

    @property
    def hash(self) -> str:
        return self.event.hash

    @property
    def author(self) -> str:
        return self.event.cortex_id

    @property
    def action(self) -> str:
        return self.event.action

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value if type(value) is str and names.is_utf8(value) else ""

    def texts(self, key: str) -> list[str]:
        value = self.fields.get(key)
        return [v for v in value if type(v) is str and v.isascii()] if type(value) is list else []

    def member(self, cortex_id: str, name: str, role: str) -> Member:
        certificate, key, box = map(self.text, ("certificate", "member_key", "box"))
        pin = fingerprint(certificate)
        return Member(cortex_id, name[:64], role, key, certificate, pin, self.author, box)


@dataclass
class Admissions:
    """`honoured` has the events that took effect. `heirs` has each member that used a recovery
    code, with the admin that made the code."""

    members: dict[str, Member] = field(default_factory=dict)
    honoured: set[str] = field(default_factory=set)
    heirs: set[tuple[str, str]] = field(default_factory=set)

    def is_writer(self, cortex_id: str) -> bool:
        return cortex_id in self.members and self.members[cortex_id].role == "writer"

    def is_admin(self, cortex_id: str) -> bool:
        return cortex_id in self.members and self.members[cortex_id].admin


def follow(founder: str, events: Sequence[TeamEvent], void: Collection[str]) -> Admissions:
    """`events` are sorted by time. A member admitted twice is below the higher admitter."""
    team = Admissions()
    foundings = (e for e in events if e.action == "found" and e.author == founder)
    found = min(foundings, key=lambda event: event.hash in void, default=None)
    if found is None:
        return team
    first = found.member(founder, found.event.origin, "writer")
    team.members[founder] = first._replace(admitted_by="", admin=True)
    live = [event for event in events if event.hash not in void]
    level = {founder}
    while level:
        while level:
            level = _admit(team, live, level, "writer")
        level = _promote(team, events, live)
    writers = set(team.members)
    _admit(team, live, writers, "reader")
    consenting = {event.admits.id for event in events if event.admits}
    for event in live:
        if event.action == "vouch" and event.author in writers:
            team.honoured.add(event.hash)
            peer, name = event.text("member"), event.text("name")[:64]
            if "tips" not in event.fields and CORTEX_ID.fullmatch(peer) and peer not in consenting:
                team.members.setdefault(
                    peer, Member(peer, name, PEER, "", "", "", event.author, "")
                )
    return team


def _admit(team: Admissions, live: Sequence[TeamEvent], admitters: set[str], role: str) -> set[str]:
    before = set(team.members)
    for event in live:
        if event.admits and event.admits.role == role and event.author in admitters:
            team.honoured.add(event.hash)
            team.members.setdefault(event.admits.id, event.admits)
    return team.members.keys() - before


def _promote(team: Admissions, events: Sequence[TeamEvent], live: Sequence[TeamEvent]) -> set[str]:
    """Returns the new admins. A promotion stands in for an admission that has become void."""
    made, makers = set(), dict[str, str]()
    for event in live:
        if event.action == "recovery" and team.is_admin(event.author):
            makers.setdefault(event.text("recovery_key"), event.author)
    for event in live:
        member = None
        if event.action == "promote" and team.is_admin(event.author):
            named = (e.admits for e in events if e.admits and e.admits.id == event.text("member"))
            admitted = (m._replace(admitted_by=event.author) for m in named if m.role == "writer")
            member = team.members.get(event.text("member")) or next(admitted, None)
        elif event.action == "redeem" and team.is_writer(event.author):
            key, said = event.text("recovery_key"), statements.recovery(event.author)
            if key in makers and _is_signed(key, said, event.text("proof")):
                member = team.members[event.author]
                team.heirs.add((member.id, makers[key]))
        if member:
            team.honoured.add(event.hash)
            team.members[member.id] = member._replace(admin=True)
            made |= set() if member.admin else {member.id}
    return made
