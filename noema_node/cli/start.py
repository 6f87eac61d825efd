"""Commands that make a cortex, choose one, and run its node."""

import os
import re
import shlex
import socket
import sys
from collections.abc import Callable
from pathlib import Path

import click

from ..cortex import setup
from ..cortex.api import Cortex
from ..store import registry
from .base import attended, chosen, command, core_of, group
from .output import line, plural, say, show, table

PORT = 7340
_port = click.option(
    "--port", type=click.IntRange(0, 65535), help=f"The default is {PORT}; 0 picks a free one."
)
cortexes = group("cortex", "List the cortexes on this machine.")


def describe(cortex: Cortex) -> dict[str, str]:
    return {"id": cortex.id, "name": cortex.name, "path": str(cortex.path)}


@command()
@click.option("--name", required=True, help="How this cortex is known to its peers.")
@click.option(
    "--path", type=click.Path(file_okay=False), help="Its folder, which may hold traces/."
)
def init(name: str, path: str | None) -> None:
    """Create a cortex."""
    folder = path or registry.default_folder(setup.check_name(name))
    with Cortex.init(folder, name) as cortex, attended(core_of(cortex)):
        registry.remember(name, cortex.path)
        count = cortex.status()["traces"]
        found = f", with {plural(count, 'trace')}" * bool(count)
        show(describe(cortex), f"Created {name} in {line(cortex.path)}{found}.")
        stray = {path.name for path in cortex.path.glob("*.md")} - {"cortex.md", "AGENTS.md"}
        if stray:
            say("Only notes under traces/ are taken in. Move yours there.", err=True, fg="yellow")


@command()
@click.argument("choice", metavar="NAME|PATH")
def use(choice: str) -> None:
    """Make a cortex the default."""
    with Cortex(choice) as cortex, attended(core_of(cortex)):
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


def run_node(
    cortex: Cortex, host: str, port: int, watch: bool, ready: Callable[[str], None]
) -> None:
    import asyncio
    import logging

    from ..federation.endpoint import Endpoint
    from ..server.serve import serve

    class Safe(logging.Formatter):
        def formatMessage(self, record: logging.LogRecord) -> str:
            return line(super().formatMessage(record))

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Safe("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("noema").setLevel(logging.INFO)
    for warning in core_of(cortex).manifest.warnings:
        say(f"cortex.md: {warning}", err=True, fg="yellow")
    cortex.close()
    asyncio.run(serve(Endpoint(cortex.path), host, port, watch, ready))


def free_port(host: str) -> int:
    """The usual port, or the next that is free, so that a second cortex starts as easily."""
    for port in range(PORT, PORT + 20):
        try:
            socket.create_server((host, port)).close()
        except OSError:
            continue
        return port
    return 0


@command(data=False)
@click.argument("folder", required=False, metavar="[DIR]", type=click.Path(file_okay=False))
@_port
def up(folder: str | None, port: int | None) -> None:
    """Watch, sync and serve a cortex, creating it if need be."""
    root = Path(folder).expanduser() if folder else registry.locate(chosen())
    name = (
        machine_name() if root is None else re.sub(r"[^\w-]+", "-", root.resolve().name).strip("-")
    )
    root = root or registry.default_folder(name)
    if not registry.is_cortex(root):
        Cortex.init(root, name[:64] or machine_name()).close()
        say(f"Created a cortex in {line(root)}.")
    with Cortex(root) as cortex:
        with attended(core_of(cortex)):
            registry.remember(cortex.name, cortex.path)
            count = cortex.status()["traces"]
        noema = os.environ.get("NOEMA_COMMAND", "noema")
        if registry.load().default != str(cortex.path):
            noema += f" --cortex {shlex.quote(str(cortex.path))}"

        def ready(address: str) -> None:
            say(
                f"{line(cortex.name)} is up at {address}, with {plural(count, 'trace')}.", bold=True
            )
            say(f"Put markdown in {line(cortex.path / 'traces')}, or in another terminal try:\n")
            say(f'  {noema} add --title "Kiln" --body "The kiln fires at dawn."', fg="cyan")
            say(f"  {noema} search kiln\n  {noema} demo", fg="cyan")
            say("\nCtrl-C stops the node.")

        run_node(cortex, "127.0.0.1", free_port("127.0.0.1") if port is None else port, True, ready)


@command(data=False)
@click.option("--transport", type=click.Choice(["http"]), default="http")
@click.option("--host", help="The address to listen on. HTTP needs it.")
@_port
@click.option("--no-watch", is_flag=True, help="Do not watch for edits.")
def serve(
    cortex: Cortex, transport: str, host: str | None, port: int | None, no_watch: bool
) -> None:
    """Run the node."""
    if host is None:
        raise click.UsageError("HTTP needs an explicit --host, such as --host 127.0.0.1.")

    def ready(address: str) -> None:
        say(f"{line(cortex.name)} is up at {address}", err=True)

    run_node(cortex, host, PORT if port is None else port, not no_watch, ready)


@command(data=False)
def demo() -> None:
    """Watch two real nodes sync, merge and diverge."""
    from .demo import run

    run()
