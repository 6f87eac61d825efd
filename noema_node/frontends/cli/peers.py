"""Commands for peers."""

import click

from noema_node.api import Cortex, NoemaError, results
from noema_node.api.vocabulary import SYNC_MODES, is_bucket, now_ms, parse_time, readable_size
from noema_node.frontends.cli.base import command, group
from noema_node.frontends.cli.output import line, plural, say, show, table

federation = group("federation", "Add peers, sync with them, and see how they are.")


def ago(time: str | None) -> str:
    if time is None:
        return "never"
    seconds = max(0, now_ms() - (parse_time(time) or 0)) // 1000
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{plural(seconds // size, unit)} ago"
    return "just now"


def lag(peer: results.PeerStatus) -> str:
    if peer["behind"] is None:
        return "unknown"
    counts = {"behind": peer["behind"], "ahead": peer["ahead"]}
    gaps = [f"{plural(count, 'event')} {way}" for way, count in counts.items() if count]
    files = {"waiting": peer["waiting"], "skipped": peer["skipped"], "held": peer["held"]}
    gaps += [f"{plural(count, 'file')} {how} there" for how, count in files.items() if count]
    if not (gaps or peer["in_step"]):
        gaps = [
            "level in events, but files here are not synced"
            if peer["waiting"] is not None
            else "unknown for attachments"
        ]
    return (", ".join(gaps) or "in step") + " (older release)" * peer["older_release"]


def print_peers(found: list[results.PeerStatus]) -> None:
    rows = [
        (p["name"], p["state"], ago(p["last_contact"]), lag(p), p["endpoint"] or "dials in")
        for p in found
    ]
    empty = "No peers. Add one with `noema federation add-peer NAME URL`."
    table(("Peer", "State", "Last contact", "It is", "Address"), rows, empty)
    for peer in found:
        if peer["last_error"]:
            say(line(f"{peer['name']}: {peer['last_error']}"), fg="red")


def _bytes_moved(result: results.SyncResult) -> str:
    moved = result["received_bytes"], result["sent_bytes"]
    return " Of attachments: received {}, sent {}.".format(*map(readable_size, moved)) * any(moved)


def _changed(cortex: Cortex, message: str) -> None:
    show(cortex.peers(), message)


@command("status", under=federation)
def show_peers(cortex: Cortex) -> None:
    """Show each peer's state, last contact, lag and last error."""
    found = cortex.peers()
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
    cortex.add_peer(name, url, pubkey=pubkey, ca=ca)
    _changed(
        cortex, f"Added {name}. A running node syncs with it; `noema federation sync` does so once."
    )


@command(under=federation)
@click.argument("name")
@click.argument("url")
@click.option("--profile", metavar="NAME", help="The AWS profile to use on this machine.")
@click.option("--kms-key", metavar="KEY", help="The KMS key that the store encrypts objects with.")
def add_bucket(
    cortex: Cortex, name: str, url: str, profile: str | None, kms_key: str | None
) -> None:
    """Sync through s3://BUCKET/PREFIX or file:///FOLDER from now on."""
    cortex.add_bucket(name, url, profile=profile, kms_key=kms_key)
    _changed(cortex, f"Added {name}. `noema invite --bucket {name}` lets another machine join.")


@command(under=federation)
@click.argument("name")
def remove_peer(cortex: Cortex, name: str) -> None:
    """Stop dialling a peer. Its traces stay."""
    cortex.remove_peer(name)
    _changed(cortex, f"Removed {name}.")


@command(under=federation)
@click.argument("name")
def pause_peer(cortex: Cortex, name: str) -> None:
    """Stop syncing with a peer for now."""
    cortex.pause_peer(name)
    _changed(cortex, f"Paused {name}.")


@command(under=federation)
@click.argument("name")
def resume_peer(cortex: Cortex, name: str) -> None:
    """Sync with a paused peer again."""
    cortex.resume_peer(name)
    _changed(cortex, f"Resumed {name}.")


@command(under=federation)
@click.argument("name")
def reset_peer(cortex: Cortex, name: str) -> None:
    """Trust the id and key that a peer shows next, or fill a bucket anew."""
    cortex.reset_peer(name)
    if any(p["name"] == name and is_bucket(p["endpoint"] or "") for p in cortex.peers()):
        _changed(cortex, f"The next sync reads {name} anew, and uploads what it lacks.")
    else:
        _changed(cortex, f"The next key that {name} shows will be trusted.")


@command(under=federation)
@click.argument("mode", type=click.Choice(SYNC_MODES))
def set_mode(cortex: Cortex, mode: str) -> None:
    """Turn federation on: both ways, outward only, or inward only."""
    cortex.set_mode(mode)
    show({"mode": mode}, f"Federation is on, in {mode} mode.")


@command("sync", under=federation)
@click.argument("name", required=False)
def sync_peers(cortex: Cortex, name: str | None) -> None:
    """Sync with one peer or all, once and both ways."""
    synced = cortex.sync_peers(name)

    def summary() -> None:
        for r in synced:
            if not r["error"] or r["pulled"] or r["offered"]:
                say(
                    f"{line(r['name'])}: received {plural(r['pulled'], 'event')}, "
                    f"sent {r['offered']:,}.{_bytes_moved(r)}"
                )

    show(synced, summary if synced else "Every peer is paused.")
    if errors := [f"{r['name']}: {r['error']}" for r in synced if r["error"]]:
        raise NoemaError("\n".join(errors))
