"""What all commands share: the group, `--cortex`, `--json`, and how errors end."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from noema_node import __version__
from noema_node.api import Cortex, NoemaError, Principal, cortexes, translating_errors
from noema_node.api.vocabulary import TRACE_BYTES
from noema_node.frontends.cli import output

# `noema --help` shows these, and `noema help` all of `TOPICS`.
EVERYDAY = {
    "Start": "adopt up connect invite join status",
    "Notes": "add search recall get list edit remove ui",
    "History": "log undo restore resolve",
    "More": "help",
}
TOPICS = {
    "Start": "adopt up ui connect invite join demo init use cortex help",
    "Write": "add update append edit archive unarchive remove recover purge",
    "Read": "search get list files lineage",
    "History": "log diff undo restore events",
    "Recall": "recall card export browse neighbors similar",
    "Import": "import evidence claims worker",
    "Curate": "tui review memory consolidate embeddings",
    "Repair": "status sync resolve verify",
    "Maintenance": "backup restore-backup service offload",
    "Serve and sync": "serve hook federation",
    "Team and keys": "members revoke team share keygen lock unlock forget",
}
# Importing a module registers its commands. One that is not named here is found by importing all.
_MODULES = {
    "agents": "connect",
    "cortexes": "cortex adopt init use demo",
    "curate": "memory embeddings consolidate similar tui",
    "files": "files",
    "history": "log events diff undo restore recover",
    "hook": "hook",
    "imports": "import evidence claims worker",
    "maintenance": "verify backup restore-backup offload service",
    "peers": "federation",
    "read": "get list search lineage",
    "recall": "recall browse neighbors card export",
    "repair": "status sync resolve",
    "review": "review",
    "serve": "up ui serve",
    "share": "share",
    "team": "team invite join members revoke keygen lock unlock forget",
    "write": "add update append edit archive unarchive remove purge",
}

Function = Callable[..., Any]


def _write_commands(
    formatter: click.HelpFormatter,
    heading: str,
    commands: list[tuple[str, click.Command]],
    column: int = 8,
) -> None:
    with formatter.section(heading):
        formatter.write_dl(
            [(f"{name:{column}}", made.get_short_help_str(200)) for name, made in commands]
        )


class _Root(click.Group):
    """It imports only the module of the command that is run."""

    @property
    def commands(self) -> MutableMapping[str, click.Command]:
        for module in _MODULES:
            import_module(f"{__package__}.{module}")
        return self._loaded

    @commands.setter
    def commands(self, commands: MutableMapping[str, click.Command]) -> None:
        self._loaded = commands

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        self._loaded[name or str(cmd.name)] = cmd

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in _MODULES.items():
            if cmd_name in names.split():
                import_module(f"{__package__}.{module}")
        return self._loaded.get(cmd_name) or self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in EVERYDAY.items():
            _write_commands(formatter, heading, [(n, self.commands[n]) for n in names.split()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with translating_errors():
                try:
                    return super().invoke(ctx)
                except BrokenPipeError:
                    output.abandon()
        except NoemaError as error:
            # A message that ends in a path or an id gets no stop, which would be copied with it.
            stop = "." * str(error).rpartition(" ")[2].lstrip("-").isalpha()
            raise click.ClickException(output.safe(str(error)) + stop) from error


def _remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        ctx.meta[str(option.name)] = value


def cortex_names(ctx: click.Context, option: click.Parameter, begun: str) -> list[CompletionItem]:
    with suppress(NoemaError):
        if known := [c["name"] for c in cortexes.known() if c["name"].startswith(begun)]:
            return [*map(CompletionItem, known)]
    return [CompletionItem(begun, "dir")]


def trace_ids(ctx: click.Context, argument: click.Parameter, begun: str) -> list[str]:
    return cortexes.ids_starting_with(ctx.meta.get("cortex"), begun)


id_argument = click.argument("id", shell_complete=trace_ids)
_cortex_option = click.option(
    "--cortex",
    shell_complete=cortex_names,
    metavar="NAME|PATH",
    help="The cortex to use.",
    expose_value=False,
    callback=_remember,
)
_json_option = click.option(
    "--json", is_flag=True, help="Print one JSON value.", expose_value=False, callback=_remember
)


@click.group(
    cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="noema")
@_cortex_option
def noema() -> None:
    """Memory for you and your coding agents, in markdown files that follow you everywhere.

    A cortex is a folder of notes, and a trace is one note in it. Edit the files with anything: a
    running node logs each change and syncs it with your other machines.
    """


@noema.command("help")
@click.argument("words", nargs=-1, metavar="[COMMAND]")
@click.pass_context
def show_help(ctx: click.Context, words: tuple[str, ...]) -> None:
    """List every command by topic, or explain one."""
    place = ctx.find_root()
    for word in words:
        if not (found := _below(place.command).get(word)):
            raise click.UsageError(f"There is no command {' '.join(words)!r}. Run `noema help`.")
        place = click.Context(found, place, word)
    if words:
        click.echo(place.get_help())
        return
    formatter = ctx.make_formatter()
    formatter.write_text("Every command. `noema help COMMAND` lists the options of one.")
    for heading, names in TOPICS.items():
        listed = []
        for name in names.split():
            made = noema.commands[name]
            listed += [(f"{name} {n}", c) for n, c in _below(made).items()] or [(name, made)]
        _write_commands(formatter, heading, listed, 22)
    click.echo(formatter.getvalue(), nl=False)


def _below(made: click.Command) -> Mapping[str, click.Command]:
    return made.commands if isinstance(made, click.Group) else {}


def chosen() -> str | None:
    return click.get_current_context().meta.get("cortex")


@contextmanager
def opened(choice: str | Path | None) -> Iterator[Cortex]:
    """Open a cortex for the user, and show its progress and warnings."""
    user = Principal.user("cli")
    with output.progress() as progress, Cortex(choice, principal=user, progress=progress) as cortex:
        click.get_current_context().meta["adopted"] = cortex.folder.parent != cortex.path
        output.warn(cortex.warnings())
        try:
            yield cortex
        finally:
            output.warn(cortex.warnings())


def group(name: str, help: str) -> click.Group:
    made: click.Group = _cortex_option(click.Group(name, help=help))
    noema.add_command(made)
    return made


def command(
    name: str | None = None, *, under: click.Group = noema, data: bool = True
) -> Callable[[Function], click.Command]:
    """Register a command. One whose first parameter is `cortex` is given the chosen one, open."""

    def register(function: Function) -> click.Command:
        @functools.wraps(function)
        def run(**options: Any) -> None:
            if "cortex" not in inspect.signature(function).parameters:
                function(**options)
                return
            with opened(chosen()) as cortex:
                function(cortex, **options)

        made: click.Command = under.command(name or function.__name__.replace("_", "-"))(run)
        _cortex_option(made)
        return _json_option(made) if data else made

    return register


def from_stdin(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
    """Read `-` from stdin."""
    if value != "-":
        return value
    data = sys.stdin.buffer.read(TRACE_BYTES + 1)
    if len(data) > TRACE_BYTES:
        raise NoemaError("Nothing was saved: stdin is over the limit of 4 MiB for a trace.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise NoemaError("Nothing was saved: stdin is not UTF-8. Convert it first.") from error


def may_ask() -> bool:
    """A person at a terminal is asked. A script is not."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str) -> None:
    if may_ask():
        click.confirm(question, abort=True, err=True)
