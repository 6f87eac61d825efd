"""Commands for members, keys, locks and erasure."""

import shlex
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import click

from noema_node.api import Cortex, NoemaError
from noema_node.api.vocabulary import DEFAULT_PORT, ROLES, duration, now_ms, parse_time
from noema_node.frontends.cli import output
from noema_node.frontends.cli.agents import mention_agents_elsewhere
from noema_node.frontends.cli.base import Function, command, confirm, group, id_argument, opened
from noema_node.frontends.cli.cortexes import describe, ensure_cortex, known_as, mention_default
from noema_node.frontends.cli.files import contents, mention_left_out
from noema_node.frontends.cli.options import ceiling_option, folder_option
from noema_node.frontends.cli.output import line, say, show, table
from noema_node.frontends.cli.peers import ago
from noema_node.frontends.cli.write import done

_LATELY_MS = 600_000
team = group("team", "Make admins, and recover from the loss of one.")


def confirm_host(proposed: str) -> str:
    question = "The address at which the other machine reaches this one"
    return str(click.prompt(question, proposed, err=True)) if sys.stdin.isatty() else proposed


def invitation_options(roles: Sequence[str], default_port: str) -> Callable[[Function], Function]:
    options = (
        click.option("--host", help="This machine's address or name. The default is proposed."),
        click.option("--port", type=click.IntRange(1, 65535), help=default_port),
        click.option("--listen", metavar="ADDRESS", help="Where to listen, if that is not --host."),
        click.option(
            "--bucket", metavar="NAME", help="Join through this bucket, with nobody online."
        ),
        click.option("--role", type=click.Choice(roles), default="writer", show_default=True),
        click.option("--expires", default="24h", show_default=True, help="Such as 10m or 7d."),
    )
    return lambda function: reduce(lambda made, option: option(made), reversed(options), function)


@command()
@invitation_options(ROLES, f"The default is {DEFAULT_PORT}.")
def invite(
    host: str | None,
    port: int | None,
    listen: str | None,
    bucket: str | None,
    role: str,
    expires: str,
) -> None:
    """Make a token with which one other machine can join."""
    if bucket and (host or port or listen):
        raise click.UsageError("Give --bucket or an address, not both.")
    if not duration(expires):
        raise click.BadParameter("Give a length of time such as 10m or 7d.", param_hint="--expires")
    with opened(ensure_cortex(None)) as cortex:
        status = cortex.status()
        found = cortex.invite(
            host=host,
            port=port,
            listen=listen,
            bucket=bucket,
            role=role,
            expires=expires,
            confirm_host=confirm_host,
        )

    def summary() -> None:
        shared = f"{line(cortex.name)} ({line(known_as(cortex))}, {contents(status)})"
        say(f"To share all of {shared}, run on the other machine:\n", err=True)
        say(f"noema join {found['token']}", fg="cyan")
        say("\nAdd `--adopt DIR` there to have the notes in a folder of your choice.", err=True)
        say(
            f"It admits one {role}, at {found['address']}, within {expires}. Send it privately.",
            err=True,
        )
        if found["lone_admin"]:
            say(
                "This is the team's only admin. In case this machine is lost, run `noema team "
                "recovery-code` and keep the code elsewhere, or make another member an admin.",
                err=True,
                fg="yellow",
            )
        if not (bucket or status["running"]):
            say("This node has to be running: `noema up`.", err=True, fg="yellow")

    show(found, summary)


@command()
@click.argument("token")
@click.option("--name", help="How the team knows this cortex. The default is the machine's name.")
@click.option(
    "--path", type=click.Path(file_okay=False), help="Its folder, which may hold traces/."
)
@click.option(
    "--adopt", metavar="DIR", type=click.Path(), help="Put the notes here. It may hold a copy."
)
def join(token: str, name: str | None, path: str | None, adopt: str | None) -> None:
    """Join a team, and get its notes and attachments."""
    token = sys.stdin.read(10_000) if token == "-" else token
    with (
        output.progress() as progress,
        Cortex.join(token, path, name, adopt=adopt, progress=progress) as joined,
    ):
        output.warn(joined.warnings())
    with opened(joined.path) as cortex:
        found, root = cortex.status(scan=False), line(known_as(cortex))
        counts = {"traces": found["traces"], "files": found["files"]}
        show(
            {**describe(cortex), "role": cortex.role, **counts},
            f"Joined as {cortex.name}, a {cortex.role}. {root} has {contents(found)}.\n"
            f"To stay in sync, run `noema up {shlex.quote(root)}`.",
        )
        mention_left_out(cortex, found)
        mention_default(cortex)
        mention_agents_elsewhere(cortex)


@command()
def members(cortex: Cortex) -> None:
    """List the team."""
    found = cortex.members()
    rows = [
        (
            m["name"],
            "admin" if m["admin"] else m["role"],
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
    contacts = [peer["last_contact"] for peer in cortex.peers() if peer["last_contact"]]
    if contacts and (parse_time(max(contacts)) or 0) < now_ms() - _LATELY_MS:
        confirm(
            f"This cortex last synced {ago(max(contacts))}. Changes by {line(name)} that it lacks "
            "become void for everyone, and `noema federation sync` would fetch them. Revoke now?"
        )
    member = cortex.revoke(name)
    below = [
        m["name"]
        for m in cortex.members()
        if m["admitted_by"] == member["name"] and not m["revoked"]
    ]
    staying = f" Those that it admitted stay: {line(', '.join(below))}." * bool(below)
    show(member, f"Revoked {line(member['name'])}. Other nodes follow when they sync.{staying}")


@command(under=team)
@click.argument("name")
def promote(cortex: Cortex, name: str) -> None:
    """Make a writer an admin, who can revoke anyone."""
    member = cortex.team_promote(name)
    show(member, f"{line(member['name'])} is an admin. Other nodes follow when they sync.")


@command(under=team)
def recovery_code(cortex: Cortex) -> None:
    """Print a code with which one member can become an admin."""
    code = cortex.recovery_code()

    def summary() -> None:
        say(code, bold=True)
        say(
            "\nKeep this code away from this machine, such as on paper. It works once, with `noema "
            "team recover`, on a member that has synced since now. Any earlier code has ended.",
            err=True,
        )

    show({"code": code}, summary)


@command(under=team)
@click.argument("code", nargs=-1, required=True)
def recover(cortex: Cortex, code: tuple[str, ...]) -> None:
    """Make this cortex an admin, with a recovery code."""
    member = cortex.team_recover(sys.stdin.read(1000) if code == ("-",) else " ".join(code))
    show(
        member,
        f"{line(member['name'])} is an admin, and the code is used up. Sync, to keep the lost "
        "machine's last changes, and run `noema revoke NAME`. Then make a new recovery code.",
    )


@command(under=team)
@click.argument("cortex_id")
def vouch(cortex: Cortex, cortex_id: str) -> None:
    """Let the events of a cortex that is no member take effect."""
    member = cortex.team_vouch(cortex_id)
    show(member, f"{line(member['name'])} writes on your word, until it is revoked.")


@command()
@click.option(
    "--rotate",
    is_flag=True,
    help="Sign with a new key, and end the old one. Only `revoke` stops a thief from reading.",
)
@click.option("--agent", metavar="NAME", help="Make a key with which this agent calls over HTTP.")
@folder_option
@click.option("--read-only", is_flag=True, help="Give that agent no tools that write.")
@ceiling_option
@click.option("--remove", is_flag=True, help="End that agent's key.")
def keygen(cortex: Cortex, rotate: bool, agent: str | None, remove: bool, **limits: Any) -> None:
    """Show this cortex's public key, or make a key for an agent."""
    if rotate if agent is not None else remove or any(limits.values()):
        raise click.UsageError(
            "--rotate is for the cortex's own key. The other options need --agent."
        )
    if agent is None:
        key = cortex.keygen(rotate=rotate)
        show({"id": cortex.id, "public_key": key}, key)
    elif remove:
        cortex.remove_agent_key(agent)
        show({"agent": agent, "key": None}, f"The key of {line(agent)} no longer works.")
    else:
        key = cortex.make_agent_key(agent, **limits)
        show({"agent": agent, "key": key}, key)
        say(
            "It is shown only now. The agent sends it to /mcp as `Authorization: Bearer KEY`. "
            "This node now refuses any caller that has no key and is no member, also a plain peer.",
            err=True,
        )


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
