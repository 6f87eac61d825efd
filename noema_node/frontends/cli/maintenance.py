"""Commands that check a cortex, back it up, and keep its node running."""

from pathlib import Path

import click

from noema_node.api import Cortex, NoemaError, cortexes
from noema_node.api.vocabulary import readable_size
from noema_node.frontends.cli import output
from noema_node.frontends.cli.base import chosen, command, group, opened
from noema_node.frontends.cli.cortexes import describe, known_as, mention_default
from noema_node.frontends.cli.files import contents
from noema_node.frontends.cli.output import line, plural, say, show


@command()
@click.option("--repair", is_flag=True, help="Repair what is found. No trace's text is lost.")
def verify(repair: bool) -> None:
    """Check signatures, chains, the index and the files."""
    with output.progress() as progress:
        report = cortexes.verify(chosen(), repair, progress)

    def summary() -> None:
        for step in report["repaired"]:
            say(step)
        for finding in report["findings"]:
            say(line(f"{finding['subject']}: {finding['problem']}"), fg="yellow")
        if report["ok"]:
            checked = f"{plural(report['events'], 'event')} and {plural(report['traces'], 'trace')}"
            say(f"All is well: {checked} were checked.", fg="green")

    show(report, summary)
    if not report["ok"]:
        raise NoemaError(" ".join(dict.fromkeys(found["fix"] for found in report["findings"])))


@command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(cortex: Cortex, file: Path) -> None:
    """Write the cortex and its history to one archive."""
    cortex.backup(file)
    size = file.expanduser().stat().st_size
    show(
        {"path": str(file.expanduser().resolve()), "bytes": size},
        f"Wrote {line(file)} ({readable_size(size)}). "
        "It holds the signing key, so keep it private.",
    )


@command()
@click.argument("file", type=click.Path(dir_okay=False))
@click.option("--path", required=True, type=click.Path(file_okay=False), help="A new folder.")
@click.option(
    "--adopt",
    metavar="DIR",
    type=click.Path(),
    help="Put the notes here: a new folder, or their vault.",
)
def restore_backup(file: str, path: str, adopt: str | None) -> None:
    """Check a backup and unpack it."""
    (restored := Cortex.restore_backup(file, path, adopt=adopt)).close()
    with opened(restored.path) as cortex:
        cortexes.remember(cortex.name, cortex.path)
        count = contents(cortex.status())
        show(
            describe(cortex),
            f"Restored {line(cortex.name)} to {line(known_as(cortex))}, with {count}. "
            "Its peers bring the rest when it next syncs.",
        )
        mention_default(cortex)


@command()
@click.option("--days", type=click.IntRange(0, 10**6), default=0, help="Only versions this old.")
@click.option("--undo", is_flag=True, help="Fetch every offloaded version back.")
@click.option("--shrink", is_flag=True, help="Rewrite a large database, while writes wait.")
def offload(cortex: Cortex, days: int, undo: bool, shrink: bool) -> None:
    """Leave the text of old versions to the bucket."""
    result = cortex.offload(days, undo=undo, shrink=shrink)
    versions = plural(result["versions"], "version")
    show(
        result,
        f"Fetched {versions}."
        if undo
        else f"Offloaded {versions}, which freed {readable_size(result['freed_bytes'])}.",
    )


service = group("service", "Keep the node running from login on.")
_manager = click.option(
    "--manager", type=click.Choice(["systemd", "launchd"]), help="The default is this system's."
)


@command("print", under=service)
@_manager
def print_service(cortex: Cortex, manager: str | None) -> None:
    """Print the systemd unit or launchd job."""
    from noema_node.frontends.hosts import service

    found = service.describe(cortex.path, manager)
    show({"path": str(found.file), "text": found.text}, lambda: output.document(found.text))


@command(under=service)
@_manager
def install(cortex: Cortex, manager: str | None) -> None:
    """Write the service and start it."""
    from noema_node.frontends.hosts import service

    service.install(found := service.describe(cortex.path, manager))
    show({"path": str(found.file)}, f"Started {line(found.file)}. Its log: {line(found.logs)}")


@command(under=service)
@_manager
def remove(cortex: Cortex, manager: str | None) -> None:
    """Stop the service and delete it."""
    from noema_node.frontends.hosts import service

    removed = service.remove(found := service.describe(cortex.path, manager))
    said = f"Removed {line(found.file)}." if removed else "This cortex has no service."
    show({"path": str(found.file), "removed": removed}, said)
