"""The main screen: tabs, a search box, a list, and the current trace."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

from rich.console import Group
from rich.markdown import Markdown
from rich.table import Table
from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Input, Label, OptionList, Static, Tab, Tabs

from noema_node.api import Cortex, FullTrace, NoemaError, Trace, results
from noema_node.frontends.terminal import line
from noema_node.frontends.tui import queries
from noema_node.frontends.tui.dialogs import clipped

T = TypeVar("T")

TABS = ("traces", "review", "divergences", "peers")


def _entry(trace: Trace) -> Text:
    marks = {trace.area: trace.area != "active", trace.status: True, "diverged": trace.diverged}
    noted = "".join(f"[{mark}] " for mark, applies in marks.items() if mark and applies)
    return Text.assemble((noted, "yellow"), line(trace.title[:200]))


def _page(trace: FullTrace) -> Group:
    facts = [
        trace.type,
        trace.tier,
        trace.updated[:10],
        trace.origin,
        *(f"#{t}" for t in trace.tags),
    ]
    return Group(
        Text(line(trace.title[:500]), "bold"),
        Text(line(" · ".join(facts + ["locked"] * trace.locked)), "dim"),
        Text(trace.id + "\n", "dim"),
        Markdown(clipped(trace.body), hyperlinks=False),
    )


def _peers(peers: list[results.PeerStatus]) -> Table | str:
    grid = Table("Peer", "State", "Behind", "Ahead", "Last contact", "Problem", box=None)
    for p in peers:
        contact = (p["last_contact"] or "never").replace("T", " ")
        cells = p["name"], p["state"], p["behind"], p["ahead"], contact, p["last_error"]
        grid.add_row(*(Text(line(cell)) for cell in cells))
    return grid if peers else "No peers yet. `noema invite` adds a machine."


class Browser(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        # With priority the box has the focus before the next key is routed, as it must when a slow
        # link delivers a whole word at once.
        Binding("slash", "search", "Search", priority=True),
        Binding("escape,down", "leave_search", show=False),
        *(Binding(str(n), f"tab('{tab}')", show=False) for n, tab in enumerate(TABS, 1)),
    ]
    AUTO_FOCUS = "OptionList"

    def __init__(self, cortex: Cortex) -> None:
        super().__init__()
        self.cortex, self.tab, self.traces = cortex, "traces", list[Trace]()
        self._limit, self._more, self._revision = queries.PAGE, False, ""
        # A trace to select as soon as it is listed.
        self.wanted = ""
        self._turn = asyncio.Lock()
        # Kept and not looked up, because a read may end after quitting has removed them.
        self._box = Input(
            placeholder="Search, or filter with type: tag: author: origin: in:", compact=True
        )
        self._list, self._page = OptionList(classes="list"), Static(id="page")
        self._peers, self._status = Static(id="peer-table"), Label(id="status")
        self._warning = Static(id="warning")

    def compose(self) -> ComposeResult:
        yield Tabs(*(Tab(f"{n} {tab.title()}", id=tab) for n, tab in enumerate(TABS, 1)))
        yield self._box
        with Horizontal(id="panes"):
            yield self._list
            with VerticalScroll():
                yield self._page
        yield self._peers
        yield self._warning
        yield self._status
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.query_one(Tabs).can_focus = False
        self.follow()

    async def read(self, what: Callable[..., T], *arguments: Any) -> T:
        """Reads wait in line here, so that one whose answer is no longer wanted never starts."""
        async with self._turn:
            job = asyncio.ensure_future(asyncio.to_thread(what, self.cortex, *arguments))
            try:
                return await asyncio.shield(job)
            except asyncio.CancelledError:
                await asyncio.gather(job, return_exceptions=True)
                raise

    @property
    def current(self) -> Trace | None:
        place = self._list.highlighted
        return self.traces[place] if place is not None and self.tab != "peers" else None

    @work
    async def follow(self) -> None:
        """Show what any process or peer has changed."""
        while True:
            with suppress(NoemaError):
                self._peers.update(_peers(await self.read(Cortex.peers)))
                if (revision := await self.read(Cortex.revision)) != self._revision:
                    self._revision = revision
                    self.reload()
                    self._summarise(await self.read(lambda cortex: cortex.status(scan=False)))
                elif self._warning.display:
                    self.reload()
            await asyncio.sleep(0.5)

    def _summarise(self, found: results.Status) -> None:
        counts = {
            "to review": found["pending"],
            "diverged": found["divergences"],
            "held": len(found["held"]),
        }
        needs = "".join(f" · {count:,} {what}" for what, count in counts.items() if count)
        said = Text.assemble(
            f"{line(found['name'])} · {found['traces']:,} traces", (needs, "yellow")
        )
        self._status.update(said)

    @work(exclusive=True, group="list")
    async def reload(self, keep: bool = True, pause: float = 0) -> None:
        await asyncio.sleep(pause)
        options, typed = self._list, self._box.value
        try:
            found, empty = (
                await self.read(queries.traces, self.tab, typed, self._limit),
                "Nothing here.",
            )
        except NoemaError as error:
            found, empty = queries.Listing([], False), str(error)
        self._warning.update(Text(line(" ".join(warnings := self.cortex.warnings())), "yellow"))
        self._warning.display = bool(warnings)
        before, place = (self.current, options.highlighted or 0) if keep else (None, 0)
        self.traces, self._more = found
        options.set_options(map(_entry, self.traces))
        places = {trace.id: number for number, trace in enumerate(self.traces)}
        if self.wanted in places:
            options.highlighted, self.wanted = places[self.wanted], ""
        elif self.traces:
            options.highlighted = places.get(
                before.id if before else "", min(place, len(places) - 1)
            )
        else:
            self._page.update(Text(line(empty), "dim"))
        self.refresh_bindings()

    @on(OptionList.OptionHighlighted)
    @work(exclusive=True, group="page")
    async def show_page(self) -> None:
        self.refresh_bindings()
        if self._more and self.current is self.traces[-1]:
            self._limit += queries.PAGE
            self.reload()
        if trace := self.current:
            with suppress(NoemaError):
                # To pass over a trace is not to read it.
                page = await self.read(lambda cortex: _page(cortex.get(trace.id, peek=True)))
                self._page.update(page)

    @on(Input.Changed)
    def _typed(self) -> None:
        self._limit = queries.PAGE
        self.reload(keep=False, pause=0.06)

    @on(Tabs.TabActivated)
    def _switched(self, event: Tabs.TabActivated) -> None:
        self.tab, self._limit = str(event.tab.id), queries.PAGE
        for selector in ("#panes", "Input"):
            self.query_one(selector).display = self.tab != "peers"
        self._peers.display = self.tab == "peers"
        self.action_leave_search()
        self.reload(keep=False)

    def action_tab(self, tab: str) -> None:
        self._box.clear()
        self.query_one(Tabs).active = tab

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "search" or self.focused is not self._box

    def action_search(self) -> None:
        self.set_focus(self._box)

    @on(Input.Submitted)
    def action_leave_search(self) -> None:
        self.set_focus(None if self.tab == "peers" else self._list)
