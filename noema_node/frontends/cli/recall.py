"""Commands that draw context from memory."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from noema_node.api import Cortex, Pack
from noema_node.api.vocabulary import (
    CARDS,
    EXPORT_TARGETS,
    RECALL_MODES,
    project_given,
    project_of,
    write_export,
)
from noema_node.frontends.cli import output
from noema_node.frontends.cli.base import command, id_argument, opened
from noema_node.frontends.cli.options import (
    also_option,
    ceiling_option,
)
from noema_node.frontends.cli.output import line, say, show, table
from noema_node.frontends.cli.read import LIMIT, folder_and_dates

project_option = click.option("--project", help="The default is this repository's. * means all.")


def here(cortex: Cortex, project: str | None) -> str:
    return project_of(".", cortex.path) if project is None else project_given(project, cortex.path)


def print_pack(pack: Pack) -> None:
    """Only the pack goes to stdout, so that it can be piped into a prompt."""
    if pack.text:
        output.document(pack.text)
    else:
        say("Nothing to recall.", err=True)
    for item in pack.items:
        if "explain" in item:
            shares = " + ".join(f"{name} {share:.2f}" for name, share in item["explain"].items())
            say(f"{item['id']}: {item['score']:.2f} = {shares}", err=True, fg="cyan")
    if pack.withheld:
        counts = ", ".join(f"{n} {why.replace('_', ' ')}" for why, n in pack.withheld.items())
        say(f"Withheld: {counts}.", err=True, fg="yellow")
    output.warn([*map(line, pack.notes)])


@command()
@click.argument("query", nargs=-1, required=True)
@click.option("--budget", type=LIMIT, metavar="TOKENS", help="The default is the mode's: 1200.")
@click.option("--mode", type=click.Choice([*RECALL_MODES]), default="default")
@project_option
@click.option("--file", "files", multiple=True, help="A file in hand. Repeat for more.")
@folder_and_dates
@click.option("--as-of", metavar="TIME", help="Recall what was valid then.")
@click.option("--history", is_flag=True, help="Include superseded and expired traces.")
@also_option
@ceiling_option
@click.option("--lexical", is_flag=True, help="Leave out the embeddings.")
@click.option("--explain", is_flag=True, help="Show what each score is made of.")
def recall(
    cortex: Cortex,
    query: tuple[str, ...],
    project: str | None,
    also: tuple[str, ...],
    **options: Any,
) -> None:
    """Print the best passages for a task, within a budget."""
    with ExitStack() as stack:
        others = [stack.enter_context(opened(choice)) for choice in also]
        pack = cortex.recall(" ".join(query), project=here(cortex, project), also=others, **options)
    show(pack, lambda: print_pack(pack))


@command()
@click.argument("entity", required=False)
@click.option("--limit", type=LIMIT, default=50, show_default=True)
def browse(cortex: Cortex, entity: str | None, limit: int) -> None:
    """List entities, or the traces that name one."""
    found = cortex.browse(None, limit) if entity is None else cortex.browse(entity, limit)
    keys = ("entity", "traces") if entity is None else ("id", "type", "title")
    rows = [[item.get(key) for key in keys] for item in found]
    show(found, lambda: table([key.title() for key in keys], rows, "Nothing was found."))


@command()
@id_argument
@click.option("--hops", type=click.IntRange(1, 10), default=1, show_default=True)
@click.option("--limit", type=LIMIT, default=100, show_default=True)
def neighbors(cortex: Cortex, id: str, hops: int, limit: int) -> None:
    """Follow a trace's links and lineage, in both directions."""
    found = cortex.neighbors(id, hops, limit)
    rows = [(n["id"], n["hops"], n["relation"].replace("_", " "), n["title"]) for n in found]
    show(found, lambda: table(("ID", "Hops", "Relation", "Title"), rows, "It has no links."))


@command()
@click.argument("type", type=click.Choice([*CARDS]))
@click.argument("subject", nargs=-1)
@click.option("--budget", type=LIMIT, default=1200, show_default=True, metavar="TOKENS")
@project_option
@ceiling_option
def card(
    cortex: Cortex, type: str, subject: tuple[str, ...], project: str | None, **options: Any
) -> None:
    """Print a fixed view, such as the last handoff."""
    pack = cortex.card(type, " ".join(subject), project=here(cortex, project), **options)
    show(pack, lambda: print_pack(pack))


@command()
@click.argument("target", type=click.Choice([*EXPORT_TARGETS]))
@click.option(
    "--into",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep a marked block in this file.",
)
@click.option("--budget", type=LIMIT, default=2000, show_default=True, metavar="TOKENS")
@project_option
@ceiling_option
def export(
    cortex: Cortex, target: str, into: Path | None, project: str | None, **options: Any
) -> None:
    """Print current memory for an agent's instruction file."""
    if into and target == "json":
        raise click.UsageError("JSON has no place for a marked block. Redirect the output instead.")
    text = cortex.export(target, project=here(cortex, project), **options)
    if not text:
        say(
            "There is nothing to export. An export takes the preferences, context, decisions, "
            "facts, skills and gotchas that are in scope and fit its budget.",
            err=True,
        )
    if into:
        changed = write_export(into, text)
        state = "is updated" if changed else "is up to date" if text else "was not written"
        show({"path": str(into), "changed": changed}, f"{line(into)} {state}.")
    else:
        show(
            json.loads(text) if target == "json" else {"text": text}, lambda: output.document(text)
        )
