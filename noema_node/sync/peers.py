"""Change the federation settings in `cortex.md`, and what is pinned of a peer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from noema_node.engine.engine import Core
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.store import create
from noema_node.store.bucket.segment_catalog import Shelf
from noema_node.store.config import cortex_md, settings_schema
from noema_node.store.config.cortex_md import Peer, child
from noema_node.store.db import database, notices, streams


def named(core: Core, name: str) -> Peer:
    for peer in core.manifest.peers:
        if peer.name == name:
            return peer
    known = ", ".join(peer.name for peer in core.manifest.peers)
    hint = f"Its peers are: {known}." if known else "See `noema federation --help`."
    raise NotFoundError(f"This cortex has no peer named {name!r}. {hint}")


@contextmanager
def _federation(core: Core) -> Iterator[Any]:
    with core.locked():
        with cortex_md.editing(core.root) as settings:
            yield child(settings, "federation", {})
        core.follow_settings()
    core.ring()


def configure(core: Core, **values: str) -> None:
    with _federation(core) as federation:
        for key, value in values.items():
            federation[cortex_md.spelling(federation, key)] = value


def _entry(federation: Any, name: str) -> Any:
    return next(
        p for p in child(federation, "peers", []) if p and str(child(p, "name", "")) == name
    )


def add(core: Core, name: str, url: str, **more: str | None) -> None:
    entry = {"name": create.check_name(name), "endpoint": settings_schema.check_peer(url)}
    with _federation(core) as federation:
        if any(peer.name == name for peer in core.manifest.peers):
            raise NoemaError(f"There is a peer named {name!r} already. Remove it, or pick a name.")
        child(federation, "peers", []).append(entry | {k: v for k, v in more.items() if v})


def remove(core: Core, name: str) -> None:
    with _federation(core) as federation:
        shelf = Shelf(core.db, named(core, name).endpoint)
        if shelf.holding("offloaded"):
            raise NoemaError(f"{name} holds offloaded versions. Run `noema offload --undo` first.")
        shelf.drop(shelf.segments())
        child(federation, "peers", []).remove(_entry(federation, name))
        notices.drop_peer(core.db, name)


def pause(core: Core, name: str, paused: bool) -> None:
    with _federation(core) as federation:
        named(core, name)
        entry = _entry(federation, name)
        entry.pop(cortex_md.spelling(entry, "mode"), None)
        if paused:
            entry["mode"] = "paused"


def set_mode(core: Core, mode: str) -> None:
    if mode not in cortex_md.MODES:
        raise NoemaError(f"{mode!r} is not a mode. Use one of: {', '.join(cortex_md.MODES)}.")
    configure(core, mode=mode)


def reset(core: Core, name: str) -> None:
    """Trust the next key that a peer shows. A cortex that is only relayed is named by its id."""
    with core.locked(), database.transaction(core.db):
        if streams.pinned(core.db, name):
            cortex_id = name
        else:
            cortex_id = notices.peer(core.db, named(core, name).name).get("id", "")
            notices.drop_peer(core.db, name)
            shelf = Shelf(core.db, named(core, name).endpoint)
            shelf.drop(shelf.segments())
        if cortex_id:
            streams.pin(core.db, cortex_id, "")
        database.set_meta(
            core.db, "resets", str(int(database.get_meta(core.db, "resets") or 0) + 1)
        )
    core.ring()
