"""Commands that change traces."""

from collections.abc import Callable
from typing import Any

import click

from noema_node.api import Cortex, FullTrace
from noema_node.api.vocabulary import SENSITIVITIES, project_given, project_of
from noema_node.frontends.cli import output
from noema_node.frontends.cli.base import Function, command, confirm, from_stdin, id_argument
from noema_node.frontends.cli.options import TYPE
from noema_node.frontends.editor import edit_trace

allow_secret_option = click.option(
    "--allow-secret", is_flag=True, help="Save it although it seems to hold a secret."
)


def done(verb: str, trace: FullTrace) -> None:
    has_divergence = trace.diverged and trace.type != "attachment"
    note = f" It has a divergence: see `noema get divergence--{trace.id}`." * has_divergence
    note += f" {trace.duplicate_of} says nearly the same." * bool(trace.duplicate_of)
    if older := [i for i in trace.may_replace if i != trace.duplicate_of]:
        note += f" If it replaces {' or '.join(older)}, run `noema archive` on that."
    output.show(trace, f"{verb} {trace.id} ({output.place(trace.path)}).{note}")


def _validity(function: Function) -> Function:
    for option in (
        allow_secret_option,
        click.option("--sensitivity", type=click.Choice(SENSITIVITIES)),
        click.option(
            "--agents", metavar="NAMES", help="Only these may read it: a,b or none. '' for any."
        ),
        click.option("--valid-until", metavar="DATE"),
        click.option("--valid-from", metavar="DATE"),
        click.option("--project", help="Its repository, a folder such as ., or '' for none."),
    ):
        function = option(function)
    return function


@command()
@click.option("--title", required=True)
@click.option("--type", type=TYPE, default="note", show_default=True)
@click.option("--tag", "tags", multiple=True, help="Repeat for more.")
@click.option("--author")
@click.option("--body", default="", callback=from_stdin, help="The text, or - for stdin.")
@click.option("--derived-from", multiple=True, metavar="ID", help="A trace that it builds on.")
@click.option("--supersedes", multiple=True, metavar="ID", help="A trace that it replaces.")
@click.option("--file", "files", multiple=True, help="A file that it is about.")
@click.option("--pending", is_flag=True, help="Put it in the review queue.")
@_validity
def add(cortex: Cortex, tags: tuple[str, ...], project: str | None, **given: Any) -> None:
    """Create a trace. Unless it is a preference, it belongs to the repository that you are in."""
    if project is None and given["type"] != "preference":
        project = project_of(".", cortex.path)
    elif project:
        project = project_given(project, cortex.path)
    done("Added", cortex.add(tags=",".join(tags), project=project, **given))


@command()
@id_argument
@click.option("--title")
@click.option("--type", type=TYPE)
@click.option(
    "--tag", "tags", multiple=True, help="Replaces all tags. Repeat for more; '' for none."
)
@click.option("--body", callback=from_stdin, help="The new text, or - for stdin.")
@click.option(
    "--base", metavar="VERSION", help="The version that you read. Later changes are kept."
)
@_validity
def update(
    cortex: Cortex,
    id: str,
    tags: tuple[str, ...],
    base: str | None,
    allow_secret: bool,
    **given: Any,
) -> None:
    """Change a trace's title, type, tags or body."""
    given["tags"] = ",".join(tags) if tags else None
    given["project"] = given["project"] and project_given(given["project"], cortex.path)
    if all(value is None for value in given.values()):
        raise click.UsageError("Give at least one thing to change, such as --title or --body.")
    done("Updated", cortex.update(id, base=base, allow_secret=allow_secret, **given))


@command()
@id_argument
@click.option("--content", required=True, callback=from_stdin, help="The lines, or - for stdin.")
@allow_secret_option
def append(cortex: Cortex, id: str, content: str, allow_secret: bool) -> None:
    """Add lines to the end of a trace."""
    done("Appended to", cortex.append(id, content, allow_secret=allow_secret))


@command()
@id_argument
@allow_secret_option
def edit(cortex: Cortex, id: str, allow_secret: bool) -> None:
    """Open a trace in $EDITOR."""
    edit_in_editor(cortex, id, allow_secret)


def edit_in_editor(cortex: Cortex, id: str, allow_secret: bool = False) -> None:
    trace, changed = edit_trace(cortex, id, allow_secret)
    done("Updated" if changed else "No change to", trace)


def _mover(method: Callable[[Cortex, str], FullTrace], verb: str, help: str) -> None:
    def move(cortex: Cortex, id: str) -> None:
        done(verb, method(cortex, id))

    move.__doc__ = help
    command(method.__name__)(id_argument(move))


_mover(Cortex.archive, "Archived", "Move a trace to the archive.")
_mover(Cortex.unarchive, "Unarchived", "Bring a trace back from the archive.")
_mover(Cortex.remove, "Trashed", "Move a trace to the trash.")


@command()
@click.option(
    "--days", type=click.IntRange(0, 10**6), default=0, help="Only what was trashed this long ago."
)
def purge(cortex: Cortex, days: int) -> None:
    """Empty the trash on every node, history included."""
    if open_ones := [trace.id for trace in cortex.list(area="trash") if trace.diverged]:
        named = ", ".join(open_ones)
        output.say(f"In the trash with a divergence that nobody resolved: {named}.", err=True)
    confirm("Erase what is in the trash, on every node?")
    purged = cortex.purge(days)
    output.show({"purged": purged}, f"Purged {output.plural(len(purged), 'trace')}.")
