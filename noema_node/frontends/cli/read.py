"""Commands that read traces and their history."""

from typing import Any

import click

from noema_node.api import Cortex, Hit, Trace
from noema_node.api.vocabulary import day_of, finder
from noema_node.frontends.cli import output
from noema_node.frontends.cli.base import Function, command, id_argument
from noema_node.frontends.cli.options import TYPE
from noema_node.frontends.cli.output import line, show, table

LIMIT = click.IntRange(1, 10**9)


def folder_and_dates(function: Function) -> Function:
    for option in (
        click.option("--until", metavar="TIME", help="Last changed then or before."),
        click.option("--since", metavar="TIME", help="Such as 2026-03-29, 7d or yesterday."),
        click.option("--folder", help="Only the notes in this folder."),
    ):
        function = option(function)
    return function


def _filters(function: Function) -> Function:
    for option in (
        folder_and_dates,
        click.option("--all", "everywhere", is_flag=True, help="Archive and trash as well."),
        click.option("--trashed", is_flag=True, help="The trash instead."),
        click.option("--archived", is_flag=True, help="The archive instead."),
        click.option("--origin", help="The cortex that created it."),
        click.option("--author"),
        click.option("--tag", "tags", multiple=True, help="Repeat to need several."),
        click.option("--type", type=TYPE),
    ):
        function = option(function)
    return function


def _only(everywhere: bool, trashed: bool, archived: bool, **rest: Any) -> dict[str, Any]:
    if trashed and archived:
        raise click.UsageError("Give one of --archived and --trashed, or --all.")
    area = "all" if everywhere else "trash" if trashed else "archive" if archived else "active"
    return rest | {"area": area}


@command()
@id_argument
@click.option("--version", help="An earlier version, from `noema log ID`.")
@click.option("--as-of", metavar="TIME", help="As it was then.")
def get(cortex: Cortex, id: str, version: str | None, as_of: str | None) -> None:
    """Print a trace, by its name, path or id."""
    trace = cortex.get(id, version, as_of=as_of)
    show(trace, lambda: output.document(trace.text))


@command("list")
@_filters
@click.option("--limit", type=LIMIT)
def list_traces(cortex: Cortex, **options: Any) -> None:
    """List traces, newest first."""
    print_traces(cortex.list(**_only(**options)), "No traces.")


def _marks(trace: Trace) -> str:
    return "".join(
        f" [{mark}]" for mark in (trace.area, trace.status) if mark not in ("", "active")
    )


def _folder(trace: Trace) -> str:
    """Within its area. Many notes of a vault differ by nothing else."""
    return trace.path.partition("traces/")[2].rpartition("/")[0]


def print_traces(traces: list[Trace], empty: str) -> None:
    has_folders = any(map(_folder, traces))
    rows = [
        (
            t.id,
            t.type,
            day_of(t.updated),
            t.title + "".join(f" #{tag}" for tag in t.tags) + _marks(t),
            *[_folder(t)] * has_folders,
        )
        for t in traces
    ]
    headings = "ID", "Type", "Updated", "Title", *["Folder"] * has_folders
    show(traces, lambda: table(headings, rows, empty))


@command()
@click.argument("query", nargs=-1, required=True)
@_filters
@click.option("--limit", type=LIMIT, default=20, show_default=True)
@click.option("--semantic", "mode", flag_value="semantic", help="By meaning.")
@click.option("--hybrid", "mode", flag_value="hybrid", help="By words and meaning.")
@click.option("--lexical", "mode", flag_value="lexical", help="By words alone.")
def search(cortex: Cortex, query: tuple[str, ...], **options: Any) -> None:
    """Find traces by their words."""
    words = " ".join(query)
    hits = cortex.search(words, **_only(**options))
    show(hits, lambda: print_hits(hits, words))


def print_hits(hits: list[Hit], query: str) -> None:
    if not hits or not output.is_terminal():
        table((), [(hit.id, hit.title + _marks(hit), hit.snippet) for hit in hits], "No matches.")
        return
    from rich.console import Console
    from rich.padding import Padding
    from rich.text import Text

    console, pattern = Console(), finder(query)
    for hit in hits:
        folder = f"  {line(_folder(hit))}/" * bool(_folder(hit))
        console.print(
            Text.assemble(
                (line(hit.title), "bold"), _marks(hit), (folder, "dim"), "  ", (hit.id, "cyan")
            )
        )
        snippet = Text(line(hit.snippet))
        snippet.highlight_regex(pattern, "bold yellow")
        console.print(Padding(snippet, (0, 0, 1, 2), expand=False))


@command()
@id_argument
def lineage(cortex: Cortex, id: str) -> None:
    """Show what a trace builds on and links to, and the reverse."""
    found = cortex.lineage(id)
    related = {
        "derived from": found["derived_from"],
        "source of": found["derived_by"],
        "supersedes": found["supersedes"],
        "superseded by": found["superseded_by"],
        "links to": found["links"],
        "linked from": found["backlinks"],
    }
    rows = [
        (other["id"], relation, other["title"] or "(missing)")
        for relation, others in related.items()
        for other in others
    ]
    show(found, lambda: table(("ID", "Relation", "Title"), rows, "It has no lineage or links."))
