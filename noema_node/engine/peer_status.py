"""How sync with each peer is going, from the last report on it."""

from typing import Any, NamedTuple

from noema_node.model import clock
from noema_node.model.results import PeerStatus
from noema_node.model.team.member import ROLES, may_read
from noema_node.store.db import attachment_queries, members, notices, streams
from noema_node.store.store import Store

# A node that runs reports on each peer at least once per interval.
_SLACK_MS = 15_000


class _Ours(NamedTuple):
    vclock: dict[str, int]
    has_unsynced_files: bool
    last_attachment_event: int


def older_members(store: Store) -> list[str]:
    """By name. What a node says in a sync counts, and otherwise the format of its last event."""
    with store.reading():
        team, formats = members.everyone(store.db), streams.latest_formats(store.db)
    found = {i: m.name for i, m in team.items() if m.role in ROLES and formats.get(i) == 1}
    for peer in peer_statuses(store):
        if peer["older_release"]:
            found[peer["cortex_id"] or peer["name"]] = peer["name"]
        elif peer["waiting"] is not None:
            found.pop(peer["cortex_id"] or "", None)
    return [name for cortex_id, name in found.items() if cortex_id != store.settings.id]


def peer_statuses(store: Store) -> list[PeerStatus]:
    """The peers in `cortex.md`, and then any others that this node has synced with."""
    with store.reading():
        reports = notices.peers(store.db)
        team = members.everyone(store.db)
        revoked = {m.id for m in team.values() if not may_read(m.role)}
        own = store.files.unsynced()
        ours = _Ours(
            streams.vclock(store.db), any(own.values()), attachment_queries.last_event(store.db)
        )
    found = []
    for peer in store.settings.peers:
        report = reports.get(peer.name, {})
        report = report if report.get("endpoint") == peer.endpoint else {}
        if peer.fingerprint and report.get("id") in revoked:
            continue
        found.append(_status_of(store, peer.name, peer.endpoint, report, ours))
        found[-1]["state"] = "paused" if peer.paused else found[-1]["state"]
    dialled = {peer["cortex_id"] for peer in found}
    for key, report in reports.items():
        if key.startswith("@") and key[1:] not in dialled | revoked:
            name = team[key[1:]].name if key[1:] in team else report["name"]
            if report.get("error") and _is_recent(store, report.get("dialled_in")):
                report |= {"error": "", "endpoint": None}
            found.append(_status_of(store, name, report.get("endpoint"), report, ours))
    return found


def _is_recent(store: Store, time: int | None) -> bool:
    return time is not None and clock.now_ms() - time < store.settings.interval * 1000 + _SLACK_MS


def _status_of(
    store: Store, name: str, endpoint: str | None, report: dict[str, Any], ours: _Ours
) -> PeerStatus:
    contact, theirs = report.get("contact"), report.get("vclock")
    state = "ok" if _is_recent(store, contact) else "idle" if contact else "new"
    behind = None if theirs is None else clock.ahead(ours.vclock, theirs)
    ahead = None if theirs is None else clock.ahead(theirs, ours.vclock)
    # A bucket cannot report, so this node counted for it, and that holds for the log as it was.
    is_current = report.get("counted_at", ours.last_attachment_event) == ours.last_attachment_event
    files = (is_current and report.get("files")) or {}
    has_all = not any(files.values()) if files else not ours.last_attachment_event
    return {
        "name": name,
        "endpoint": endpoint,
        "cortex_id": report.get("id"),
        "state": "failing" if report.get("error") else state,
        "last_contact": clock.to_iso(contact) if contact else None,
        "behind": behind,
        "ahead": ahead,
        "last_error": report.get("error")
        or report.get("refused")
        or report.get("files_error")
        or None,
        "refused": report.get("refused") or None,
        "skew_seconds": round(report.get("skew", 0) / 1000),
        "waiting": files.get("waiting"),
        "skipped": files.get("skipped"),
        "held": files.get("held"),
        "older_release": report.get("files", {}) is None,
        "in_step": behind == ahead == 0 and has_all and not ours.has_unsynced_files,
    }
