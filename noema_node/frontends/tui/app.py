"""What each key does to the current trace. The app is a node too, if no other process is."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import click
from rich.text import Text
from textual import work
from textual.app import App
from textual.binding import Binding, BindingType

from noema_node.api import Cortex, NoemaError, Principal, Trace
from noema_node.api.serving import running_node
from noema_node.api.vocabulary import DIVERGENCE
from noema_node.frontends import editor
from noema_node.frontends.terminal import line, safe
from noema_node.frontends.tui import activity
from noema_node.frontends.tui.browser import Browser
from noema_node.frontends.tui.dialogs import Ask, History, Pick, Versions, clipped, coloured

T = TypeVar("T")

_KEYS = """\
1 2 3 4   traces, review, divergences, peers
/         search as you type; filter with type: tag: author: origin:
          and in:archive, in:trash or in:all
n e t     new trace, edit in $EDITOR, tags
a d u     archive, trash, bring back
h l       history and restore, lineage
A         activity of the whole cortex, and undo
y x       accept or reject what waits for review
s         resolve a divergence
Tab       scroll the page        q  quit"""


class NoemaApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Input { margin: 0 1 1 1; width: 1fr; }
    .list { width: 2fr; height: 1fr; border: none; padding: 0 1; }
    .list { text-wrap: nowrap; text-overflow: ellipsis; scrollbar-size-vertical: 1; }
    .list:focus { border: none; }
    VerticalScroll { width: 3fr; padding: 0 1; scrollbar-size-vertical: 1; }
    #peer-table { height: 1fr; padding: 0 1; }
    #status, .title { width: 1fr; height: 1; padding: 0 1; background: $panel; }
    .version { padding: 1 1 0 1; border-right: solid $panel; }
    .version VerticalScroll { width: 1fr; padding: 1 0 0 0; }
    Ask { align: center middle; }
    #ask { width: 60; height: auto; padding: 1 2; background: $panel; }
    #ask Input { margin: 1 0; }
    Toast { width: 76; max-width: 100%; }
    #warning { display: none; max-height: 3; padding: 0 1; }
    .hint { color: $text-muted; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        ("y", "do('accept')", "Accept"),
        ("x", "do('reject')", "Reject"),
        ("s", "do('resolve')", "Resolve"),
        ("n", "do('new')", "New"),
        ("e", "do('edit')", "Edit"),
        Binding("t", "do('tag')", "Tag", show=False),
        Binding("a", "do('archive')", "Archive", show=False),
        ("d", "do('trash')", "Trash"),
        ("u", "do('back')", "Bring back"),
        ("h", "do('history')", "History"),
        ("A", "do('activity')", "Activity"),
        Binding("l", "do('lineage')", "Lineage", show=False),
        ("question_mark", "keys", "Keys"),
        ("q", "quit", "Quit"),
    ]

    def __init__(self, path: Path) -> None:
        super().__init__()
        user = Principal.user("tui")
        self.cortex = Cortex(path, principal=user)
        self.browser = Browser(Cortex(path, principal=user, max_wait=0.2))
        self._asking = False
        self._node: asyncio.Task[None] | None = None

    async def on_mount(self) -> None:
        # A peer's trouble is on its tab, and a line on stderr would tear the screen.
        logging.getLogger("noema").addHandler(logging.NullHandler())
        node = AsyncExitStack()
        await node.enter_async_context(running_node(self.cortex.path))
        self._node = asyncio.create_task(self._keep_running(node))
        await self.push_screen(self.browser)

    async def _keep_running(self, node: AsyncExitStack) -> None:
        async with node:
            await asyncio.Event().wait()

    async def action_quit(self) -> None:
        """The screen stays up meanwhile, since a first index can take a while to finish."""
        self.notify("Stopping, once the work in hand is done.", timeout=600)
        self._leave()

    @work
    async def _leave(self) -> None:
        await self._stop_node()
        self.exit()

    async def _stop_node(self) -> None:
        if self._node:
            if not self._node.cancelling():
                self._node.cancel()
            await asyncio.wait([self._node])

    async def on_unmount(self) -> None:
        """Textual would not wait for a worker, and the loop's end would cut its clean-up short."""
        await self._stop_node()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        """The footer shows only the keys that apply."""
        if self._asking and self.screen is self.browser:
            return False
        if action != "do":
            return action != "keys" or self.screen is self.browser
        if self.screen is not self.browser or not self.browser.is_mounted:
            return False
        trace, what = self.browser.current, parameters[0]
        if trace is None or what in ("new", "activity"):
            return what in ("new", "activity")
        derived = trace.id.startswith(DIVERGENCE)
        applies = {
            "accept": bool(trace.status),
            "reject": trace.status == "pending",
            "resolve": derived or trace.diverged,
            "back": trace.area != "active",
            "trash": trace.area != "trash" and not (derived or trace.status == "pending"),
            "archive": trace.area == "active" and not derived,
        }
        return applies.get(str(what), not derived or what in ("history", "lineage"))

    def action_keys(self) -> None:
        self.notify(_KEYS, title="Keys", timeout=20, markup=False)

    def action_do(self, what: str) -> None:
        # Letters that are typed before the question shows must not act as commands.
        self._asking = what in ("new", "tag")
        self._do(what)

    @work(group="change")
    async def _do(self, what: str) -> None:
        simple: dict[str, Callable[[Cortex, str], object]] = {
            "accept": Cortex.accept,
            "reject": Cortex.reject,
            "archive": Cortex.archive,
            "trash": Cortex.remove,
        }
        trace = self.browser.current
        try:
            if trace and what in simple:
                await self._call(simple[what], trace.id)
            else:
                step: Callable[[Any], Awaitable[None]] = getattr(self, f"_{what}")
                await step(trace)
        except (NoemaError, click.ClickException) as error:
            self.notify(safe(str(error)), severity="error", timeout=15, markup=False)
        for warning in self.cortex.warnings():
            self.notify(safe(warning), severity="warning", timeout=15, markup=False)
        self.browser.reload()

    async def _call(self, what: Callable[..., T], *arguments: Any, **options: Any) -> T:
        return await asyncio.to_thread(what, self.cortex, *arguments, **options)

    async def _ask(self, question: str, value: str = "") -> str | None:
        try:
            return await self.push_screen_wait(Ask(question, value))
        finally:
            self._asking = False

    def _in_editor(self, what: Callable[..., object], *arguments: Any) -> None:
        """The screen comes back also when the edit is refused."""
        failure = None
        with nullcontext() if self.is_headless else self.suspend():
            try:
                what(self.cortex, *arguments)
            except (NoemaError, click.ClickException) as error:
                failure = error
        if failure:
            raise failure

    async def _back(self, trace: Trace) -> None:
        await self._call(Cortex.recover if trace.area == "trash" else Cortex.unarchive, trace.id)

    async def _new(self, _: object) -> None:
        if title := await self._ask("The title of the new trace"):
            made = await self._call(Cortex.add, title)
            self.browser.action_tab("traces")
            self.browser.wanted = made.id
            try:
                await self._edit(made)
            except click.ClickException:
                await self._call(Cortex.remove, made.id)
                raise

    async def _edit(self, trace: Trace) -> None:
        self._in_editor(editor.edit_trace, trace.id)

    async def _tag(self, trace: Trace) -> None:
        tags = await self._ask("Tags, with commas between them", ", ".join(trace.tags))
        if tags is not None:
            await self._call(Cortex.update, trace.id, tags=tags, base=trace.version)

    async def _history(self, trace: Trace) -> None:
        events = await self.browser.read(Cortex.events, trace.id, 200)

        async def change(place: int) -> Text:
            try:
                found = await self.browser.read(
                    Cortex.diff, trace.id, None, events[place]["version"]
                )
            except NoemaError as error:
                return Text(line(error))
            return coloured(found["diff"] or "The text did not change.")

        entries = [
            f"{e['timestamp'][5:16].replace('T', ' ')} {e['action']} {e['origin']}" for e in events
        ]
        place = await self.push_screen_wait(History(f"History of {trace.title}", entries, change))
        if place is not None:
            await self._call(Cortex.restore, events[place]["trace_id"], events[place]["version"])

    async def _activity(self, _: object) -> None:
        rows = await self.browser.read(lambda cortex: cortex.activity(limit=200))

        async def details(place: int) -> Text:
            try:
                return await self.browser.read(activity.details, rows[place])
            except NoemaError as error:
                return Text(line(error))

        screen = activity.Activity("Activity", [*map(activity.entry, rows)], details)
        if not rows:
            self.notify("Nothing has changed yet.")
        elif (place := await self.push_screen_wait(screen)) is not None:
            versions = rows[place]["versions"]
            plan = await self._call(Cortex.undo, versions, dry_run=True)
            if await self.push_screen_wait(activity.Preview(plan)):
                done = await self._call(Cortex.undo, versions, revision=plan["revision"])
                self.notify(
                    f"Files changed: {len(done['changes'])}. Left alone: {len(done['left'])}."
                )

    async def _lineage(self, trace: Trace) -> None:
        near = await self.browser.read(Cortex.neighbors, trace.id)

        async def text(place: int) -> Text:
            found = await self.browser.read(lambda cortex: cortex.get(near[place]["id"], peek=True))
            return Text(clipped(found.body))

        entries = [f"{other['relation'].replace('_', ' ')}: {other['title']}" for other in near]
        if not near:
            self.notify("It has no lineage or links.")
        elif (
            place := await self.push_screen_wait(Pick(f"Lineage of {trace.title}", entries, text))
        ) is not None:
            await self._lineage(await self._call(Cortex.get, near[place]["id"]))

    async def _resolve(self, trace: Trace) -> None:
        base, versions = await self._call(Cortex.divergence, trace.id)
        choice = await self.push_screen_wait(Versions(trace.title, versions))
        if choice == "edit":
            self._in_editor(editor.edit_divergence, trace.id)
        elif choice:
            how = {choice: True} if choice in ("keep_both", "union") else {"accept": choice}
            await self._call(Cortex.resolve, trace.id, base=base, **how)
