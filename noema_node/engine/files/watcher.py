"""Decide when to look at the disk: soon after a save, later after a delete, and on a timer."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from pathlib import Path

from noema_node.engine.files.fs_events import FolderEvents
from noema_node.engine.files.node_probe import NodeState
from noema_node.engine.files.scan import EVERYWHERE
from noema_node.model import names
from noema_node.model.ignore_rules import IgnoreRules
from noema_node.model.scan_plan import MASS_DELETE
from noema_node.store.fs import system

_CLOSED = 0.001
_UNSURE = 0.05
_LONGEST_WAIT = 2.0
_LONGEST_GRACE = 10.0
# Past this many changed paths, a full scan is cheaper than hearing of each.
_BURST = 500

Ingest = Callable[[Collection[str], Collection[str]], Awaitable[set[str]]]


class Watcher:
    """`ingest` logs changes at some paths, and returns those that are in their grace period.

    `is_busy` says that events from peers are being written.
    """

    scan_seconds = 60.0

    def __init__(
        self,
        root: Path,
        rules: IgnoreRules,
        ingest: Ingest,
        is_busy: Callable[[], bool],
        grace: float,
        debounce: float | None,
        complain: Callable[[str], Awaitable[object]],
    ) -> None:
        self._complain, self._rules = complain, rules
        self._root, self._ingest, self._is_busy, self._grace = root, ingest, is_busy, grace
        closed = _CLOSED if system.REPORTS_CLOSE else _UNSURE
        self._settled = closed if debounce is None else debounce
        self._caught_up = False
        self._folders: FolderEvents | None = None
        self._due: dict[str, tuple[float, float]] = {}
        self._in_grace: dict[str, float] = {}
        self._vanished: set[str] = set()
        self._next_scan = 0.0
        self._flooded = False
        self._wake = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._problem: str | None = None

    def _heard(self, path: str, kind: str, is_folder: bool) -> None:
        if path and path not in names.AREAS.values():
            rule_for = self._rules.of_folder if is_folder else self._rules.of_file
            # A file that is merely skipped is looked at, because `status` lists it.
            if (left_out := rule_for(path, is_new=False)) and left_out.kind == "ignored":
                return
        if kind == "attrib" and is_folder and system.WATCHES_EACH_FOLDER:
            # It may have become readable, and have no watch yet.
            path, kind = "", "lost"
        if not self._flooded:
            self._loop.call_soon_threadsafe(self.mark, path, kind)

    def mark(self, path: str, kind: str) -> None:
        if kind == "attrib" and (path in self._due or path in self._in_grace):
            # Editors set a mode or a time as they save, which says nothing of when they are done.
            return
        now = time.monotonic()
        delay = self._settled if kind in ("closed", "moved") else max(_UNSURE, self._settled)
        if kind == "modified" and system.REPORTS_CLOSE:
            delay = max(delay, self._grace)
        delay = 0 if kind == "hashed" else delay
        first = self._due.get(path, (0, now))[1]
        self._due[path] = min(now + delay, first + max(_LONGEST_WAIT, delay)), first
        self._in_grace.pop(path, None)
        (self._vanished.add if kind == "deleted" else self._vanished.discard)(path)
        self._flooded |= not path or len(self._due) > _BURST
        self._caught_up = False
        self._wake.set()

    @property
    def state(self) -> NodeState:
        """Readers skip their own scan while it is caught up."""
        if self._problem:
            return NodeState.NOT_WATCHING
        if self._caught_up and self._folders and not self._folders.is_intact():
            self._loop.call_soon_threadsafe(self.check_watches)
            return NodeState.BUSY
        return NodeState.CAUGHT_UP if self._caught_up else NodeState.BUSY

    def check_watches(self) -> None:
        """No event says that a watched folder was replaced, so the node has to ask."""
        self._wake.set()

    def start_afresh(self) -> None:
        """Set up the watches again, and scan everything."""
        self.mark("", "lost")

    async def run(self) -> None:
        try:
            while True:
                self._wake.clear()
                await self._step()
                self._caught_up = bool(self._folders) and not (
                    self._due or self._in_grace or self._flooded
                )
                soonest = min((due for due, _ in self._due.values()), default=float("inf"))
                soonest = min(soonest, self._grace_ends_at(), self._next_scan)
                with suppress(TimeoutError):
                    async with asyncio.timeout(soonest - time.monotonic()):
                        await self._wake.wait()
        finally:
            await self._stop_watching()

    def _grace_ends_at(self) -> float:
        """Deletes are handled together once they stop, so that a mass delete is seen as one."""
        times = self._in_grace.values()
        return min(max(times) + self._grace, min(times) + _LONGEST_GRACE) if times else float("inf")

    async def _step(self) -> None:
        if self._flooded or (self._folders and not self._folders.is_intact()):
            await self._stop_watching()
            deadline = time.monotonic() + self.scan_seconds
            while self._is_busy() and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            self._next_scan = 0
        now = time.monotonic()
        paths = [path for path, (due, _) in self._due.items() if due <= now]
        past_grace = []
        if now >= self._grace_ends_at():
            past_grace = [
                path for path, since in self._in_grace.items() if since + self._grace <= now
            ]
            paths += self._in_grace
        if now >= self._next_scan or len(past_grace) > MASS_DELETE:
            await self._scan(past_grace)
        elif paths:
            # A file that has just vanished may be one of these under its old name.
            paths += [*self._vanished, *self._in_grace]
            for path in paths:
                self._due.pop(path, None)
                self._vanished.discard(path)
            await self._take(list(dict.fromkeys(paths)), past_grace)

    async def _scan(self, past_grace: list[str]) -> None:
        self._flooded = False
        self._due.clear()
        self._vanished.clear()
        if self._folders is None:
            await self._start_watching()
        start = time.monotonic()
        await self._take(EVERYWHERE, past_grace)
        cost = time.monotonic() - start
        # With working events the timer is only a safety net, and must cost an idle node little.
        pause = max(self.scan_seconds, min(10_000 * cost, 60 * self.scan_seconds))
        self._next_scan = time.monotonic() + (pause if self._folders else max(1, 20 * cost))

    async def _take(self, paths: Collection[str], past_grace: list[str]) -> None:
        for path in past_grace:
            del self._in_grace[path]
        for path in await self._ingest(paths, set(past_grace)):
            self._in_grace.setdefault(path, time.monotonic())

    async def _start_watching(self) -> None:
        try:
            self._folders = await asyncio.to_thread(
                FolderEvents, self._root, EVERYWHERE, self._heard
            )
            problem = ""
        except OSError as error:
            problem = (
                f"changes cannot be watched ({error.strerror}), so the node scans for them, which "
                "is slower. On Linux, raise fs.inotify.max_user_watches and max_user_instances"
            )
        if problem != self._problem:
            self._problem = problem
            await self._complain(problem)

    async def _stop_watching(self) -> None:
        self._caught_up = False
        folders, self._folders = self._folders, None
        if folders:
            await asyncio.to_thread(folders.close)
