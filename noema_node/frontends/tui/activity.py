"""The log of the whole cortex, and the preview of an undo."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Label, Static

from noema_node.api import Cortex, results
from noema_node.api.vocabulary import local_time, parse_time
from noema_node.frontends.terminal import line, safe
from noema_node.frontends.tui.dialogs import SHOWN_CHARS, Pick

_STYLES = {"removed": "red strike", "added": "green underline"}
_MOST_LISTED = 200


def _short(path: str) -> str:
    return path.partition("traces/")[2]


def entry(row: results.Activity) -> str:
    what = f"{row['notes']:,} files" if row["notes"] > 1 else row["title"] or "(erased)"
    when = local_time(parse_time(row["time"]) or 0)[5:16]
    return f"{when} {row['actor'] or row['origin']} {row['action']} {what}"


def details(cortex: Cortex, row: results.Activity) -> Text:
    who = "@".join(filter(None, (row["actor"], row["origin"])))
    shown = Text(line(who) + "\n", "bold")
    if row["notes"] > 1:
        found = cortex.log(since=row["start"], until=row["time"], limit=_MOST_LISTED)
        listed = (f"{c['action']} {line(_short(c['path']))}\n" for c in found)
        return Text.assemble(shown, "\n", *listed)
    change = cortex.diff(f"{row['versions'][-1]}..{row['version']}")
    paths = dict.fromkeys(_short(path) for path in (change["old_path"], change["path"]) if path)
    shown = Text.assemble(shown, line(" → ".join(paths)), "\n")
    for hunk in change["hunks"][:50]:
        shown.append(f"\nline {hunk['line']}\n", "cyan")
        for words in hunk["words"]:
            shown.append(safe(words["text"][:SHOWN_CHARS]), _STYLES.get(words["change"], ""))
    return shown


class Activity(Pick):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("u", "choose", "Undo"),
        Binding("enter", "focus_next", show=False, priority=True),
    ]


class Preview(Screen[bool | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("y", "dismiss(True)", "Go ahead"),
        ("escape", "dismiss", "Cancel"),
    ]

    def __init__(self, plan: results.Reversal) -> None:
        super().__init__()
        self._plan = plan

    def compose(self) -> ComposeResult:
        changes, left = self._plan["changes"], self._plan["left"]
        lines = [f"Left alone: {_short(one['path']) or one['id']}: {one['reason']}" for one in left]
        lines += (f"{change['action']} {_short(change['path'])}" for change in changes)
        yield Label(f"Files that this undo would change: {len(changes):,}", classes="title")
        with VerticalScroll():
            yield Static(Text("\n".join(map(line, lines[:_MOST_LISTED]))))
        yield Footer()
