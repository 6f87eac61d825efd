"""The screens that open over the list. Each only asks, and the app makes the change."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Footer, Input, Label, OptionList, Static

from noema_node.api.vocabulary import hunks
from noema_node.frontends.terminal import line, safe

SHOWN_CHARS = 20_000


def clipped(text: str) -> str:
    cut = "\n\n… Press e to see the rest in your editor." * (len(text) > SHOWN_CHARS)
    return safe(text[:SHOWN_CHARS]) + cut


def coloured(diff: str) -> Text:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    return Text("\n").join(Text(row, colours.get(row[:1], "")) for row in clipped(diff).split("\n"))


class Ask(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss", "Cancel")]

    def __init__(self, question: str, value: str = "") -> None:
        super().__init__()
        self._question, self._value = question, value

    def compose(self) -> ComposeResult:
        with Vertical(id="ask"):
            yield Label(Text(self._question))
            yield Input(self._value, select_on_focus=False, compact=True)
            yield Label("Enter saves, Escape cancels.", classes="hint")

    @on(Input.Submitted)
    def _answer(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Pick(Screen[int | None]):
    """A list, with the details of the current entry beside it. It returns the entry's place."""

    BINDINGS: ClassVar[list[BindingType]] = [
        ("escape", "dismiss", "Back"),
        Binding("enter", "choose", "Open", priority=True),
    ]

    def __init__(
        self, title: str, entries: Sequence[str], details: Callable[[int], Awaitable[Text]]
    ) -> None:
        super().__init__()
        self._title, self._entries, self._details = title, entries, details

    def compose(self) -> ComposeResult:
        yield Label(Text(line(self._title)), classes="title")
        with Horizontal():
            yield OptionList(*(Text(line(entry)) for entry in self._entries), classes="list")
            with VerticalScroll():
                yield Static(id="details")
        yield Footer()

    @on(OptionList.OptionHighlighted)
    async def _show(self, event: OptionList.OptionHighlighted) -> None:
        event.stop()
        self.query_one("#details", Static).update(await self._details(event.option_index))

    def action_choose(self) -> None:
        self.dismiss(self.query_one(OptionList).highlighted)


class History(Pick):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("r", "choose", "Restore this version"),
        Binding("enter", "focus_next", show=False, priority=True),
    ]


class Versions(Screen[str | None]):
    """A divergence side by side. It returns a version's hash, or another choice."""

    BINDINGS: ClassVar[list[BindingType]] = [
        ("escape", "dismiss", "Back"),
        Binding("1", "keep(0)", "Keep that version", key_display="1 2 …"),
        *(Binding(str(n), f"keep({n - 1})", show=False) for n in range(2, 10)),
        ("u", "dismiss('union')", "Both in one"),
        ("b", "dismiss('keep_both')", "Both apart"),
        ("e", "dismiss('edit')", "Combine in editor"),
    ]

    def __init__(self, title: str, versions: Sequence[tuple[str, str, str]]) -> None:
        super().__init__()
        self._title, self._versions = title, versions

    def compose(self) -> ComposeResult:
        yield Label(Text(line(self._title)), classes="title")
        with Horizontal():
            for place, (_, origin, text) in enumerate(self._versions):
                with Vertical(classes="version"):
                    yield Label(Text(f"{place + 1}  from {line(origin)}", "bold"))
                    with VerticalScroll():
                        yield Static(_against(text, self._versions[not place][2]))
        yield Footer()

    def action_keep(self, place: int) -> None:
        if place < len(self._versions):
            self.dismiss(self._versions[place][0])


def _against(text: str, other: str) -> Text:
    """The lines that differ, marked, with a few around them."""
    mine, theirs = (
        [row for row in safe(side).splitlines() if not row.startswith("updated:")]
        for side in (text, other)
    )
    shown = Text()
    for start, end, _ in hunks(mine, theirs)[:50]:
        shown.append("…\n" * bool(shown), "dim")
        shown.append("".join(f"{row}\n" for row in mine[max(0, start - 3) : start]), "dim")
        shown.append(
            ("\n".join(mine[start:end])[:SHOWN_CHARS] or "(nothing here)") + "\n", "bold yellow"
        )
        shown.append("".join(f"{row}\n" for row in mine[end : end + 3]), "dim")
    return shown
