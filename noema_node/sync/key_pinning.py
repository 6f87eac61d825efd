"""Decide whether the node at a peer's address is the one that was there before."""

from noema_node.model.errors import NoemaError
from noema_node.model.log.event import CORTEX_ID
from noema_node.model.team import statements
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import database, members, notices, streams
from noema_node.store.store import Store
from noema_node.sync.protocol import BadMessageError, Message, text_in


def check_and_pin(store: Store, peer: Peer, identity: Message, fingerprint: str) -> str:
    """Pin a peer's key on first use, and refuse a change. Returns its cortex id."""
    cortex_id, key = text_in(identity, "id"), text_in(identity, "public_key")
    if not CORTEX_ID.fullmatch(cortex_id) or not key:
        raise BadMessageError("it gives no cortex id and key")
    with store.reading():
        pins, last = streams.pinned(store.db, cortex_id), notices.peer(store.db, peer.key)
        member = members.with_fingerprint(store.db, store.root, fingerprint)
    if member and member.id != cortex_id:
        raise NoemaError(
            f"it has the certificate of {member.name} and another id. It has to join again"
        )
    shown = statements.lineage(cortex_id, key, identity.get("endorsements"))
    if not statements.may_own(cortex_id, shown):
        raise NoemaError("it has another key than its id allows")
    if peer.pubkey and peer.pubkey not in shown:
        raise NoemaError(
            f"its key is not the `pubkey` in cortex.md. If it really has a new key ({key}), "
            "change that line"
        )
    replaced = last.get("endpoint") == peer.endpoint and last.get("id", cortex_id) != cortex_id
    if not peer.pubkey and (replaced or (pins and not pins & {*shown, ""})):
        if store.settings.verify != "enforce":
            return cortex_id
        raise NoemaError(
            f"it has another {'id' if replaced else 'key'} than before. If you expected that, "
            f"run `noema federation reset-peer {peer.name}`"
        )
    if not shown <= pins:
        with store.locked(), database.transaction(store.db):
            if peer.pubkey and not pins & shown:
                streams.unpin(store.db, cortex_id)
            for trusted in shown:
                streams.pin(store.db, cortex_id, trusted)
    return cortex_id
