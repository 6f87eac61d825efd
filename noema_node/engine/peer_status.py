"""How sync with each peer is going, from the last report on it."""

from typing import Any

from noema_node.model import clock
from noema_node.model.results import PeerStatus
from noema_node.store.db import members, notices, streams
from noema_node.store.store import Store

# A node that runs reports on each peer at least once per interval.
_SLACK_MS = 15_000


def peer_statuses(store: Store) -> list[PeerStatus]:
    """The peers in `cortex.md`, and then any others that have dialled this node."""
    with store.reading():
        reports, ours = notices.peers(store.db), streams.vclock(store.db)
        revoked = {m.id for m in members.everyone(store.db).values() if m.role == "revoked"}
    found = []
    for peer in store.settings.peers:
        report = reports.get(peer.name, {})
        report = report if report.get("endpoint") == peer.endpoint else {}
        found.append(_status_of(store, peer.name, peer.endpoint, report, ours))
        found[-1]["state"] = "paused" if peer.paused else found[-1]["state"]
    dialled = {peer["cortex_id"] for peer in found}
    for key, report in reports.items():
        if key.startswith("@") and key[1:] not in dialled | revoked:
            found.append(_status_of(store, report["name"], None, report, ours))
    return found


def _status_of(
    store: Store, name: str, endpoint: str | None, report: dict[str, Any], ours: dict[str, int]
) -> PeerStatus:
    contact, theirs = report.get("contact"), report.get("vclock")
    recent = contact and clock.now_ms() - contact < store.settings.interval * 1000 + _SLACK_MS
    state = "ok" if recent else "idle" if contact else "new"
    return {
        "name": name,
        "endpoint": endpoint,
        "cortex_id": report.get("id"),
        "state": "failing" if report.get("error") else state,
        "last_contact": clock.to_iso(contact) if contact else None,
        "behind": None if theirs is None else clock.ahead(ours, theirs),
        "ahead": None if theirs is None else clock.ahead(theirs, ours),
        "last_error": report.get("error") or report.get("refused") or None,
        "refused": report.get("refused") or None,
        "skew_seconds": round(report.get("skew", 0) / 1000),
    }
