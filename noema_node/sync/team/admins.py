"""Make admins: by promotion, or with a recovery code."""

import base64
import hashlib
import re
import secrets

from noema_node.engine import team_events
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import writing
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import Signer
from noema_node.model.team import statements
from noema_node.model.team.admissions import TeamEvent
from noema_node.model.team.member import Member
from noema_node.store.db import members, streams, team_log
from noema_node.sync.team import membership

_CODE_CHARS = 32
# The digits that a code never has, and the letters that they are mistaken for.
_MISREAD = str.maketrans("018", "OIB")


def promote(engine: Engine, name: str) -> Member:
    with writing(engine), transaction(engine) as txn:
        membership.require_admin(engine, "promote")
        member = membership.named(members.everyone(engine.db), name)
        if member.role != "writer":
            raise NoemaError(
                f"Only a writer can become an admin, and {member.name} is {member.role}."
            )
        if not member.admin:
            txn.emit_team_event("promote", member=member.id)
    return member


def vouch(engine: Engine, cortex_id: str) -> None:
    with writing(engine), transaction(engine) as txn:
        membership.require_writer(engine, "vouch")
        if (name := streams.origins(engine.db).get(cortex_id)) is None:
            raise NoemaError(
                f"No event is from {cortex_id!r}. `noema events --json` gives the ids."
            )
        if not team_events.vouch(txn, cortex_id, name):
            raise NoemaError(f"The team knows {cortex_id} already. See `noema members`.")


def _in_effect(engine: Engine, *actions: str) -> list[TeamEvent]:
    with engine.reading() as log:
        events = (event for event in team_log.team_events(engine.db) if event.action in actions)
        return [TeamEvent.read(event) for event in events if log.version(event.hash).live]


def unused_codes(engine: Engine) -> set[str]:
    """The public keys of the recovery codes that would still work."""
    events = _in_effect(engine, "recovery", "redeem", "revoke")
    made = {event.text("recovery_key") for event in events if event.action == "recovery"}
    used = {event.text("recovery_key") for event in events if event.action == "redeem"}
    return made - used - {key for event in events for key in event.texts("ends")}


def end_of_codes(engine: Engine, made_by: str = "") -> dict[str, list[str]]:
    """The fields with which an event ends recovery codes, and keeps the uses that it has seen."""
    made = (e for e in _in_effect(engine, "recovery") if made_by in ("", e.author))
    ends = {event.text("recovery_key") for event in made}
    uses = [e.hash for e in _in_effect(engine, "redeem") if e.text("recovery_key") in ends]
    return {"ends": sorted(ends), "uses": uses} if ends else {}


def _signer(letters: str) -> Signer:
    return Signer(hashlib.sha256(b"noema-node/recovery/1\n" + letters.encode()).digest())


def make_recovery_code(engine: Engine) -> str:
    """It replaces any earlier code. Only its public key is kept."""
    letters = base64.b32encode(secrets.token_bytes(_CODE_CHARS * 5 // 8)).decode()
    with writing(engine), transaction(engine) as txn:
        membership.require_admin(engine, "make a recovery code")
        txn.emit_team_event("recovery", recovery_key=_signer(letters).key, **end_of_codes(engine))
    return "-".join(re.findall("....", letters))


def recover(engine: Engine, code: str) -> None:
    letters = re.sub(r"[\s-]", "", code[:1000]).upper().translate(_MISREAD)
    if not re.fullmatch(f"[A-Z2-7]{{{_CODE_CHARS}}}", letters):
        raise NoemaError("That is no recovery code. One has eight groups of four characters.")
    signer, own = _signer(letters), engine.settings.id
    with writing(engine), transaction(engine) as txn:
        membership.require_writer(engine, "use a recovery code")
        if signer.key not in unused_codes(engine):
            raise NoemaError(
                "That code is mistyped, is another team's, or has been used or replaced. If it is "
                "new, this cortex has yet to sync with a member that knows of it."
            )
        proof = signer.sign(statements.recovery(own))
        txn.emit_team_event("redeem", recovery_key=signer.key, proof=proof)
