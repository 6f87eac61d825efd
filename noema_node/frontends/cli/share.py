"""Share one folder."""

from typing import Any

import click

from noema_node.api import Cortex, results
from noema_node.frontends.cli.base import command
from noema_node.frontends.cli.output import line, say, show, table
from noema_node.frontends.cli.team import confirm_host, invitation_options


def _print_shares(found: list[results.Share]) -> None:
    rows = [
        (
            share["folder"],
            share["address"] or "a bucket",
            ", ".join(f"{guest['name']} ({guest['role']})" for guest in share["guests"]) or "-",
        )
        for share in found
    ]
    table(("Folder", "Address", "Guests"), rows, "No folder is shared.")


@command()
@click.argument("folder", required=False)
@invitation_options(("writer", "reader"), "The default is the first that is free from 7360 on.")
@click.option("--revoke", metavar="NAME", help="Cut off one guest.")
@click.option("--end", is_flag=True, help="Stop sharing the folder. Both sides keep its files.")
def share(
    cortex: Cortex, folder: str | None, revoke: str | None, end: bool, **options: Any
) -> None:
    """Make a token for one folder alone, or list the shared folders."""
    if (end or revoke) and not folder:
        raise click.UsageError("Give the folder.")
    if folder and (end or revoke):
        cortex.end_share(folder, guest=None if end else revoke)
        who = "its guests" if end else line(revoke or "")
        show(cortex.shares(), f"{line(folder)} is no longer shared with {who}.")
    elif folder:
        _invite(cortex, folder, options)
    else:
        found = cortex.shares()
        show(found, lambda: _print_shares(found))


def _invite(cortex: Cortex, folder: str, options: dict[str, Any]) -> None:
    found = cortex.share(folder, **options, confirm_host=confirm_host)

    def summary() -> None:
        say(f"To get {line(found['path'])} and nothing else, the guest runs:\n", err=True)
        say(f"noema join {found['token']}", fg="cyan")
        say(
            f"\nIt admits one {found['role']}, at {found['address']}, within {options['expires']}. "
            "Send it privately. The guest gets every note in the folder, whatever its sensitivity.",
            err=True,
        )
        if not (options["bucket"] or cortex.status(scan=False)["running"]):
            say("This node has to be running: `noema up`.", err=True, fg="yellow")

    show(found, summary)
