"""Commands for peers."""

from pathlib import Path
from typing import Any

import click

from noema_node.api.cortex import Cortex
from noema_node.engine import peer_status
from noema_node.frontends.cli.base import command, engine_of, group, reporting
from noema_node.frontends.cli.output import line, plural, say, show, table
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.store.bucket import segment_catalog
from noema_node.store.config import settings_schema
from noema_node.store.config.cortex_md import MODES, Peer
from noema_node.sync import peers

federation = group("federation", "Add peers, sync with them, and see how they are.")


def ago(time: str | None) -> str:
    if time is None:
        return "never"
    seconds = max(0, clock.now_ms() - (clock.parse(time) or 0)) // 1000
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{plural(seconds // size, unit)} ago"
    return "just now"


def _lag(peer: dict[str, Any]) -> str:
    if peer["behind"] is None:
        return "unknown"
    gaps = [f"{plural(peer[way], 'event')} {way}" for way in ("behind", "ahead") if peer[way]]
    return ", ".join(gaps) or "in step"


def print_peers(found: list[dict[str, Any]]) -> None:
    rows = [
        (p["name"], p["state"], ago(p["last_contact"]), _lag(p), p["endpoint"] or "dials in")
        for p in found
    ]
    empty = "No peers. Add one with `noema federation add-peer NAME URL`."
    table(("Peer", "State", "Last contact", "It is", "Address"), rows, empty)
    for peer in found:
        if peer["last_error"]:
            say(line(f"{peer['name']}: {peer['last_error']}"), fg="red")


def _changed(cortex: Cortex, message: str) -> None:
    show(peer_status.peer_statuses(engine_of(cortex)), message)


@command("status", under=federation)
def show_peers(cortex: Cortex) -> None:
    """Show each peer's state, last contact, lag and last error."""
    found = peer_status.peer_statuses(engine_of(cortex))
    show(found, lambda: print_peers(found))


@command(under=federation)
@click.argument("name")
@click.argument("url")
@click.option("--pubkey", help="Its key, from `noema keygen` there. The default is the first seen.")
@click.option(
    "--ca",
    metavar="FILE",
    help="The certificate that its own is signed with, or `system`.",
)
def add_peer(cortex: Cortex, name: str, url: str, pubkey: str | None, ca: str | None) -> None:
    """Sync with the node at URL from now on."""
    settings_schema.check_endpoint(url)
    if ca and ca != "system":
        ca = str(Path(ca).resolve(strict=True))
    peers.add(engine_of(cortex), name, url, pubkey=pubkey, ca=ca)
    _changed(
        cortex, f"Added {name}. A running node syncs with it; `noema federation sync` does so once."
    )


@command(under=federation)
@click.argument("name")
@click.argument("url")
def add_bucket(cortex: Cortex, name: str, url: str) -> None:
    """Sync through s3://BUCKET/PREFIX or file:///FOLDER from now on."""
    from noema_node.sync.bucket import bucket_joining

    if not settings_schema.is_bucket(url):
        raise NoemaError("A bucket's address is like s3://bucket/prefix or file:///folder.")
    if (url := settings_schema.check_peer(url)).startswith("file:"):
        from urllib.request import url2pathname

        Path(url2pathname(url.removeprefix("file://"))).mkdir(exist_ok=True)
    bucket_joining.add(engine_of(cortex), name, url)
    _changed(cortex, f"Added {name}. `noema invite --bucket {name}` lets another machine join.")


@command(under=federation)
@click.argument("name")
def remove_peer(cortex: Cortex, name: str) -> None:
    """Stop dialling a peer. Its traces stay."""
    peers.remove(engine_of(cortex), name)
    _changed(cortex, f"Removed {name}.")


@command(under=federation)
@click.argument("name")
def pause_peer(cortex: Cortex, name: str) -> None:
    """Stop syncing with a peer for now."""
    peers.pause(engine_of(cortex), name, True)
    _changed(cortex, f"Paused {name}.")


@command(under=federation)
@click.argument("name")
def resume_peer(cortex: Cortex, name: str) -> None:
    """Sync with a paused peer again."""
    peers.pause(engine_of(cortex), name, False)
    _changed(cortex, f"Resumed {name}.")


@command(under=federation)
@click.argument("name")
def reset_peer(cortex: Cortex, name: str) -> None:
    """Trust the id and key that a peer shows next, or fill a bucket anew."""
    engine, said = engine_of(cortex), f"The next key that {name} shows will be trusted."
    if any(peer.name == name and peer.is_bucket for peer in engine.settings.peers):
        with engine.reading():
            away = segment_catalog.count_offloaded(engine.db)
        said = f"The next sync reads {name} anew, and uploads what it lacks." + bool(away) * (
            f" The text of {plural(away, 'old version')} was offloaded, and what is no longer in "
            "the bucket can come back only from a peer."
        )
    peers.reset(engine, name)
    _changed(cortex, said)


@command(under=federation)
@click.argument("mode", type=click.Choice(MODES))
def set_mode(cortex: Cortex, mode: str) -> None:
    """Turn federation on: both ways, outward only, or inward only."""
    peers.set_mode(engine_of(cortex), mode)
    show({"mode": mode}, f"Federation is on, in {mode} mode.")


@command("sync", under=federation)
@click.argument("name", required=False)
def sync_peers(cortex: Cortex, name: str | None) -> None:
    """Exchange events with one peer or all, once and both ways."""
    engine = engine_of(cortex)
    chosen = (
        [peers.named(engine, name)] if name else [p for p in engine.settings.peers if not p.paused]
    )
    if not engine.settings.peers:
        raise NoemaError("This cortex has no peers. Add one with `noema federation add-peer`.")
    if name and chosen[0].paused:
        raise NoemaError(f"{name} is paused. Run `noema federation resume-peer {name}` first.")
    cortex.sync()
    results = exchange(cortex, chosen)

    def summary() -> None:
        for r in results:
            if not r["error"] or r["pulled"] or r["offered"]:
                say(
                    f"{line(r['name'])}: received {plural(r['pulled'], 'event')}, "
                    f"sent {r['offered']:,}."
                )

    show(results, summary if results else "Every peer is paused.")
    if errors := [f"{r['name']}: {r['error']}" for r in results if r["error"]]:
        raise NoemaError("\n".join(errors))


def exchange(cortex: Cortex, chosen: list[Peer]) -> list[dict[str, Any]]:
    import asyncio

    from noema_node.sync.http.client import sync_all
    from noema_node.sync.local_node import LocalNode

    local = LocalNode(cortex.path)
    try:
        with reporting(local.writer):
            return asyncio.run(sync_all(local, chosen))
    finally:
        local.close()
