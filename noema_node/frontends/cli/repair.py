"""Commands that show what needs attention, and repair it."""

import shlex
from pathlib import Path

import click

from noema_node.api import Cortex, results
from noema_node.api.vocabulary import readable_size
from noema_node.frontends.cli.base import command, from_stdin, id_argument
from noema_node.frontends.cli.files import contents, print_findings
from noema_node.frontends.cli.output import line, place, plural, say, show
from noema_node.frontends.cli.peers import print_peers
from noema_node.frontends.cli.write import allow_secret_option
from noema_node.frontends.editor import edit_divergence


def _node_state(found: results.Status) -> str:
    if found["running"]:
        return "The node is running."
    if any(warning["path"] == "node" for warning in found["warnings"]):
        return "The node does not answer."
    return "No node is running; `noema up` starts one."


def _print_status(found: results.Status) -> None:
    is_adopted = click.get_current_context().meta.get("adopted")
    say(f"{line(found['name'])}  {line(found['folder' if is_adopted else 'path'])}", bold=True)
    say(
        f"{contents(found)}, {found['archived']:,} archived, "
        f"{found['trashed']:,} in the trash. " + _node_state(found)
    )
    if found["waiting"]:
        size = f", with {readable_size(found['waiting_bytes'])} to go" * bool(
            found["waiting_bytes"]
        )
        say(f"Waiting here: {plural(found['waiting'], 'file')}{size}.", fg="yellow")
    if found["pending"]:
        say(f"{found['pending']:,} to review: `noema review list`.")
    if count := found.get("private"):
        private = line(shlex.quote(str(Path(found["path"], "private"))))
        say(f"{plural(count, 'trace')} private to this machine: `noema list --cortex {private}`.")
    if found["diverged"]:
        say(f"\n{plural(found['divergences'], 'divergence')}", bold=True, fg="yellow")
    for trace_id in found["diverged"]:
        say(f"  noema get divergence--{trace_id}")
    if found["conflicts"]:
        say(
            "\nAttachments in two versions. Delete the one that you do not want",
            bold=True,
            fg="yellow",
        )
    for pair in found["conflicts"]:
        say(f"  {place(pair['path'])}  {place(pair['copy'])}", fg="cyan")
    print_findings("Held", found["held"])
    print_findings(f"Skipped: {len(found['skipped']):,}", found["skipped"])
    print_findings("Warnings", found["warnings"])
    if found["peers"]:
        say()
        print_peers(found["peers"])


@command()
def status(cortex: Cortex) -> None:
    """Show what is not synced, divergences, warnings and peers."""
    found = cortex.status()
    show(found, lambda: _print_status(found))


@command()
@click.option("--restore-deleted", is_flag=True, help="Write back the files of a held mass delete.")
@click.option("--confirm-deletes", is_flag=True, help="Move them to the trash instead.")
@click.option("--confirm-unignored", is_flag=True, help="Sync files that a peer stopped ignoring.")
@click.option("--allow-secret", metavar="PATH", help="Take in a file that is held as a secret.")
def sync(
    cortex: Cortex,
    restore_deleted: bool,
    confirm_deletes: bool,
    confirm_unignored: bool,
    allow_secret: str | None,
) -> None:
    """Take in the files on disk, once."""
    if restore_deleted and confirm_deletes:
        raise click.UsageError("Give one of --restore-deleted and --confirm-deletes.")
    cortex.sync(
        restore_deleted=restore_deleted,
        confirm_deletes=confirm_deletes,
        confirm_unignored=confirm_unignored,
        allow_secret=allow_secret,
    )
    found = cortex.status(scan=False)
    show(found, lambda: _print_status(found))


@command()
@id_argument
@click.option(
    "--accept", metavar="ORIGIN", help="Keep the version from this cortex, or with this hash."
)
@click.option(
    "--custom", metavar="BODY", callback=from_stdin, help="Use this body, or - for stdin."
)
@click.option("--union", is_flag=True, help="Keep both sides of each clash in the one trace.")
@click.option("--keep-both", is_flag=True, help="Make each version a trace of its own.")
@click.option("--edit", is_flag=True, help="Combine the versions in $EDITOR.")
@click.option("--base", metavar="VERSION", help="Refuse if the divergence has changed since.")
@allow_secret_option
def resolve(
    cortex: Cortex,
    id: str,
    accept: str | None,
    custom: str | None,
    union: bool,
    keep_both: bool,
    edit: bool,
    base: str | None,
    allow_secret: bool,
) -> None:
    """Resolve a divergence."""
    if sum((accept is not None, custom is not None, union, keep_both, edit)) != 1:
        raise click.UsageError("Give one of --accept, --custom, --union, --keep-both and --edit.")
    if edit:
        trace, *made = edit_divergence(cortex, id, base, allow_secret)
    else:
        trace, *made = cortex.resolve(
            id,
            accept=accept,
            body=custom,
            keep_both=keep_both,
            union=union,
            base=base,
            allow_secret=allow_secret,
        )
    others = "".join(f" Another version is now {other.id}." for other in made)
    show(
        vars(trace) | {"created_traces": [other.id for other in made]},
        f"Resolved {trace.id}.{others}",
    )
