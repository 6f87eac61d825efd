"""Attachments, and files that do not sync."""

from collections import defaultdict

import click

from noema_node.api import Cortex, results
from noema_node.api.vocabulary import readable_size
from noema_node.frontends.cli.base import command
from noema_node.frontends.cli.output import is_terminal, line, place, plural, say, show, table

_PATHS_SHOWN = 5


def contents(found: results.Status) -> str:
    return plural(found["traces"], "trace") + f" and {plural(found['files'], 'attachment')}" * bool(
        found["files"]
    )


def print_findings(
    heading: str, findings: list[results.Problem], most: int = _PATHS_SHOWN, *, err: bool = False
) -> None:
    """Paths with the same reason stand together, so that a mass delete does not fill the screen."""
    paths = defaultdict(list)
    for finding in findings:
        paths[finding["reason"]].append(place(finding["path"]))
    if paths:
        say(f"\n{heading}", bold=True, fg="yellow", err=err)
    for reason, group in paths.items():
        more = f" and {len(group) - most:,} more" * (len(group) > most)
        say(f"  {', '.join(group[:most])}{more}", fg="cyan", err=err)
        said = line(reason[0].upper() + reason[1:])
        say(f"    {said}{'.' * (said[-1] not in '.?')}", err=err)


def mention_left_out(cortex: Cortex, found: results.Status) -> None:
    """After `adopt` and `join`, so that nobody finds out later what did not come along."""
    print_findings("Held", found["held"], err=True)
    print_findings("Skipped", found["skipped"], err=True)
    print_findings("Ignored", cortex.files()["ignored"], err=True)
    if found["waiting"]:
        say(f"\n{plural(found['waiting'], 'file')} still to come. See `noema status`.", err=True)


@command()
@click.option("--enable", is_flag=True, help="Turn attachments on in an older cortex.")
def files(cortex: Cortex, enable: bool) -> None:
    """List attachments, and what is skipped and why."""
    found = cortex.files(enable=enable)
    listed = [file for file in found["files"] if file["state"] != "trashed"]

    def summary() -> None:
        if enable:
            size = readable_size(sum(file["size"] for file in listed))
            say(f"Attachments are on. This cortex has {len(listed):,}, of {size}.")
        else:
            rows = [(place(f["path"]), readable_size(f["size"]), f["state"]) for f in listed]
            table(("File", "Size", "State"), rows, "No attachments.")
        for heading, findings in (("Skipped", found["skipped"]), ("Ignored", found["ignored"])):
            print_findings(heading, findings, len(findings), err=not is_terminal())

    show(found, summary)
