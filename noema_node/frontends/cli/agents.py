"""Commands that connect agents."""

import sys
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import click

from noema_node.api import Cortex, NoemaError, Principal, cortexes
from noema_node.frontends.cli.base import chosen, command, opened
from noema_node.frontends.cli.cortexes import ensure_cortex
from noema_node.frontends.cli.output import line, say, show, warn
from noema_node.frontends.cli.recall import also_option, ceiling_option, folder_option
from noema_node.frontends.hosts.catalog import HOSTS, READING, approvals

_share_option = click.option(
    "--share-capture", is_flag=True, help="In a team, let every member get what the hooks save."
)
_NOT_SAVING = "Nothing is saved from a session unless the agent calls a tool that writes."
_TOO_LOW = (
    "The hooks that save are left out: a handoff is internal, and this agent reads only what is "
    "public. To have them, give `--max-sensitivity internal`."
)


@command()
@click.argument("host", type=click.Choice([*HOSTS]))
@click.option("--read-only", is_flag=True, help="Give the agent no tools or hooks that write.")
@click.option("--project", is_flag=True, help="Use this folder's settings, and not the user's.")
@folder_option
@also_option
@ceiling_option
@click.option("--no-capture", is_flag=True, help="Leave out the hooks that save a handoff.")
@_share_option
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--remove", is_flag=True, help="Take Noema out again.")
@click.option("--check", is_flag=True, help="Try the connection, and change nothing.")
def connect(
    host: str, project: bool, dry_run: bool, remove: bool, check: bool, **choices: Any
) -> None:
    """Give an agent this cortex as its memory."""
    from noema_node.frontends.hosts import connect as hosts

    place = Path.cwd() if project else None
    if check:
        if dry_run or remove or any(choices.values()):
            raise click.UsageError("--check tries the connection as it is. Give it only --project.")
        _check(host, place)
        return
    wanted, saving = None, ""
    if not remove:
        options, capture, saving = _choose(host, dry_run, **choices)
        wanted = hosts.Connection(options, choices["read_only"], capture, choices["share_capture"])
    report = []
    for change in hosts.plan(host, wanted, place):
        backup = None if dry_run else hosts.apply(change)
        report.append(
            {"path": str(change.path), "backup": backup and str(backup), "diff": change.diff()}
        )
    to_approve = [] if remove else approvals(host, place)
    if project and hosts.has_user_hooks(host):
        also_run = f"Your own settings also have Noema's hooks for {host}, and they still run here"
        warn([f"{also_run}, with their own options. `noema connect {host} --remove` ends that."])

    def summary() -> None:
        for file in report:
            kept = f" The old one is {line(file['backup'])}." * bool(file["backup"])
            say(f"{'Would change' if dry_run else 'Changed'} {line(file['path'])}.{kept}")
            for text in str(file["diff"]).splitlines() if dry_run else ():
                say(text, fg={"+": "green", "-": "red"}.get(text[:1]))
        if not report:
            say(f"{host} is {'not connected' if remove else 'connected already'}.")
        if saving:
            say(f"\n{saving}\n")
        if report and not dry_run:
            say(f"Restart {host} for this to take effect.")
        for step in to_approve:
            say(step, fg="yellow")
        if not (remove or dry_run):
            say(f"`noema connect {host}{' --project' * project} --check` tries the connection.")

    result = {"host": host, "changed": bool(report) and not dry_run, "files": report}
    capturing = bool(wanted and wanted.capture)
    show(result | {"capture": capturing, "saves": saving, "approvals": to_approve}, summary)


def _choose(
    host: str,
    dry_run: bool,
    *,
    read_only: bool,
    folders: tuple[str, ...],
    also: tuple[str, ...],
    max_sensitivity: str | None,
    no_capture: bool,
    share_capture: bool,
) -> tuple[list[str], bool, str]:
    """The options for the server and the hooks, whether hooks save, and what to say of that."""
    capture = bool(HOSTS[host].hooks) and not (read_only or no_capture)
    if share_capture and not capture:
        raise click.UsageError(
            "--share-capture needs the hooks that save, and there would be none."
        )
    own, others = ensure_cortex(None, create=not dry_run), [*map(cortexes.find, also)]
    if own in others:
        raise NoemaError(
            f"The agent would save its memories in {own}, which `--also` is only to read. "
            "Give your own cortex as `--cortex`."
        )
    # A dry run makes no cortex.
    may_capture = max_sensitivity != "public"
    saving = "Hooks would save a handoff from each session, in a new cortex on this machine."
    if cortexes.is_cortex(own):
        with opened(own) as cortex:
            folders = (*cortex.check_folders(folders),)
        # The agent's folder decides whether guests would get what it saves.
        agent = Principal.agent(host, folders=folders, max_sensitivity=max_sensitivity)
        with Cortex(own, principal=agent) as cortex:
            may_capture = cortex.may_capture
            read_only = read_only or not cortex.may_write
            capture = capture and not read_only
            saving = cortex.capture_audience(share_capture) if capture else ""
    if not capture:
        saving = "The agent can only read, and nothing is saved." if read_only else _NOT_SAVING
    elif not may_capture:
        if share_capture:
            raise NoemaError(f"Nothing was changed. {_TOO_LOW}")
        capture, saving = False, f"{_TOO_LOW} {_NOT_SAVING}"
    options = ["--cortex", str(own), "--agent", host]
    options += [word for folder in folders for word in ("--folder", folder)]
    options += [word for path in others for word in ("--also", str(path))]
    options += ["--max-sensitivity", max_sensitivity] if max_sensitivity else []
    return options, capture, saving


def _check(host: str, project: Path | None) -> None:
    from noema_node.frontends.hosts import check

    checks = [*check.run(host, project)]
    works, to_approve = all(found["ok"] for found in checks), approvals(host, project)

    def summary() -> None:
        for found in checks:
            state, colour = ("ok", None) if found["ok"] else ("FAILED", "red")
            say(f"{state:7}{found['name']}: {line(found['detail'])}", fg=colour)
        if works and to_approve:
            say(f"\nThis check cannot see every approval in {host}. If you have not yet:")
            for step in to_approve:
                say(step, fg="yellow")

    show({"host": host, "ok": works, "checks": checks, "approvals": to_approve}, summary)
    if not works:
        sys.exit(1)


def mention_agents_elsewhere(cortex: Cortex) -> None:
    """They are not moved, because what they save would then reach other people."""
    from noema_node.frontends.hosts.connect import connected_elsewhere

    warn(
        [
            f"{host} still uses the cortex in {line(other)}. To move it here, run `{line(move)}`."
            for host, other, move in connected_elsewhere(cortex.path)
        ]
    )


@command(data=False)
@click.argument("event")
@click.option("--agent", metavar="HOST", help="The host, which decides the form of the answer.")
@folder_option
@also_option
@ceiling_option
@_share_option
def hook(
    event: str,
    agent: str | None,
    folders: tuple[str, ...],
    also: tuple[str, ...],
    max_sensitivity: str | None,
    share_capture: bool,
) -> None:
    """Give an agent context, or save its session's handoff. Its host runs this.

    EVENT is session-start, user-prompt-submit, stop, pre-compact, post-compact or session-end.
    """
    from noema_node.frontends.hosts import hook as hooks
    from noema_node.frontends.hosts import hook_messages

    sent = {} if sys.stdin.isatty() else hook_messages.read(cast(BufferedIOBase, sys.stdin.buffer))
    event, message = hook_messages.event_named(event), hook_messages.parse(sent)
    if message.is_from_editor and (agent or "claude-code") == "claude-code":
        # The editor is another agent, with hooks and a scope of its own if it is connected.
        sys.stdout.write("{}")
        return
    principal = Principal.agent(
        agent or "hook",
        folders=folders,
        max_sensitivity=max_sensitivity,
        read_only=event in READING,
    )
    context = ""
    if event in READING:
        context = hooks.context(chosen(), also, principal, event, message)
    else:
        hooks.save(chosen(), principal, event, message, share_capture)
    sys.stdout.write(hook_messages.answer(agent, event, context))
