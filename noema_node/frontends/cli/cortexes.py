"""Commands that make, choose and list cortexes."""

import re
import shlex
from pathlib import Path

import click

from noema_node.api import Cortex, cortexes
from noema_node.frontends.cli import output
from noema_node.frontends.cli.base import (
    chosen,
    command,
    cortex_names,
    group,
    opened,
)
from noema_node.frontends.cli.files import contents, mention_left_out
from noema_node.frontends.cli.output import line, plural, say, show, table

cortex_group = group("cortex", "List the cortexes on this machine.")


def describe(cortex: Cortex) -> dict[str, str]:
    return {
        "id": cortex.id,
        "name": cortex.name,
        "path": str(cortex.path),
        "folder": str(cortex.folder),
    }


def known_as(cortex: Cortex) -> Path:
    """The folder that its user thinks of: an adopted one, or else the cortex's own."""
    return cortex.path if cortex.folder.parent == cortex.path else cortex.folder


def mention_default(cortex: Cortex) -> None:
    """Or the next command, perhaps an `invite`, would act on a cortex that was not meant."""
    if (default := cortexes.default()) != str(cortex.path):
        place = shlex.quote(line(known_as(cortex)))
        say(
            f"The default cortex is still {line(default)}. For this one, work inside its folder, "
            f"give `--cortex {place}`, or run `noema use {place}`.",
            err=True,
            fg="yellow",
        )


def _mention_strays(root: Path) -> None:
    if {path.name for path in root.glob("*.md")} - {"cortex.md", "AGENTS.md"}:
        say(
            "Only notes under traces/ are taken in. Move yours there. To sync a folder as it is, "
            "use `noema adopt` instead.",
            err=True,
            fg="yellow",
        )


@command()
@click.argument("folder", metavar="DIR", type=click.Path())
@click.option("--name", help="How this cortex is known to its peers. The default is the folder's.")
def adopt(folder: str, name: str | None) -> None:
    """Sync a folder of notes, such as an Obsidian vault, where it is."""
    with output.progress() as progress:
        (made := Cortex.adopt(folder, name, progress=progress)).close()
    with opened(made.path) as cortex:
        cortexes.remember(cortex.name, cortex.path)
        found = cortex.status(scan=False)
        show(
            describe(cortex) | {"traces": found["traces"], "files": found["files"]},
            f"Adopted {line(cortex.folder)} as {line(cortex.name)}, with {contents(found)}.\n"
            f"Its keys and history are in {line(cortex.path)}.\n"
            "`noema up` keeps it in sync, and `noema invite` adds another machine.",
        )
        mention_left_out(cortex, found)
        mention_default(cortex)


@command()
@click.option("--name", required=True, help="How this cortex is known to its peers.")
@click.option(
    "--path", type=click.Path(file_okay=False), help="Its folder, which may hold traces/."
)
def init(name: str, path: str | None) -> None:
    """Create a cortex."""
    folder = path or cortexes.default_folder(name)
    (made := Cortex.init(folder, name)).close()
    with opened(made.path) as cortex:
        cortexes.remember(name, cortex.path)
        count = cortex.status()["traces"]
        found = f", with {plural(count, 'trace')}" * bool(count)
        show(describe(cortex), f"Created {name} in {line(cortex.path)}{found}.")
        _mention_strays(cortex.path)
        mention_default(cortex)


@command()
@click.argument("choice", metavar="NAME|PATH", shell_complete=cortex_names)
def use(choice: str) -> None:
    """Make a cortex the default."""
    with opened(choice) as cortex:
        cortexes.remember(cortex.name, cortex.path, default=True)
        show(
            describe(cortex),
            f"The default is now {line(cortex.name)}, in {line(known_as(cortex))}.",
        )


@command("list", under=cortex_group)
def list_cortexes() -> None:
    """List the cortexes on this machine."""
    found = cortexes.known()
    rows = [
        (c["name"], c["path"], "default" if c["default"] else "" if c["exists"] else "missing")
        for c in found
    ]
    show(found, lambda: table(("Name", "Path", ""), rows, "None yet. Run `noema up`."))


def ensure_cortex(folder: str | None, *, create: bool = True) -> Path:
    """The cortex in a folder or the chosen one. A missing one is made, named after its place."""
    root = Path(folder).expanduser().resolve() if folder else cortexes.locate(chosen())
    if folder and root and cortexes.is_vault(root):
        return cortexes.find(root)
    name = (
        re.sub(r"[^\w-]+", "-", root.name if root else "").strip("-")[:64]
        or cortexes.machine_name()
    )
    root = root or cortexes.default_folder(name)
    if create and not cortexes.is_cortex(root):
        Cortex.init(root, name).close()
        cortexes.remember(name, root.resolve())
        say(f"Created a cortex in {line(root)}.", err=True)
        _mention_strays(root)
    return root


@command(data=False)
def demo() -> None:
    """Watch two real nodes sync, merge and diverge."""
    from noema_node.frontends.cli.demo import run

    run()
