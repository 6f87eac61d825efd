"""Commands that change traces."""

from collections.abc import Callable

import click

from ..cortex.api import Cortex
from ..cortex.views import FullTrace
from ..model.trace import TYPES
from . import output
from .base import command, confirm, from_stdin
from .editor import edited

TYPE = click.Choice(TYPES, case_sensitive=False)


def done(verb: str, trace: FullTrace) -> None:
    note = f" It has a divergence: see `noema resolve {trace.id} --help`." * trace.diverged
    output.show(trace, f"{verb} {trace.id} ({output.line(trace.path)}).{note}")


@command()
@click.option("--title", required=True)
@click.option("--type", type=TYPE, default="note", show_default=True)
@click.option("--tag", "tags", multiple=True, help="Repeat for more.")
@click.option("--author")
@click.option(
    "--derived-from", multiple=True, metavar="ID", help="A trace that this one builds on."
)
@click.option("--body", default="", callback=from_stdin, help="The text, or - for stdin.")
def add(
    cortex: Cortex,
    title: str,
    type: str,
    tags: tuple[str, ...],
    author: str | None,
    derived_from: tuple[str, ...],
    body: str,
) -> None:
    """Create a trace."""
    made = cortex.add(
        title, body, type=type, tags=",".join(tags), author=author, derived_from=derived_from
    )
    done("Added", made)


@command()
@click.argument("id")
@click.option("--title")
@click.option("--type", type=TYPE)
@click.option(
    "--tag", "tags", multiple=True, help="Replaces all tags. Repeat for more; '' for none."
)
@click.option("--body", callback=from_stdin, help="The new text, or - for stdin.")
@click.option(
    "--base", metavar="VERSION", help="The version that you read. Later changes are kept."
)
def update(
    cortex: Cortex,
    id: str,
    title: str | None,
    type: str | None,
    tags: tuple[str, ...],
    body: str | None,
    base: str | None,
) -> None:
    """Change a trace's title, type, tags or body."""
    if title is None and type is None and body is None and not tags:
        raise click.UsageError("Give at least one of --title, --type, --tag and --body.")
    listed = ",".join(tags) if tags else None
    done("Updated", cortex.update(id, title=title, type=type, tags=listed, body=body, base=base))


@command()
@click.argument("id")
@click.option("--content", required=True, callback=from_stdin, help="The lines, or - for stdin.")
def append(cortex: Cortex, id: str, content: str) -> None:
    """Add lines to the end of a trace."""
    done("Appended to", cortex.append(id, content))


@command()
@click.argument("id")
def edit(cortex: Cortex, id: str) -> None:
    """Open a trace in $EDITOR."""
    before = cortex.get(id)
    with edited(before.id, before.text) as text:
        after = cortex.write(before.id, text, base=before.version)
    done("No change to" if text == before.text else "Updated", after)


def _mover(method: Callable[[Cortex, str], FullTrace], verb: str, help: str) -> None:
    def move(cortex: Cortex, id: str) -> None:
        done(verb, method(cortex, id))

    move.__doc__ = help
    command(method.__name__)(click.argument("id")(move))


_mover(Cortex.archive, "Archived", "Move a trace to the archive.")
_mover(Cortex.unarchive, "Unarchived", "Bring a trace back from the archive.")
_mover(Cortex.remove, "Trashed", "Move a trace to the trash.")
_mover(Cortex.recover, "Recovered", "Bring a trace back from the trash.")


@command()
@click.option(
    "--days", type=click.IntRange(0, 10**6), default=0, help="Only what was trashed this long ago."
)
def purge(cortex: Cortex, days: int) -> None:
    """Empty the trash on every node, history included."""
    confirm("Erase what is in the trash, on every node?")
    purged = cortex.purge(days)
    output.show({"purged": purged}, f"Purged {output.plural(len(purged), 'trace')}.")
