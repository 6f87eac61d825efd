"""Change the federation settings in `cortex.md`, and what is pinned of a peer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from noema_node.engine.engine import Engine
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.store import create
from noema_node.store.bucket.segment_catalog import SegmentCatalog
from noema_node.store.config import cortex_md, settings_schema
from noema_node.store.config.cortex_md import Peer, child
from noema_node.store.db import database, notices, streams


def named(engine: Engine, name: str) -> Peer:
    for peer in engine.settings.peers:
        if peer.name == name:
            return peer
    known = ", ".join(peer.name for peer in engine.settings.peers)
    hint = f"Its peers are: {known}." if known else "See `noema federation --help`."
    raise NotFoundError(f"This cortex has no peer named {name!r}. {hint}")


@contextmanager
def _federation(engine: Engine) -> Iterator[Any]:
    with engine.locked():
        with cortex_md.editing(engine.root) as settings:
            yield child(settings, "federation", {})
        engine.follow_settings()
    engine.notify_commit()


def configure(engine: Engine, **values: str) -> None:
    with _federation(engine) as federation:
        for key, value in values.items():
            federation[cortex_md.key_as_written(federation, key)] = value


def _entry(federation: Any, name: str) -> Any:
    return next(
        p for p in child(federation, "peers", []) if p and str(child(p, "name", "")) == name
    )


def add(engine: Engine, name: str, url: str, **more: str | None) -> None:
    entry = {"name": create.check_name(name), "endpoint": settings_schema.check_peer(url)}
    with _federation(engine) as federation:
        if any(peer.name == name for peer in engine.settings.peers):
            raise NoemaError(f"There is a peer named {name!r} already. Remove it, or pick a name.")
        child(federation, "peers", []).append(entry | {k: v for k, v in more.items() if v})


def remove(engine: Engine, name: str) -> None:
    with _federation(engine) as federation:
        catalog = SegmentCatalog(engine.db, named(engine, name).endpoint)
        if catalog.segments_with("offloaded"):
            raise NoemaError(f"{name} holds offloaded versions. Run `noema offload --undo` first.")
        catalog.drop(catalog.segments())
        child(federation, "peers", []).remove(_entry(federation, name))
        notices.drop_peer(engine.db, name)


def pause(engine: Engine, name: str, paused: bool) -> None:
    with _federation(engine) as federation:
        named(engine, name)
        entry = _entry(federation, name)
        entry.pop(cortex_md.key_as_written(entry, "mode"), None)
        if paused:
            entry["mode"] = "paused"


def set_mode(engine: Engine, mode: str) -> None:
    if mode not in cortex_md.MODES:
        raise NoemaError(f"{mode!r} is not a mode. Use one of: {', '.join(cortex_md.MODES)}.")
    configure(engine, mode=mode)


def reset(engine: Engine, name: str) -> None:
    """Trust the next key that a peer shows. A cortex that is only relayed is named by its id."""
    with engine.locked(), database.transaction(engine.db):
        if streams.pinned(engine.db, name):
            cortex_id = name
        else:
            cortex_id = notices.peer(engine.db, named(engine, name).name).get("id", "")
            notices.drop_peer(engine.db, name)
            catalog = SegmentCatalog(engine.db, named(engine, name).endpoint)
            catalog.drop(catalog.segments())
        if cortex_id:
            streams.pin(engine.db, cortex_id, "")
        database.set_meta(
            engine.db, "resets", str(int(database.get_meta(engine.db, "resets") or 0) + 1)
        )
    engine.notify_commit()
