"""Commands for tiers, consolidation, embeddings and the TUI."""

import sys

import click

from noema_node.api import Cortex, NoemaError, missing_extra, results
from noema_node.api.vocabulary import TIERS
from noema_node.frontends.cli import output
from noema_node.frontends.cli.base import command, group, id_argument
from noema_node.frontends.cli.output import line, say, show, table
from noema_node.frontends.cli.read import LIMIT, print_hits

memory = group("memory", "Count the tiers, and move a trace between them.")
embeddings = group("embeddings", "See and fill the index for search by meaning.")
_to = click.option("--to", type=click.Choice(TIERS), help="The default is the next tier.")


@command(under=memory)
def stats(cortex: Cortex) -> None:
    """Count the active traces in each tier."""
    found = cortex.memory_stats()
    counts = ", ".join(f"{count:,} {tier}" for tier, count in found.items() if tier in TIERS)
    show(
        found,
        f"{counts}. Reads here: {found['reads']:,}. Recalls: {found['recalls']:,}.",
    )


@command(under=memory)
@id_argument
@_to
def promote(cortex: Cortex, id: str, to: str | None) -> None:
    """Move a trace up a tier. The body of a long trace cannot change."""
    trace = cortex.promote(id, to)
    show(trace, f"{trace.id} is now {trace.tier}.")


@command(under=memory)
@id_argument
@_to
def demote(cortex: Cortex, id: str, to: str | None) -> None:
    """Move a trace down a tier. It will not rise again by itself."""
    trace = cortex.demote(id, to)
    show(trace, f"{trace.id} is now {trace.tier}.")


@command()
@click.option("--dry-run", is_flag=True, help="Show each change and its reason, and make none.")
@click.option("--undo", metavar="RUN", help="Take back what a run did.")
@click.option("--allow-remote", is_flag=True, help="Let a model on another machine read traces.")
def consolidate(cortex: Cortex, dry_run: bool, undo: str | None, allow_remote: bool) -> None:
    """Promote the traces that are used, and distil related ones."""
    if undo and dry_run:
        raise click.UsageError("Give one of --undo and --dry-run.")
    result = (
        cortex.undo_consolidation(undo)
        if undo
        else cortex.consolidate(dry_run=dry_run, allow_remote=allow_remote)
    )

    def summary() -> None:
        rows = [
            (c["id"] or "(new)", c["action"], c["tier"], c["reason"]) for c in result["changes"]
        ]
        table(
            ("ID", "Would" if dry_run else "Action", "Tier", "Reason"), rows, "Nothing to change."
        )
        output.warn([*map(line, result["notes"])])
        if result["run"]:
            say(f"To take this back: noema consolidate --undo {result['run']}", err=True)

    show(result, summary)


def _show_coverage(found: results.EmbeddingStatus) -> None:
    said = (
        f"{found['embedded']:,} of {found['traces']:,} traces are embedded with {found['model']}."
    )
    if found["reranker"]:
        said += f" The reranker is {found['reranker']}."
    show(
        found,
        said
        if found["enabled"]
        else "Semantic search is off. `noema embeddings backfill --enable` turns it on.",
    )


@command("status", under=embeddings)
def coverage(cortex: Cortex) -> None:
    """Show the model, and how many traces it has embedded."""
    _show_coverage(cortex.embeddings_status())


@command(under=embeddings)
@click.option("--enable", is_flag=True, help="Turn semantic search on in cortex.md first.")
@click.option("--force", is_flag=True, help="Embed every trace again.")
@click.option("--model", metavar="NAME", help="Switch to english, multilingual or another model.")
@click.option(
    "--rerank/--no-rerank",
    default=None,
    help="Whether a second model reorders the best matches. It is slower, and reads English.",
)
def backfill(
    cortex: Cortex, enable: bool, force: bool, model: str | None, rerank: bool | None
) -> None:
    """Embed the traces that are new or changed. The first run downloads the model."""
    _show_coverage(
        cortex.backfill_embeddings(enable=enable, force=force, model=model, rerank=rerank)
    )


@command()
@id_argument
@click.option("--limit", type=LIMIT, default=10, show_default=True)
def similar(cortex: Cortex, id: str, limit: int) -> None:
    """Find the traces that are closest in meaning to one."""
    hits = cortex.similar(id, limit)
    show(hits, lambda: print_hits(hits, ""))


@command(data=False)
def tui(cortex: Cortex) -> None:
    """Browse, search, edit and review in the terminal."""
    try:
        from noema_node.frontends.tui.app import NoemaApp
    except ModuleNotFoundError as error:
        raise missing_extra("tui") from error
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise NoemaError(
            "The TUI needs a terminal. In a script, use `noema list` or `noema search`."
        )
    NoemaApp(cortex.path).run()
