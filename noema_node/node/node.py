"""A node's background work. Of the processes that serve one cortex, one watches and syncs."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

import aiosqlite

from noema_node.engine import write_path
from noema_node.engine.engine import BELL, Core
from noema_node.engine.files.fs_events import Folders
from noema_node.engine.files.watcher import Watcher
from noema_node.model.errors import NoemaError
from noema_node.node import background_jobs
from noema_node.store.config.cortex_md import Manifest, Peer
from noema_node.store.db import database, notices
from noema_node.store.fs.process_lock import Flag
from noema_node.sync.local_node import Endpoint
from noema_node.sync.session import keep_in_sync

log = logging.getLogger("noema")

_TICK = 1.0
_CALM = 0.3
_BUCKET_CALM = 2

Job = Callable[[], Coroutine[Any, Any, None]]


def _glimpse(core: Core) -> tuple[Manifest, str, str, bool]:
    with core.reading():
        resets = database.get_meta(core.db, "resets")
        owed = write_path.is_due(core) or bool(write_path.released(core))
        return core.manifest, core.manifest_error, resets, owed


def _note_watching(core: Core, problem: str) -> None:
    with core.locked():
        if problem:
            log.warning("%s", problem)
            notices.post(core.db, "watch", "traces", problem)
        else:
            notices.withdraw(core.db, "watch")


class Node:
    def __init__(self, local: Endpoint, *, watch: bool = True) -> None:
        self.local, self._watch = local, watch
        self._leader = Flag(local.reader.root, "node")
        self._jobs: dict[Hashable, asyncio.Task[None]] = {}
        self._rung = asyncio.Event()
        self._bell: Folders | None = None
        self._complaint = ""
        self.started = asyncio.Event()

    async def run(self) -> None:
        ring = partial(asyncio.get_running_loop().call_soon_threadsafe, self._rung.set)
        self.local.writer.on_commit = ring
        listener = asyncio.create_task(self._listen())
        try:
            while True:
                try:
                    await self._tick(ring)
                except (NoemaError, OSError) as error:
                    self._complain(str(error))
                except Exception:
                    log.exception("an unexpected failure; the node goes on")
                self.started.set()
                await asyncio.sleep(_TICK)
        finally:
            self.local.writer.on_commit = lambda: None
            tasks = [listener, *self._jobs.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._leader.close()
            if self._bell:
                self._bell.close()
            with suppress(NoemaError):
                await self.local.flush()

    def _complain(self, problem: str) -> None:
        if problem and problem != self._complaint:
            log.error("%s", problem)
        self._complaint = problem

    async def _listen(self) -> None:
        """Wake pollers and links when any process has made the log grow."""
        reader, end = self.local.reader, None
        while True:
            opening, address = reader.openings, (reader.root / database.PATH).as_uri() + "?mode=rw"
            with suppress(sqlite3.Error):
                async with aiosqlite.connect(address, uri=True) as db:
                    while opening == reader.openings:
                        self._rung.clear()
                        found = opening, *await db.execute_fetchall("SELECT max(n) FROM events")
                        if found != end:
                            end = found
                            self.local.ring()
                        await self._rung.wait()
            await asyncio.sleep(_TICK / 10)

    async def _tick(self, ring: Callable[[], object]) -> None:
        settings, problem, resets, owed = await self.local.read(_glimpse)
        self._rung.set()
        self._assign(self._duties(settings, resets) if self._leader.raise_() else {})
        if self._bell and not self._bell.is_intact():
            self._bell.close()
            self._bell = None
        if self._bell is None:
            # Without the bell, another process's commit is noticed at the next tick.
            with suppress(OSError):
                self._bell = Folders(self.local.reader.root, [BELL], lambda *_: ring())
        if owed:
            await self.local.write(write_path.mend)
        await self.local.flush()
        self._complain(problem)

    def _duties(self, settings: Manifest, resets: str) -> dict[Hashable, Job]:
        """What should be running, each under a key that changes when it has to start again."""
        opening = self.local.reader.openings
        duties: dict[Hashable, Job] = {}
        if self._watch and settings.watch:
            duties[opening, settings.debounce] = partial(self._watch_files, settings.debounce)
        for what, chore, wanted in (
            ("embedding", background_jobs.embed, settings.search),
            ("consolidation", background_jobs.consolidate_on_schedule, settings.consolidation),
        ):
            if wanted.enabled:
                duties[wanted] = partial(
                    background_jobs.keep_doing, what, chore, self.local.reader.root
                )
        for peer in settings.peers:
            if not peer.paused:
                key = opening, peer, settings.mode, settings.verify, settings.interval, resets
                duties[key] = partial(self._follow, peer)
        return duties

    def _assign(self, duties: dict[Hashable, Job]) -> None:
        for key, task in list(self._jobs.items()):
            if task.done():
                del self._jobs[key]
                if not task.cancelled():
                    log.error("restarting a task", exc_info=task.exception())
            elif key not in duties and not task.cancelling():
                task.cancel()
        for key in duties.keys() - self._jobs.keys():
            self._jobs[key] = asyncio.create_task(duties[key]())

    async def _watch_files(self, debounce: float | None) -> None:
        local = self.local
        await Watcher(
            local.reader.root,
            lambda paths, ripe: local.write(write_path.glance, paths, ripe),
            lambda: time.monotonic() - local.last_received < _CALM,
            local.writer.grace,
            debounce,
            lambda problem: local.write(_note_watching, problem),
        ).run()

    def _receiving(self) -> None:
        self.local.last_received = time.monotonic() + _BUCKET_CALM

    async def _follow(self, peer: Peer) -> None:
        if peer.is_bucket:
            chore = partial(background_jobs.follow_bucket, peer, self._receiving)
            return await background_jobs.keep_doing(peer.name, chore, self.local.reader.root)
        from noema_node.sync.http.client import (
            HttpPeer,  # A node with no peers need not import aiohttp.
        )
        from noema_node.sync.http.credentials import Credentials

        async with HttpPeer(self.local, Credentials(peer)) as remote:
            return await keep_in_sync(self.local, remote, peer)
