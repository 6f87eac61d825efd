"""The review queue."""

from dataclasses import replace

import click

from noema_node.api import Cortex
from noema_node.api.vocabulary import STATUSES
from noema_node.frontends.cli.base import command, from_stdin, group, id_argument, opened, trace_ids
from noema_node.frontends.cli.read import print_traces
from noema_node.frontends.cli.write import done, edit_in_editor

review = group("review", "Accept, reject or change what waits for your approval.")


@command("list", under=review)
@click.option("--status", type=click.Choice(STATUSES), default="pending", show_default=True)
def waiting(cortex: Cortex, status: str) -> None:
    """List the traces that wait."""
    traces = cortex.list(status=status)
    if cortex.private_path:
        with opened(cortex.private_path) as private:
            captured = private.list(status=status)
        traces += [
            replace(trace, path=f"{cortex.private_path.name}/{trace.path}") for trace in captured
        ]
    print_traces(traces, f"Nothing is {status}.")


@command(under=review)
@id_argument
def accept(cortex: Cortex, id: str) -> None:
    """Let a trace into recall, or apply the change that it proposes."""
    done("Accepted", cortex.accept(id))


@command(under=review)
@id_argument
def reject(cortex: Cortex, id: str) -> None:
    """Keep a trace out of recall."""
    done("Rejected", cortex.reject(id))


@command(under=review)
@id_argument
@click.option("--title")
@click.option("--body", callback=from_stdin, help="The new text, or - for stdin.")
def edit(cortex: Cortex, id: str, title: str | None, body: str | None) -> None:
    """Change a trace before you accept it, by default in $EDITOR."""
    if title is None and body is None:
        edit_in_editor(cortex, id)
    else:
        done("Updated", cortex.update(id, title=title, body=body))


@command(under=review)
@id_argument
@click.argument("target", required=False, shell_complete=trace_ids)
@click.option("--into", metavar="TARGET", help="The trace that takes it in.")
def merge(cortex: Cortex, id: str, target: str | None, into: str | None) -> None:
    """Add a trace's body and tags to another, and move it to the trash."""
    if not (chosen := into or target):
        raise click.UsageError("Name the trace to merge it into, with --into.")
    done("Merged into", cortex.merge(id, chosen))
