"""Commands that run a node."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from noema_node.api import Cortex, Principal, cortexes
from noema_node.api.vocabulary import DEFAULT_PORT
from noema_node.frontends.cli.base import command, opened
from noema_node.frontends.cli.cortexes import ensure_cortex, known_as
from noema_node.frontends.cli.files import contents
from noema_node.frontends.cli.options import (
    agent_option,
    also_option,
    ceiling_option,
    folder_option,
)
from noema_node.frontends.cli.output import line, say

_port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help=f"The default is {DEFAULT_PORT}; 0 picks a free one.",
)


def _log_to_stderr() -> None:
    import logging

    class Safe(logging.Formatter):
        def formatMessage(self, record: logging.LogRecord) -> str:
            return line(super().formatMessage(record))

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Safe("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("noema").setLevel(logging.INFO)


def _run_http(path: Path, principal: Principal, also: Sequence[Path], **options: Any) -> None:
    from noema_node.api.serving import serve_http
    from noema_node.frontends.mcp.agent import Agent
    from noema_node.frontends.mcp.http import McpRoute

    _log_to_stderr()
    serve_http(
        path, mcp=McpRoute(principal, lambda caller: Agent(path, caller, None, also)), **options
    )


def _run_stdio(
    path: Path, principal: Principal, also: Sequence[Path], watch: bool, workspace: str
) -> None:
    from noema_node.frontends.mcp.agent import Agent
    from noema_node.frontends.mcp.stdio import serve_stdio

    _log_to_stderr()
    # A host that has no folder open passes its placeholder on as it is.
    folders = (workspace, os.environ.get("CLAUDE_PROJECT_DIR", ""), ".")
    folder = next(filter(os.path.isdir, folders))
    serve_stdio(Agent(path, principal, folder, also), watch=watch)


@command(data=False)
@click.argument("folder", required=False, metavar="[DIR]", type=click.Path(file_okay=False))
@_port
@click.option(
    "--mesh/--no-mesh",
    default=None,
    help="From now on, listen for members and find them on the network.",
)
def up(folder: str | None, port: int | None, mesh: bool | None) -> None:
    """Watch, sync and serve a cortex, creating it if need be."""
    with opened(ensure_cortex(folder)) as cortex:
        cortexes.remember(cortex.name, cortex.path)
        if mesh is not None:
            cortex.set_mesh(mesh)
        found = cortex.status()
    noema = os.environ.get("NOEMA_COMMAND", "noema")
    if cortexes.default() != str(cortex.path):
        noema += f" --cortex {shlex.quote(str(known_as(cortex)))}"

    def ready(address: str) -> None:
        say(f"{line(cortex.name)} is up at {address}, with {contents(found)}.", bold=True)
        if "//0.0.0.0:" in address:
            say("It listens on every address of this machine, and lets only members in.")
        say(f"Put markdown in {line(cortex.folder)}, or in another terminal try:\n")
        say(f'  {noema} add --title "Kiln" --body "The kiln fires at dawn."', fg="cyan")
        say(f"  {noema} search kiln\n  {noema} connect claude-code\n  {noema} demo", fg="cyan")
        say(f"\n`{noema} ui` shows it all in your browser. Ctrl-C stops the node.")

    _run_http(cortex.path, Principal.agent(over_http=True), (), host=None, port=port, ready=ready)


@command(data=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The default is the first free one from 7380."
)
@click.option("--no-open", is_flag=True, help="Only print the address.")
def ui(cortex: Cortex, port: int | None, no_open: bool) -> None:
    """See sync, notes, history and what needs you, in a browser."""
    from noema_node.frontends.web import server

    def ready(address: str) -> None:
        click.echo(address)
        say(f"That address opens {line(cortex.name)}. Keep it private. Ctrl-C stops.", err=True)

    cortex.close()
    _log_to_stderr()
    server.serve(cortex.path, port, not no_open, ready)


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
@folder_option
@agent_option
@click.option(
    "--workspace", default="", metavar="DIR", help="Where the agent works. The default is here."
)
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
    folders: tuple[str, ...],
    agent: str,
    workspace: str,
) -> None:
    """Serve agents over MCP, and run the node."""
    over_http = transport == "http"
    if not over_http and (host or port is not None or tls_cert or tls_key):
        raise click.UsageError("--host, --port and the TLS files need --transport http.")
    if over_http and not host:
        raise click.UsageError("HTTP needs an explicit --host, such as --host 127.0.0.1.")
    principal = Principal.agent(
        agent,
        max_sensitivity=max_sensitivity,
        read_only=read_only,
        over_http=over_http,
        folders=cortex.check_folders(folders),
    )
    others = [*map(cortexes.find, also)]
    cortex.close()
    if not over_http:
        _run_stdio(cortex.path, principal, others, not no_watch, workspace)
        return
    _run_http(
        cortex.path,
        principal,
        others,
        host=host,
        port=port,
        ready=lambda address: say(f"{line(cortex.name)} is up at {address}", err=True),
        watch=not no_watch,
        tls=(tls_cert, tls_key),
    )
