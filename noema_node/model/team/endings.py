"""Decide which endings take effect: revocations, and the end of a key or of a recovery code.

Each makes void what its author had not seen. So two that were written apart can each make the
other void, and nothing in them tells which was honest, least of all their times. The members that
received one of them first have confirmed it, and the one with more confirmations takes effect.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from noema_node.model.log.event import Event
from noema_node.model.team import admissions, statements
from noema_node.model.team.admissions import Admissions, TeamEvent
from noema_node.model.team.member import may_revoke

KEY_ENDED = "it is signed with a key that had been replaced"
_REVOKED = "its author was revoked"
_CODE_ENDED = "its recovery code had been used or replaced"


class TeamLog(Protocol):
    def keys(self, cortex_id: str) -> Collection[str]:
        """The keys that are trusted for a cortex."""

    def starts(self) -> Mapping[str, Sequence[Event]]:
        """The first event of each stream, by its cortex."""

    def beyond(self, streams: Collection[str], tips: Collection[str], /) -> Collection[str]:
        """The events of these streams that are neither one of the tips nor behind one."""

    def erasures(self, hashes: Collection[str], /) -> Collection[str]:
        """Those of these events that purge or forget a trace."""


@dataclass
class Endings:
    """`void` has the reason for each event that is void, and for each stream that has ended."""

    founder: str
    events: Sequence[TeamEvent]
    log: TeamLog
    accepted: list[TeamEvent] = field(default_factory=list)
    void: dict[str, str] = field(default_factory=dict)

    def decide(self) -> Admissions:
        pending = {e.hash: e for e in self.events if _is_ending(e)}
        ends: dict[str, dict[str, str]] = {}
        while True:
            team = admissions.follow(self.founder, self.events, self.void)
            # One that lacks the right may gain it, when its target's promotion proves void.
            valid = [event for event in pending.values() if _is_valid(event, team, self.void)]
            if not valid:
                return team
            ends |= {e.hash: self._ended_by(e) for e in valid if e.hash not in ends}
            after = {event.hash: self._after(team, ends[event.hash]) for event in valid}
            rivals = {
                event.hash: [e for e in valid if not _is_valid(event, *after[e.hash])]
                for event in valid
            }
            if self_defeating := [event for event in valid if event in rivals[event.hash]]:
                decided, taken = self_defeating, []
            elif winners := [
                e for e in valid if all(self._beats(e, r, after) for r in rivals[e.hash])
            ]:
                decided = taken = winners
            else:
                mutual = [e for e in valid if all(e in rivals[r.hash] for r in rivals[e.hash])]
                decided = mutual or valid
                taken = self._in_a_tie(decided, ends)
            for event in decided:
                del pending[event.hash]
            for event in taken:
                self.void = ends[event.hash] | self.void
            self.accepted += taken

    def _after(self, team: Admissions, ended: dict[str, str]) -> tuple[Admissions, Collection[str]]:
        touched = {event.hash for event in self.events} & ended.keys() if ended else set()
        if not touched - self.void.keys():
            return team, ()
        return admissions.follow(self.founder, self.events, touched | self.void.keys()), touched

    def _beats(
        self,
        event: TeamEvent,
        rival: TeamEvent,
        after: dict[str, tuple[Admissions, Collection[str]]],
    ) -> bool:
        """Only members that both sides accept count. Then the holder of the rival's code wins."""
        if _is_valid(rival, *after[event.hash]):
            return False
        sides = after[event.hash], after[rival.hash]
        parties = {e.author for e in (event, rival)} | {e.text("member") for e in (event, rival)}

        def score(one: TeamEvent, other: TeamEvent) -> tuple[int, bool]:
            confirming = {
                e.author
                for e in self.events
                if (e.action, e.text("event")) == ("confirm", one.hash)
                and e.hash not in self.void
                and all(team.is_writer(e.author) and e.hash not in void for team, void in sides)
            }
            return len(confirming - parties), (one.author, other.author) in after[one.hash][0].heirs

        return score(event, rival) > score(rival, event)

    def _in_a_tie(self, tied: list[TeamEvent], ends: dict[str, dict[str, str]]) -> list[TeamEvent]:
        """Every revocation takes effect. Of rival rotations, neither key may go on writing.

        A revocation may list no tips at all. So a side's edits stand up to its own revocation,
        which loses no text even if that side is the thief's.
        """
        if revocations := [event for event in tied if event.action == "revoke"]:
            for event in revocations:
                own = [e.hash for e in revocations if e.author == event.text("member")]
                disputed = ends[event.hash].keys() - self._ended_by(event, own).keys()
                edits = disputed - {e.hash for e in self.events} - {*self.log.erasures(disputed)}
                ends[event.hash] = {h: why for h, why in ends[event.hash].items() if h not in edits}
            return revocations
        rotations = [event for event in tied if event.action == "rotate"]
        for event in rotations:
            tips = [tip for e in rotations if e.author == event.author for tip in e.texts("tips")]
            ends[event.hash] = self._ended_by(event, tips)
        return rotations

    def _ended_by(self, event: TeamEvent, more_tips: Iterable[str] = ()) -> dict[str, str]:
        starts, ended = self.log.starts(), dict[str, str]()
        if event.action == "rotate":
            streams = [s.stream for s in starts[event.author] if event.event.key not in _keys_of(s)]
        else:
            streams = [start.stream for start in starts.get(event.text("member"), ())]
        if event.action in ("rotate", "revoke"):
            beyond = self.log.beyond(streams, [*event.texts("tips"), *more_tips])
            why = KEY_ENDED if event.action == "rotate" else _REVOKED
            ended = dict.fromkeys([*streams, *beyond], why)
        codes, kept = self._codes_ended_by(event), {event.hash, *event.texts("uses")}
        for use in self.events if codes else ():
            if (
                use.action == "redeem"
                and use.text("recovery_key") in codes
                and use.hash not in kept
            ):
                ended.setdefault(use.hash, _CODE_ENDED)
        return ended

    def _codes_ended_by(self, event: TeamEvent) -> Collection[str]:
        if event.action == "revoke":
            made = (e for e in self.events if e.action == "recovery")
            return {e.text("recovery_key") for e in made if e.author == event.text("member")} & {
                *event.texts("ends")
            }
        by_action = {"redeem": [event.text("recovery_key")], "recovery": event.texts("ends")}
        return by_action.get(event.action, ())


def _keys_of(start: Event) -> set[str]:
    return statements.lineage(start.cortex_id, start.key, start.fields.get("endorsements"))


def _is_ending(event: TeamEvent) -> bool:
    """A rotation by the first release lists no tips, and ends nothing."""
    if event.action == "rotate":
        return bool(event.event.key) and "tips" in event.fields
    return event.action in ("revoke", "redeem", "recovery")


def _is_valid(event: TeamEvent, team: Admissions, void: Collection[str]) -> bool:
    if event.hash in void:
        return False
    if event.action == "revoke":
        return may_revoke(team.members, event.author, event.text("member"))
    if event.action == "recovery":
        return team.is_admin(event.author)
    return event.action == "rotate" or event.hash in team.honoured
