"""Who is a member and whose events take effect, as a pure function of the log."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from noema_node.model import names
from noema_node.model.log.event import Event
from noema_node.model.team.admissions import Admissions, TeamEvent
from noema_node.model.team.endings import Endings, TeamLog
from noema_node.model.team.member import REVOKED, UNADMITTED, Member, may_read, may_write

# The name that an invitation through a bucket gives, since the newcomer has yet to choose one.
INVITED = "invited-"
NEVER_ADMITTED = "its author was never admitted to the team"
_WHY_VOID = {
    "reader": "its author may only read",
    UNADMITTED: "its author's admission has no effect",
}
_NEEDS_A_RIGHT = {
    "admit": "its author may not admit that cortex",
    "revoke": "its author may not revoke that cortex",
    "promote": "its author may not promote that cortex",
    "vouch": "its author may not vouch for that cortex",
    "recovery": "its author may not make a recovery code",
    "redeem": "its recovery code is not this team's",
}


@dataclass(frozen=True)
class Team:
    """`void` gives the reason for each event that has no effect because of who wrote it.

    It also names each stream whose next event would be void.
    """

    members: dict[str, Member]
    void: dict[str, str]


def build_team(
    founder: str, events: Sequence[Event], log: TeamLog, trusted: Collection[str] | None
) -> Team:
    """`trusted` has the cortexes that may write without being members. None means any."""
    read = [
        event
        if event.admits and event.admits.key in log.keys(event.admits.id)
        else event._replace(admits=None)
        for event in map(TeamEvent.read, sorted(events, key=lambda e: (e.time, e.hash)))
    ]
    endings = Endings(founder, read, log)
    team, void = endings.decide(), {**endings.void}
    members = {**team.members}
    for member in (event.admits for event in read if event.admits and members):
        members.setdefault(member.id, member._replace(role=UNADMITTED, admitted_by=""))
    for cortex_id, starts in log.starts().items():
        streams = [start.stream for start in starts]
        if cortex_id in members and not may_write(role := members[cortex_id].role):
            void |= dict.fromkeys([*streams, *log.beyond(streams, ())], _WHY_VOID[role])
        elif cortex_id not in members and trusted is not None and cortex_id not in trusted:
            tips = _vouched_tips(read, team, cortex_id)
            # A member that upgrades late vouches for all that it has, and must not erase by that.
            erasures = log.erasures(log.beyond(streams, ())) if tips else ()
            void |= dict.fromkeys([*streams, *log.beyond(streams, tips), *erasures], NEVER_ADMITTED)
    for event in endings.accepted:
        team.honoured.add(event.hash)
        if event.action == "revoke" and (target := event.text("member")) in members:
            members[target] = members[target]._replace(role=REVOKED)
    for event in read if members else ():
        is_early = event.author not in members and event.author in (trusted or ())
        if event.action in _NEEDS_A_RIGHT and event.hash not in team.honoured and not is_early:
            void.setdefault(event.hash, _NEEDS_A_RIGHT[event.action])
    return Team(_named(members, log, void), void)


def _vouched_tips(events: Sequence[TeamEvent], team: Admissions, cortex_id: str) -> list[str]:
    """Up to these, what an outsider wrote was accepted before the team denied by default."""
    about = (e for e in events if e.action == "vouch" and e.text("member") == cortex_id)
    return [tip for event in about if event.hash in team.honoured for tip in event.texts("tips")]


def _named(members: dict[str, Member], log: TeamLog, void: Collection[str]) -> dict[str, Member]:
    """No two current members share a name. The one that is nearer the founder keeps it."""
    claims = {}
    for member in (m for m in members.values() if m.name.startswith(INVITED)):
        starts = [start for start in log.starts().get(member.id, ()) if start.hash not in void]
        if starts:
            claims[member.id] = min(starts, key=lambda e: (e.time, e.hash)).origin[:64]
    current = [member for member in members.values() if may_read(member.role)]
    wanted = Counter(names.fold_case(claims.get(m.id, m.name)) for m in current)
    named, taken = {}, set[str]()
    for member in members.values():
        name = claims.get(member.id, member.name)
        if may_read(member.role):
            if member.id in claims and wanted[names.fold_case(name)] > 1:
                name = member.name
            if names.fold_case(name) in taken:
                name = f"{name}-{member.id[-6:].lower()}"
            taken.add(names.fold_case(name))
        named[member.id] = member._replace(name=name)
    return named
