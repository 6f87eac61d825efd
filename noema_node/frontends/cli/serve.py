"""Commands that run a node."""

import gc
import os
import shlex
import socket
import sys
from collections.abc import Callable
from typing import Any

import click

from noema_node.api.cortex import Cortex
from noema_node.frontends.cli.base import command, engine_of, reporting
from noema_node.frontends.cli.cortexes import ensure_cortex
from noema_node.frontends.cli.output import line, plural, say
from noema_node.frontends.cli.recall import also_option, ceiling_option
from noema_node.recall import project as projects
from noema_node.store.config import registry

PORT = 7340
_port = click.option(
    "--port", type=click.IntRange(0, 65535), help=f"The default is {PORT}; 0 picks a free one."
)


def _log_to_stderr(cortex: Cortex) -> None:
    import logging

    class Safe(logging.Formatter):
        def formatMessage(self, record: logging.LogRecord) -> str:
            return line(super().formatMessage(record))

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Safe("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("noema").setLevel(logging.INFO)
    for warning in engine_of(cortex).settings.warnings:
        say(f"cortex.md: {warning}", err=True, fg="yellow")


def _run_http(
    cortex: Cortex, host: str, port: int, ready: Callable[[str], None], **options: Any
) -> None:
    import asyncio

    from noema_node.node.http_server import serve
    from noema_node.sync.local_node import LocalNode

    _log_to_stderr(cortex)
    cortex.close()
    asyncio.run(serve(LocalNode(cortex.path), host, port, ready, **options))


def _run_stdio(cortex: Cortex, ceiling: str | None, also: tuple[str, ...], **options: bool) -> None:
    # The SDK builds hundreds of classes, and collecting among them only delays the agent's start.
    gc.disable()
    import asyncio

    from noema_node.frontends.mcp.agent import Agent
    from noema_node.frontends.mcp.stdio import serve_stdio
    from noema_node.sync.local_node import LocalNode

    gc.freeze()
    gc.enable()
    _log_to_stderr(cortex)
    cortex.close()
    project = projects.of(os.environ.get("CLAUDE_PROJECT_DIR") or ".", cortex.path)
    agent = Agent(cortex.path, ceiling, project, also)
    asyncio.run(serve_stdio(LocalNode(cortex.path), agent, **options))


def _free_port(host: str) -> int:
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
    with Cortex(ensure_cortex(folder)) as cortex:
        with reporting(engine_of(cortex)):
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
            say(f"  {noema} search kiln\n  {noema} connect claude-code\n  {noema} demo", fg="cyan")
            say("\nCtrl-C stops the node.")

        recorded = engine_of(cortex).settings.listen
        host = recorded[0] if recorded else "127.0.0.1"
        first = _free_port("127.0.0.1") if port is None else port
        _run_http(cortex, host, first, ready, follow=port is None or not recorded)


@command(data=False)
@click.option(
    "--transport", type=click.Choice(["stdio", "http"]), default="stdio", show_default=True
)
@click.option("--host", help="The address to listen on. HTTP needs it.")
@_port
@click.option("--tls-cert", metavar="FILE")
@click.option("--tls-key", metavar="FILE")
@click.option("--no-watch", is_flag=True, help="Do not watch for edits.")
@click.option("--read-only", is_flag=True, help="Give agents no tools that write.")
@ceiling_option
@also_option
def serve(
    cortex: Cortex,
    transport: str,
    host: str | None,
    port: int | None,
    tls_cert: str | None,
    tls_key: str | None,
    no_watch: bool,
    read_only: bool,
    max_sensitivity: str | None,
    also: tuple[str, ...],
) -> None:
    """Serve agents over MCP, and run the node."""
    if transport == "stdio":
        if host or port is not None or tls_cert or tls_key:
            raise click.UsageError("--host, --port and the TLS files need --transport http.")
        _run_stdio(cortex, max_sensitivity, also, watch=not no_watch, read_only=read_only)
        return
    if not host:
        raise click.UsageError("HTTP needs an explicit --host, such as --host 127.0.0.1.")
    _run_http(
        cortex,
        host,
        PORT if port is None else port,
        lambda address: say(f"{line(cortex.name)} is up at {address}", err=True),
        watch=not no_watch,
        read_only=read_only,
        tls=(tls_cert, tls_key),
        ceiling=max_sensitivity,
        also=[str(registry.find(other)) for other in also],
    )
