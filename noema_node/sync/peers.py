"""Change the federation settings in `cortex.md`, and what is pinned of a peer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.store import create
from noema_node.store.bucket.segment_catalog import SegmentCatalog
from noema_node.store.config import cortex_md, settings_schema
from noema_node.store.config.cortex_md import Peer, child
from noema_node.store.db import database, notices, streams
from noema_node.store.store import Store
from noema_node.sync.team import member_peers

_MOST_AT_ONCE = 16


def named(store: Store, name: str) -> Peer:
    for peer in store.settings.peers:
        if peer.name == name:
            return peer
    known = ", ".join(peer.name for peer in store.settings.peers)
    hint = f"Its peers are: {known}." if known else "See `noema federation --help`."
    raise NotFoundError(f"This cortex has no peer named {name!r}. {hint}")


@contextmanager
def _federation(store: Store) -> Iterator[Any]:
    with store.locked():
        with cortex_md.editing(store.root) as settings:
            yield child(settings, "federation", {})
        store.follow_settings()


def configure(store: Store, **values: str | bool) -> None:
    with _federation(store) as federation:
        for key, value in values.items():
            federation[cortex_md.key_as_written(federation, key)] = value


def _entry(federation: Any, name: str) -> Any:
    return next(
        p for p in child(federation, "peers", []) if p and str(child(p, "name", "")) == name
    )


def add(store: Store, name: str, url: str, **more: str | None) -> None:
    entry = {"name": create.check_name(name), "endpoint": settings_schema.check_peer(url)}
    with _federation(store) as federation:
        if any(peer.name == name for peer in store.settings.peers):
            raise NoemaError(f"There is a peer named {name!r} already. Remove it, or pick a name.")
        child(federation, "peers", []).append(entry | {k: v for k, v in more.items() if v})


def remove(store: Store, name: str) -> None:
    with _federation(store) as federation:
        catalog = SegmentCatalog(store.db, named(store, name).endpoint)
        if catalog.segments_with("offloaded"):
            raise NoemaError(f"{name} holds offloaded versions. Run `noema offload --undo` first.")
        catalog.drop(catalog.segments())
        child(federation, "peers", []).remove(_entry(federation, name))
        notices.drop_peer(store.db, name)


def pause(store: Store, name: str, paused: bool) -> None:
    with _federation(store) as federation:
        named(store, name)
        entry = _entry(federation, name)
        entry.pop(cortex_md.key_as_written(entry, "mode"), None)
        if paused:
            entry["mode"] = "paused"


def update(store: Store, name: str, **values: str) -> None:
    """Set keys of one peer. Empty values are left out."""
    with _federation(store) as federation:
        _entry(federation, name).update({key: value for key, value in values.items() if value})


def set_mode(store: Store, mode: str) -> None:
    if mode not in cortex_md.MODES:
        raise NoemaError(f"{mode!r} is not a mode. Use one of: {', '.join(cortex_md.MODES)}.")
    configure(store, mode=mode)


def reset(store: Store, name: str) -> None:
    """Trust the next key that a peer shows. A cortex that is only relayed is named by its id."""
    with store.locked(), database.transaction(store.db):
        if streams.pinned(store.db, name):
            cortex_id = name
        else:
            cortex_id = notices.peer(store.db, named(store, name).name).get("id", "")
            notices.drop_peer(store.db, name)
            catalog = SegmentCatalog(store.db, named(store, name).endpoint)
            catalog.drop(catalog.segments())
        if cortex_id:
            streams.pin(store.db, cortex_id, "")
        database.set_meta(
            store.db, "resets", str(int(database.get_meta(store.db, "resets") or 0) + 1)
        )
    store.notify_commit()


def to_sync_with(store: Store, name: str | None) -> tuple[list[Peer], list[Peer]]:
    """The named peer or all in `cortex.md` that are in use, and members to try if one fails."""
    store.refresh()
    fixed, learned = member_peers.dialable(store)
    listed = [*fixed, *(peer for peer in learned.values() if not peer.member)]
    listed.sort(key=lambda peer: [p.name for p in store.settings.peers].index(peer.name))
    others = [peer for peer in learned.values() if peer.member]
    if name:
        chosen = next((p for p in (*listed, *others) if p.name == name), None) or named(store, name)
        if chosen.paused:
            raise NoemaError(f"{name} is paused. Run `noema federation resume-peer {name}` first.")
        return [chosen], []
    if not (store.settings.peers or others):
        raise NoemaError("This cortex has no peers. Add one with `noema federation add-peer`.")
    is_paused = any(peer.paused for peer in store.settings.peers)
    return (listed, others[:_MOST_AT_ONCE]) if listed or is_paused else (others[:_MOST_AT_ONCE], [])
