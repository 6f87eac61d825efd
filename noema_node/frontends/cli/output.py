"""Print for a person, a pipe or a program. No text reaches a terminal as control codes."""

import dataclasses
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from noema_node.api import Progress
from noema_node.frontends.terminal import CONTROL
from noema_node.frontends.terminal import line as line
from noema_node.frontends.terminal import safe as safe
from noema_node.lazy import shutil

_bars: list[Any] = []


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def place(path: str) -> str:
    """A path as its user knows it. An adopted folder is `traces/` only from the cortex's root."""
    is_adopted = click.get_current_context().meta.get("adopted")
    return line(path.removeprefix("traces/") if is_adopted else path)


def is_terminal() -> bool:
    return sys.stdout.isatty()


def is_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    _end_progress()
    click.echo(styled(safe(text), **style), err=err)


def wrapped(text: str) -> str:
    """Long prose, broken between words for a terminal. A path or an option stays whole."""
    if not is_terminal():
        return text
    import textwrap

    width = min(shutil.get_terminal_size().columns, 100)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


def styled(text: str, **style: Any) -> str:
    return click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(warning, err=True, fg="yellow")


def show(value: Any, human: str | Callable[[], object]) -> None:
    """Print `value` if JSON was asked for, and otherwise a message, or whatever `human` prints."""
    _end_progress()
    if is_json():
        text = json.dumps(
            value, ensure_ascii=False, indent=2 if is_terminal() else None, default=_fields
        )
        click.echo(CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))
    elif isinstance(human, str):
        say(human)
    else:
        human()


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def document(text: str) -> None:
    """A file's text: exact in a pipe, and made safe on a terminal."""
    if is_terminal():
        say(text.removesuffix("\n"))
    else:
        sys.stdout.write(text)


def table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], empty: str, *, fit: bool = False
) -> None:
    """A table on a terminal, which `fit` cuts to its width. In a pipe, lines with tabs."""
    _end_progress()
    if not rows:
        say(empty, err=True)
    elif not is_terminal():
        sys.stdout.write("".join("\t".join(map(line, row)) + "\n" for row in rows))
    else:
        from rich.cells import cell_len, set_cell_size

        # Long lines are left for the terminal to wrap, so that an id can be copied whole.
        grid = [headings, *([line(cell) for cell in row] for row in rows)]
        widths = [min(44, max(map(cell_len, column))) for column in zip(*grid, strict=True)]
        for number, row in enumerate(grid):
            cells = [
                c + " " * (w - cell_len(c) + 1) + " " for c, w in zip(row, widths, strict=True)
            ]
            rest = "".join(cells[1:]).rstrip()
            room = shutil.get_terminal_size().columns - cell_len(cells[0])
            rest = (
                set_cell_size(rest, room - 1) + "…" if fit and cell_len(rest) > room > 0 else rest
            )
            click.echo(
                styled(cells[0], fg="cyan") + rest if number else styled(cells[0] + rest, bold=True)
            )


@contextmanager
def progress() -> Iterator[Progress]:
    """A bar on stderr, if that is a terminal and the work goes on for a moment."""
    start = time.monotonic()

    def advance(what: str, done: int, total: int) -> None:
        if sys.stderr.isatty() and time.monotonic() - start > 0.3:
            if not _bars:
                from rich.console import Console
                from rich.progress import Progress as Bar

                _bars.append(
                    Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
                )
                _bars[0].add_task("")
                _bars[0].start()
            _bars[0].update(0, description=line(what), completed=done, total=total)

    try:
        yield advance
    finally:
        _end_progress()


def _end_progress() -> None:
    while _bars:
        _bars.pop().stop()


def abandon() -> NoReturn:
    """End quietly, because whoever read the output has gone, as `head` does."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(0)
