"""Whom a node can dial: the peers in `cortex.md`, and members whose addresses it has learned."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from noema_node.model.team.member import may_read
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import address_cards, members, notices
from noema_node.store.store import Store
from noema_node.sync.team import addresses


class Dialable(NamedTuple):
    """`fixed` are always dialled. Of `members`, by id, a node chooses a few."""

    fixed: list[Peer]
    members: dict[str, Peer]


def dialable(store: Store, hints: Mapping[str, Sequence[str]] = {}) -> Dialable:
    """`hints` are addresses that announcements gave, by member. Paused peers are left out."""
    with store.reading():
        settings, team = store.settings, members.everyone(store.db)
        cards = address_cards.everyone(store.db) if settings.mesh is not False else {}
        reports = notices.peers(store.db) if cards or hints else {}
    on_loopback, found = addresses.is_on_loopback(settings), {}
    for member in team.values() if settings.founder else ():
        said = cards[member.id]["urls"] if member.id in cards else []
        urls = [url for url in said if addresses.is_loopback(url) == on_loopback]
        urls = [*dict.fromkeys([*urls, *hints.get(member.id, ())])]
        if urls and member.role == "writer" and member.id != settings.id:
            peer = Peer(member.name, urls[0], fingerprint=member.fingerprint, member=member.id)
            found[member.id] = replace(peer, also=(*urls[1:],))
    # A member's certificate that another admission repeats must not cut that member off.
    holders = {m.fingerprint: m for m in sorted(team.values(), key=lambda m: may_read(m.role))}
    fixed = []
    for peer in settings.peers:
        holder = holders.get(peer.fingerprint) if peer.fingerprint else None
        cortex_id = holder.id if holder else reports.get(peer.name, {}).get("id", "")
        learned = found.pop(cortex_id, None)
        if peer.paused or (holder and not may_read(holder.role)):
            continue
        if learned and not peer.ca:
            others = (url for url in (learned.endpoint, *learned.also) if url != peer.endpoint)
            peer = replace(peer, also=(*others,), fingerprint=learned.fingerprint)
        if learned and holder and settings.mesh:
            found[cortex_id] = peer
        else:
            fixed.append(peer)
    return Dialable(fixed, found)
