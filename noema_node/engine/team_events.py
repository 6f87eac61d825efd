"""The team events that a node writes by itself: it vouches for outsiders, and confirms endings."""

from collections.abc import Iterable

from noema_node.engine.transaction import Transaction
from noema_node.model.log.event import Event
from noema_node.model.team.admissions import TeamEvent
from noema_node.store.db import database, members, streams, team_log


def _is_writer(txn: Transaction) -> bool:
    return members.role(txn.engine.db, txn.engine.settings.id) == "writer" and not txn.barred


def keep_outsiders_events(txn: Transaction) -> None:
    """When a cortex comes to deny by default, have its team keep what outsiders wrote before."""
    db, settings = txn.engine.db, txn.engine.settings
    txn.update_states()
    until = int(database.get_meta(db, members.OUTSIDERS_UNTIL) or 0)
    if not (until and settings.founder) or txn.barred:
        return
    known = {*members.everyone(db), settings.id, settings.founder}
    said = (TeamEvent.read(e) for e in team_log.team_events(db) if e.action == "vouch")
    vouched = {tip for event in said for tip in event.texts("tips")}
    for cortex_id in sorted(streams.origins(db).keys() - known):
        if not vouched.issuperset(tips := team_log.tips_until(db, cortex_id, until)):
            txn.emit_team_event("vouch", member=cortex_id, tips=tips)


def vouch(txn: Transaction, cortex_id: str, name: str) -> bool:
    """Let a cortex with no admission write, on this member's word. False if that is not done."""
    if members.role(txn.engine.db, cortex_id) or not _is_writer(txn):
        return False
    txn.emit_team_event("vouch", member=cortex_id, name=name)
    return True


def confirm(txn: Transaction, fresh: Iterable[Event]) -> None:
    """Say that an ending arrived and took effect here, in case a rival of it turns up later."""
    db, own = txn.engine.db, txn.engine.settings.id
    endings = [TeamEvent.read(e) for e in fresh if e.action in ("revoke", "redeem", "rotate")]
    if endings:
        txn.update_states()
    for event in endings if endings and _is_writer(txn) else ():
        target = members.get(db, event.text("member"))
        may_have_rival = {
            "revoke": bool(target and target.admin),
            "redeem": True,
            "rotate": bool(event.texts("tips")),
        }
        if (
            may_have_rival[event.action]
            and event.author != own
            and txn.log.version(event.hash).live
        ):
            txn.emit_team_event("confirm", event=event.hash)
