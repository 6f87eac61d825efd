"""Commands that connect agents."""

import sys
from pathlib import Path
from typing import Any

import click

from noema_node.api import Cortex, NoemaError, Principal, cortexes
from noema_node.frontends.cli.base import command, opened
from noema_node.frontends.cli.cortexes import ensure_cortex
from noema_node.frontends.cli.options import (
    also_option,
    ceiling_option,
    folder_option,
    share_option,
)
from noema_node.frontends.cli.output import line, say, show, warn, wrapped
from noema_node.frontends.hosts.catalog import HOSTS, approvals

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
@share_option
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
            say(f"\n{wrapped(saving)}\n")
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
