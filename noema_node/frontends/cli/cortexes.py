"""Commands that make a cortex, choose one, and run its node."""

import re
import shlex
import socket
from pathlib import Path

import click

from noema_node.api.cortex import Cortex
from noema_node.frontends.cli.base import chosen, command, cortex_names, engine_of, group, reporting
from noema_node.frontends.cli.output import line, plural, say, show, table
from noema_node.store import create
from noema_node.store.config import registry

cortexes = group("cortex", "List the cortexes on this machine.")


def describe(cortex: Cortex) -> dict[str, str]:
    return {"id": cortex.id, "name": cortex.name, "path": str(cortex.path)}


def mention_default(root: Path) -> None:
    """Or the next command, perhaps an `invite`, would act on a cortex that was not meant."""
    if (default := registry.load().default) != str(root):
        place = shlex.quote(line(root))
        say(
            f"The default cortex is still {line(default)}. For this one, work inside its folder, "
            f"give `--cortex {place}`, or run `noema use {place}`.",
            err=True,
            fg="yellow",
        )


def _mention_strays(root: Path) -> None:
    if {path.name for path in root.glob("*.md")} - {"cortex.md", "AGENTS.md"}:
        say("Only notes under traces/ are taken in. Move yours there.", err=True, fg="yellow")


@command()
@click.option("--name", required=True, help="How this cortex is known to its peers.")
@click.option(
    "--path", type=click.Path(file_okay=False), help="Its folder, which may hold traces/."
)
def init(name: str, path: str | None) -> None:
    """Create a cortex."""
    folder = path or registry.default_folder(create.check_name(name))
    with Cortex.init(folder, name) as cortex, reporting(engine_of(cortex)):
        registry.remember(name, cortex.path)
        count = cortex.status()["traces"]
        found = f", with {plural(count, 'trace')}" * bool(count)
        show(describe(cortex), f"Created {name} in {line(cortex.path)}{found}.")
        _mention_strays(cortex.path)
        mention_default(cortex.path)


@command()
@click.argument("choice", metavar="NAME|PATH", shell_complete=cortex_names)
def use(choice: str) -> None:
    """Make a cortex the default."""
    with Cortex(choice) as cortex, reporting(engine_of(cortex)):
        registry.remember(cortex.name, cortex.path, default=True)
        show(describe(cortex), f"The default is now {line(cortex.name)}, in {line(cortex.path)}.")


@command("list", under=cortexes)
def list_cortexes() -> None:
    """List the cortexes on this machine."""
    known = registry.load()
    found = [
        {
            "name": name,
            "path": path,
            "default": path == known.default,
            "exists": registry.is_cortex(Path(path)),
        }
        for name, path in known.cortexes.items()
    ]
    rows = [
        (c["name"], c["path"], "default" if c["default"] else "" if c["exists"] else "missing")
        for c in found
    ]
    show(found, lambda: table(("Name", "Path", ""), rows, "None yet. Run `noema up`."))


def machine_name() -> str:
    return (
        re.sub(r"[^A-Za-z0-9-]+", "-", socket.gethostname().split(".")[0])[:40].strip("-") or "home"
    )


def ensure_cortex(folder: str | None, *, create: bool = True) -> Path:
    """The cortex in a folder or the chosen one. A missing one is made, named after its place."""
    root = Path(folder).expanduser().resolve() if folder else registry.locate(chosen())
    name = re.sub(r"[^\w-]+", "-", root.name if root else "").strip("-")[:64] or machine_name()
    root = root or registry.default_folder(name)
    if create and not registry.is_cortex(root):
        Cortex.init(root, name).close()
        registry.remember(name, root.resolve())
        say(f"Created a cortex in {line(root)}.", err=True)
        _mention_strays(root)
    return root


@command(data=False)
def demo() -> None:
    """Watch two real nodes sync, merge and diverge."""
    from noema_node.frontends.cli.demo import run

    run()
