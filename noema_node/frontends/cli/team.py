"""Commands for members, keys, locks and erasure."""

import shlex
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import click

from noema_node.api.cortex import Cortex
from noema_node.frontends.cli.base import command, engine_of, id_argument, reporting
from noema_node.frontends.cli.cortexes import describe, ensure_cortex, machine_name, mention_default
from noema_node.frontends.cli.output import line, plural, say, show, table
from noema_node.frontends.cli.peers import ago, exchange
from noema_node.frontends.cli.serve import PORT
from noema_node.frontends.cli.write import done
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.team.roster import ROLES
from noema_node.store import create
from noema_node.store.config import cortex_md, registry, settings_schema
from noema_node.store.fs import process_lock
from noema_node.sync import peers
from noema_node.sync.team import key_rotation, membership, revocation


def own_address() -> str:
    """The address that packets would leave from. None is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(("192.0.2.1", 9))
        except OSError as error:
            raise NoemaError(
                "This machine is on no network. Give its address with --host."
            ) from error
        return str(probe.getsockname()[0])


def _place(
    cortex: Cortex, host: str | None, port: int | None, listen: str | None
) -> dict[str, str]:
    from noema_node.sync.team.invitations import where_to_listen

    settings = engine_of(cortex).settings
    before = urlsplit(settings.address)
    if not host and before.hostname and settings.listen:
        host, listen = before.hostname, listen or settings.listen[0]
    elif not host:
        host = own_address()
        if sys.stdin.isatty():
            host = click.prompt(
                "The address at which the other machine reaches this one", host, err=True
            )
    return where_to_listen(str(host).strip("[]"), port or before.port or PORT, listen)


@command()
@click.option("--host", help="This machine's address or name. The default is proposed.")
@click.option("--port", type=click.IntRange(1, 65535), help=f"The default is {PORT}.")
@click.option("--listen", metavar="ADDRESS", help="Where to listen, if that is not --host.")
@click.option("--bucket", metavar="NAME", help="Join through this bucket, with nobody online.")
@click.option("--role", type=click.Choice(ROLES), default="writer", show_default=True)
@click.option("--expires", default="24h", show_default=True, help="Such as 10m or 7d.")
def invite(
    host: str | None,
    port: int | None,
    listen: str | None,
    bucket: str | None,
    role: str,
    expires: str,
) -> None:
    """Make a token with which one other machine can join."""
    from noema_node.sync.bucket import bucket_joining
    from noema_node.sync.team import invitations

    if bucket and (host or port or listen):
        raise click.UsageError("Give --bucket or an address, not both.")
    if not (seconds := settings_schema.duration(expires)):
        raise click.BadParameter("Give a length of time such as 10m or 7d.", param_hint="--expires")
    with Cortex(ensure_cortex(None)) as cortex, reporting(engine := engine_of(cortex)):
        seconds, count = min(seconds, 366 * 86400), cortex.status()["traces"]
        if bucket:
            token, end = bucket_joining.invite(engine, peers.named(engine, bucket), role, seconds)
        else:
            token, end = invitations.invite(
                engine, _place(cortex, host, port, listen), role, seconds
            )
    found = {
        "token": token.encode(),
        "address": token.address,
        "role": role,
        "path": str(cortex.path),
        "expires": clock.to_iso(end),
    }

    def summary() -> None:
        shared = f"{line(cortex.name)} ({line(cortex.path)}, {plural(count, 'trace')})"
        say(f"To share all of {shared}, run on the other machine:\n", err=True)
        say(f"noema join {found['token']}", fg="cyan")
        say(
            f"\nIt admits one {role}, at {token.address}, within {expires}. Send it privately.",
            err=True,
        )
        if not (bucket or process_lock.is_locked(cortex.path, "node")):
            say("This node has to be running: `noema up`.", err=True, fg="yellow")

    show(found, summary)


@command()
@click.argument("token")
@click.option("--name", help="How the team knows this cortex. The default is the machine's name.")
@click.option(
    "--path", type=click.Path(file_okay=False), help="Its folder, which may hold traces/."
)
def join(token: str, name: str | None, path: str | None) -> None:
    """Join a team, and get its traces."""
    import asyncio

    from noema_node.sync.bucket import bucket_joining
    from noema_node.sync.team import joining
    from noema_node.sync.team.invitations import Token

    invitation = Token.read(sys.stdin.read(10_000) if token == "-" else token)
    root = (
        Path(path or registry.default_folder(create.check_name(name or machine_name())))
        .expanduser()
        .resolve()
    )
    if not path and registry.is_cortex(root):
        raise NoemaError(
            f"There is a cortex in {root}. To share all its traces with this team, give that as "
            "--path. For a new one, give another --name."
        )
    name = name or (cortex_md.read(root).name if registry.is_cortex(root) else machine_name())
    if settings_schema.is_bucket(invitation.address):
        inviter = bucket_joining.join(invitation, root, name)
    else:
        inviter = asyncio.run(joining.join(invitation, root, name))
    with Cortex(root) as cortex, reporting(engine_of(cortex)):
        registry.remember(name, root)
        cortex.sync()
        (result,) = exchange(cortex, [inviter])
        if result["error"]:
            raise NoemaError(
                f"Joined, but the first sync failed: {result['error']}. `noema up` goes on with it."
            )
        count = cortex.status()["traces"]
        show(
            describe(cortex) | {"role": invitation.role, "traces": count},
            f"Joined as {name}, a {invitation.role}. {line(root)} has {plural(count, 'trace')}.\n"
            f"To stay in sync, run `noema up {shlex.quote(line(root))}`.",
        )
        mention_default(root)


@command()
def members(cortex: Cortex) -> None:
    """List the team."""

    found = membership.listing(engine_of(cortex))
    rows = [
        (
            m["name"],
            m["role"],
            m["fingerprint"],
            m["admitted_by"] or "-",
            "this node" if m["self"] else ago(m["last_contact"]),
        )
        for m in found
    ]
    headings = "Name", "Role", "Key", "Admitted by", "Last contact"
    show(found, lambda: table(headings, rows, "There is no team yet. `noema invite` starts one."))


@command()
@click.argument("name")
def revoke(cortex: Cortex, name: str) -> None:
    """Cut a member off, on every node and for good."""

    member = revocation.revoke(engine_of(cortex), name)
    everyone = membership.listing(engine_of(cortex))
    below = [m["name"] for m in everyone if m["admitted_by"] == member.name and not m["revoked"]]
    staying = f" Those that it admitted stay: {line(', '.join(below))}." * bool(below)
    show(
        next(m for m in everyone if m["id"] == member.id),
        f"Revoked {line(member.name)}. Other nodes follow when they sync.{staying}",
    )


@command()
@click.option("--rotate", is_flag=True, help="Take a new key. Peers follow by themselves.")
def keygen(cortex: Cortex, rotate: bool) -> None:
    """Show this cortex's public key, making one if it has none."""
    if rotate:
        key_rotation.rotate(engine_of(cortex))
    key = engine_of(cortex).signer.key
    show({"id": cortex.id, "public_key": key}, key)


@command()
@id_argument
def lock(cortex: Cortex, id: str) -> None:
    """Let only this cortex change a trace."""
    done("Locked", cortex.lock(id))


@command()
@id_argument
def unlock(cortex: Cortex, id: str) -> None:
    """Let every writer change a trace again."""
    done("Unlocked", cortex.unlock(id))


@command()
@id_argument
@click.option("--yes", is_flag=True, help="Do not ask.")
def forget(cortex: Cortex, id: str, yes: bool) -> None:
    """Erase a trace and its history on every node, for good."""
    if not yes:
        if not sys.stdin.isatty():
            raise NoemaError(
                "Nothing was forgotten. This cannot be undone, so confirm it with --yes."
            )
        click.confirm(f"Erase {line(id)} on every node, for good?", abort=True, err=True)
    trace_id = cortex.forget(id)
    show(
        {"id": trace_id, "forgotten": True},
        f"Forgot {trace_id}. Other nodes erase it when they sync.",
    )
