"""Commands that connect agents."""

import difflib
import json
import sys
from pathlib import Path

import click

from noema_node.api import NoemaError, cortexes
from noema_node.api.vocabulary import MESSAGE_BYTES
from noema_node.frontends.cli.base import chosen, command
from noema_node.frontends.cli.cortexes import ensure_cortex
from noema_node.frontends.cli.output import line, say, show
from noema_node.frontends.cli.recall import also_option, ceiling_option

_HOSTS = ("claude-code", "codex", "cursor", "vscode", "claude-desktop", "gemini")


@command()
@click.argument("host", type=click.Choice(_HOSTS))
@click.option("--read-only", is_flag=True, help="Give the agent no tools that write.")
@click.option("--project", is_flag=True, help="Use this folder's settings, and not the user's.")
@also_option
@ceiling_option
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--remove", is_flag=True, help="Take Noema out again.")
def connect(
    host: str,
    read_only: bool,
    project: bool,
    also: tuple[str, ...],
    max_sensitivity: str | None,
    dry_run: bool,
    remove: bool,
) -> None:
    """Give an agent this cortex as its memory."""
    from noema_node.frontends.hosts import connect as hosts

    shared = None
    if not remove:
        own, others = ensure_cortex(None, create=not dry_run), [*map(cortexes.find, also)]
        if own in others:
            raise NoemaError(
                f"The agent would save its memories in {own}, which `--also` is only to read. "
                "Give your own cortex as `--cortex`."
            )
        shared = ["--cortex", str(own)]
        shared += [word for path in others for word in ("--also", str(path))]
        shared += ["--max-sensitivity", max_sensitivity] if max_sensitivity else []
    planned = hosts.plan(host, shared, ["--read-only"] * read_only, Path.cwd() if project else None)
    changes = [change for change in planned if change.new != change.old]
    report = []
    for change in changes:
        # No context, because the lines around may hold other servers' keys.
        lines = difflib.unified_diff(
            change.old.splitlines(), change.new.splitlines(), n=0, lineterm=""
        )
        backup = None if dry_run else hosts.apply(change)
        diff = "\n".join([*lines][2:])
        report.append({"path": str(change.path), "backup": backup and str(backup), "diff": diff})

    def summary() -> None:
        for file in report:
            kept = f" The old one is {line(file['backup'])}." * bool(file["backup"])
            say(f"{'Would change' if dry_run else 'Changed'} {line(file['path'])}.{kept}")
            for text in str(file["diff"]).splitlines() if dry_run else ():
                say(text, fg={"+": "green", "-": "red"}.get(text[:1]))
        if not report:
            say(f"{host} is {'not connected' if remove else 'connected already'}.")
        elif not dry_run:
            say(f"Restart {host} for this to take effect.")

    show({"host": host, "changed": bool(report) and not dry_run, "files": report}, summary)


@command(data=False)
@click.argument("event")
@also_option
@ceiling_option
def hook(event: str, also: tuple[str, ...], max_sensitivity: str | None) -> None:
    """Print context for Claude Code. EVENT is session-start or user-prompt-submit."""
    from noema_node.frontends.hosts.hook import context

    given = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MESSAGE_BYTES)
    sys.stdout.write(context([chosen(), *also], event, json.loads(given or "{}"), max_sensitivity))
