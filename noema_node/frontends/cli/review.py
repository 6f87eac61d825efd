"""The review queue."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import click

from noema_node.api import Cortex, NoemaError, NotFoundError
from noema_node.api.vocabulary import STATUSES
from noema_node.frontends.cli.base import command, from_stdin, group, id_argument, opened, trace_ids
from noema_node.frontends.cli.read import print_traces
from noema_node.frontends.cli.write import done, edit_in_editor

review = group("review", "Accept, reject or change what waits for your approval.")


def _has(cortex: Cortex, id: str) -> bool:
    try:
        return bool(cortex.get(id, peek=True))
    except NotFoundError:
        return False


@contextmanager
def _holding(cortex: Cortex, id: str) -> Iterator[Cortex]:
    """The cortex that has a trace: this one, or else its private one."""
    if cortex.private_path and not _has(cortex, id):
        with opened(cortex.private_path) as private:
            yield private if _has(private, id) else cortex
    else:
        yield cortex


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
    with _holding(cortex, id) as holder:
        done("Accepted", holder.accept(id))


@command(under=review)
@id_argument
def reject(cortex: Cortex, id: str) -> None:
    """Keep a trace out of recall."""
    with _holding(cortex, id) as holder:
        done("Rejected", holder.reject(id))


@command(under=review)
@id_argument
@click.option("--title")
@click.option("--body", callback=from_stdin, help="The new text, or - for stdin.")
def edit(cortex: Cortex, id: str, title: str | None, body: str | None) -> None:
    """Change a trace before you accept it, by default in $EDITOR."""
    with _holding(cortex, id) as holder:
        if title is None and body is None:
            edit_in_editor(holder, id)
        else:
            done("Updated", holder.update(id, title=title, body=body))


@command(under=review)
@id_argument
@click.argument("target", required=False, shell_complete=trace_ids)
@click.option("--into", metavar="TARGET", help="The trace that takes it in.")
def merge(cortex: Cortex, id: str, target: str | None, into: str | None) -> None:
    """Add a trace's body and tags to another, and move it to the trash."""
    if not (chosen := into or target):
        raise click.UsageError("Name the trace to merge it into, with --into.")
    with _holding(cortex, id) as holder:
        if holder is not cortex and not _has(holder, chosen) and _has(cortex, chosen):
            raise NoemaError(
                f"{id} is private to this machine, and {chosen} is not. To share its text, add "
                "that with `noema append`, and then reject it."
            )
        done("Merged into", holder.merge(id, chosen))
