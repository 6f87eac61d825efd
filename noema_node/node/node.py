"""A node's background work. Of the processes that serve one cortex, one watches and syncs."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from noema_node.engine import write_path
from noema_node.engine.engine import Engine
from noema_node.engine.files.fs_events import FolderEvents
from noema_node.engine.files.watcher import Watcher
from noema_node.model.errors import NoemaError
from noema_node.node import background_jobs
from noema_node.store.config.cortex_md import Peer, Settings
from noema_node.store.db import database, notices, streams
from noema_node.store.fs.process_lock import ProcessLock
from noema_node.store.store import COMMIT_SIGNAL
from noema_node.sync.local_node import LocalNode
from noema_node.sync.session import keep_in_sync

log = logging.getLogger("noema")

_TICK = 1.0
_CALM = 0.3
_BUCKET_CALM = 2

Job = Callable[[], Coroutine[Any, Any, None]]


def _poll(engine: Engine) -> tuple[Settings, str, str, bool]:
    with engine.reading():
        resets = database.get_meta(engine.db, "resets")
        pending = write_path.has_unfinished_work(engine) or bool(
            write_path.closed_since_blocked(engine)
        )
        return engine.settings, engine.settings_error, resets, pending


def _log_end(engine: Engine) -> tuple[int, int]:
    with engine.reading():
        return engine.openings, streams.end(engine.db)


def _note_watching(engine: Engine, problem: str) -> None:
    with engine.locked():
        if problem:
            log.warning("%s", problem)
            notices.post(engine.db, "watch", "traces", problem)
        else:
            notices.withdraw(engine.db, "watch")


class Node:
    def __init__(self, local: LocalNode, *, watch: bool = True) -> None:
        self.local, self._watch = local, watch
        self._leader = ProcessLock(local.reader.root, "node")
        self._jobs: dict[Hashable, asyncio.Task[None]] = {}
        self._committed = asyncio.Event()
        self._commit_signal: FolderEvents | None = None
        self._complaint = ""
        self.started = asyncio.Event()

    async def run(self) -> None:
        on_commit = partial(asyncio.get_running_loop().call_soon_threadsafe, self._committed.set)
        self.local.writer.on_commit = on_commit
        for warning in self.local.reader.settings.warnings:
            log.warning("cortex.md: %s", warning)
        listener = asyncio.create_task(self._listen())
        try:
            while True:
                try:
                    await self._tick(on_commit)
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
            if self._commit_signal:
                self._commit_signal.close()
            with suppress(NoemaError):
                await self.local.flush()

    def _complain(self, problem: str) -> None:
        if problem and problem != self._complaint:
            log.error("%s", problem)
        self._complaint = problem

    async def _listen(self) -> None:
        """Wake long polls and sync sessions when any process has made the log grow."""
        last = None
        while True:
            self._committed.clear()
            with suppress(NoemaError):
                if (found := await self.local.read(_log_end)) != last:
                    last = found
                    self.local.wake_waiters()
            await self._committed.wait()

    async def _tick(self, on_commit: Callable[[], object]) -> None:
        settings, problem, resets, pending = await self.local.read(_poll)
        self._committed.set()
        self._assign(self._wanted_jobs(settings, resets) if self._leader.acquire() else {})
        if self._commit_signal and not self._commit_signal.is_intact():
            self._commit_signal.close()
            self._commit_signal = None
        if self._commit_signal is None:
            # Without that signal, another process's commit is noticed at the next tick.
            with suppress(OSError):
                self._commit_signal = FolderEvents(
                    self.local.reader.root, [COMMIT_SIGNAL], lambda *_: on_commit()
                )
        if pending:
            await self.local.write(write_path.finish_pending_work)
        await self.local.flush()
        self._complain(problem)

    def _wanted_jobs(self, settings: Settings, resets: str) -> dict[Hashable, Job]:
        """What should be running, each under a key that changes when it has to start again."""
        opening = self.local.reader.openings
        wanted_jobs: dict[Hashable, Job] = {}
        if self._watch and settings.watch:
            wanted_jobs[opening, settings.debounce] = partial(self._watch_files, settings.debounce)
        for what, job, wanted in (
            ("embedding", background_jobs.embed, settings.search),
            ("consolidation", background_jobs.consolidate_on_schedule, settings.consolidation),
        ):
            if wanted.enabled:
                wanted_jobs[wanted] = partial(
                    background_jobs.keep_doing, what, job, self.local.reader.root
                )
        for peer in settings.peers:
            if not peer.paused:
                key = opening, peer, settings.mode, settings.verify, settings.interval, resets
                wanted_jobs[key] = partial(self._follow, peer)
        return wanted_jobs

    def _assign(self, wanted_jobs: dict[Hashable, Job]) -> None:
        for key, task in list(self._jobs.items()):
            if task.done():
                del self._jobs[key]
                if not task.cancelled():
                    log.error("restarting a task", exc_info=task.exception())
            elif key not in wanted_jobs and not task.cancelling():
                task.cancel()
        for key in wanted_jobs.keys() - self._jobs.keys():
            self._jobs[key] = asyncio.create_task(wanted_jobs[key]())

    async def _watch_files(self, debounce: float | None) -> None:
        local = self.local
        await Watcher(
            local.reader.root,
            lambda paths, past_grace: local.write(
                write_path.ingest_without_waiting, paths, past_grace
            ),
            lambda: time.monotonic() - local.last_received < _CALM,
            local.writer.grace,
            debounce,
            lambda problem: local.write(_note_watching, problem),
        ).run()

    def _receiving(self) -> None:
        self.local.last_received = time.monotonic() + _BUCKET_CALM

    async def _follow(self, peer: Peer) -> None:
        if peer.is_bucket:
            job = partial(background_jobs.follow_bucket, peer, self._receiving)
            return await background_jobs.keep_doing(peer.name, job, self.local.reader.root)
        from noema_node.sync.http.client import (
            HttpPeer,  # A node with no peers need not import aiohttp.
        )
        from noema_node.sync.http.credentials import Credentials

        async with HttpPeer(self.local, Credentials(peer)) as remote:
            return await keep_in_sync(self.local, remote, peer)
