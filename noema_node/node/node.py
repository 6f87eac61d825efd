"""Decide which jobs a node runs. Of the processes that serve one cortex, one watches and syncs.

Buckets are the exception: each is synced by one process that can reach it.
"""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from noema_node.engine import write_path
from noema_node.engine.attachments.downloads import Downloads, remaining_bytes
from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe, rules, stale_buffers
from noema_node.engine.files.background_hashing import BackgroundHashing
from noema_node.engine.files.fs_events import FolderEvents
from noema_node.engine.files.node_probe import NodeState
from noema_node.engine.files.watcher import Watcher
from noema_node.model.errors import NoemaError
from noema_node.model.ignore_rules import IgnoreRules
from noema_node.node import background_jobs, idle_checks
from noema_node.node.log_lines import LogLines
from noema_node.node.mesh import Mesh, View
from noema_node.node.probe_responder import answer_probes
from noema_node.node.restart_jobs import Job, Supervisor
from noema_node.store.config import cortex_md, shares
from noema_node.store.config.cortex_md import Peer, Settings
from noema_node.store.db import database, notices, scrub, streams
from noema_node.store.db.tracked_files import Hold
from noema_node.store.fs.process_lock import ProcessLock
from noema_node.store.index import outdated, trace_rows
from noema_node.store.store import COMMIT_SIGNAL
from noema_node.sync import block_protocol
from noema_node.sync.block_session import keep_files_in_sync
from noema_node.sync.local_node import LocalNode, PeerInterface
from noema_node.sync.session import keep_in_sync

log = logging.getLogger("noema")
_TICK = 1.0
# After so many seconds with no commit, the node that watches and syncs checks every fifth tick.
_QUIET_AFTER, _QUIET_TICKS = 20, 5
# For so many seconds after events were received, more are expected.
_RECEIVING = 0.3
_RECEIVING_FROM_BUCKET = 2
# For so many seconds after its own commit, a node leaves its threads to passing the change on.
_PASSING_ON = 0.015


class _Poll(NamedTuple):
    settings: Settings
    settings_error: str
    peer_resets: str
    has_unfinished_work: bool
    is_index_old: bool
    is_scrub_due: bool
    has_failed_writes: bool
    is_readable_again: bool
    has_blocked_writes: bool
    failed_jobs: dict[str, str]
    rules: IgnoreRules
    held: dict[str, Hold]
    waiting: int
    waiting_bytes: int
    diverged: dict[str, str]
    saves: list[tuple[str, str]]
    team: View
    shares: dict[str, tuple[Path, bool]]

    @property
    def needs_polling(self) -> bool:
        """Whether the node waits for something that no idle check would show."""
        is_unsure = any(hold.kind in ("changing", "unknown") for hold in self.held.values())
        return (
            is_unsure
            or self.has_unfinished_work
            or self.has_blocked_writes
            or bool(self.rules.problem)
        )


def _poll(engine: Engine, mesh: Mesh) -> _Poll:
    with engine.reading():
        return _Poll(
            engine.settings,
            engine.settings_error,
            database.get_meta(engine.db, "resets"),
            write_path.has_unfinished_work(engine) or bool(write_path.closed_since_blocked(engine)),
            outdated.is_index_old(engine.db),
            scrub.is_due(engine.db),
            bool(write_path.failed_writes(engine)),
            write_path.is_readable_again(engine),
            bool(engine.files.blocked_writes()),
            notices.failed_jobs(engine.db),
            rules.current(engine),
            engine.files.held_files(),
            engine.files.unsynced()["waiting"],
            remaining_bytes(engine),
            {row.id: row.path for row in trace_rows.diverged(engine.db) if row.area != "trash"},
            notices.current(engine.db, stale_buffers.NOTICE),
            mesh.look(engine),
            {
                folder: (root, bool(cortex_md.read(root).listen))
                for folder, root in shares.existing(
                    engine.root, engine.settings.files.shared
                ).items()
            },
        )


def _log_end(engine: Engine) -> tuple[tuple[int, int], str]:
    with engine.reading():
        return (engine.openings, streams.end(engine.db)), block_protocol.file_status(engine)[
            "stamp"
        ]


def _save_watch_problem(engine: Engine, problem: str) -> None:
    with engine.locked():
        if problem:
            log.warning("%s", problem)
            notices.post(engine.db, "watch", "traces", problem)
        else:
            notices.withdraw(engine.db, "watch")


def _save_failures(engine: Engine, failures: dict[str, str]) -> None:
    with engine.locked():
        notices.set_failed_jobs(engine.db, failures)


class Node:
    """`also` has jobs that this process runs even while another one watches and syncs.

    `serve` runs the node of a shared folder that guests dial, in a process that listens at all.
    """

    def __init__(
        self,
        local: LocalNode,
        *,
        watch: bool = True,
        also: Sequence[Job] = (),
        serve: Callable[[LocalNode], Awaitable[None]] | None = None,
    ) -> None:
        self._serve = serve
        self.local, self._watch = local, watch
        self._root = local.reader.root
        self._leader = ProcessLock(self._root, node_probe.LOCK)
        self._is_leader = False
        self._supervisor = Supervisor()
        self._own_jobs = [*also, Job("following the log", self._follow_log, 5)]
        self._watcher: Watcher | None = None
        self._watched_opening = 0
        self._committed = asyncio.Event()
        self._log_end, self._own_commit_at = (0, 0), 0.0
        self._commit_signal: FolderEvents | None = None
        self._complaint, self._lines = "", LogLines()
        self._mesh = Mesh(local.errors)
        self._our_buckets: dict[Peer, threading.Event] = defaultdict(threading.Event)
        self._checked_paths = idle_checks.of_node(self._root, ())
        self._setting: object = None
        self._thread_jobs: set[background_jobs.Stop] = set()
        self._rest_ended, self._active_at = asyncio.Event(), time.monotonic()
        self.started = asyncio.Event()

    async def run(self) -> None:
        soon, writer = asyncio.get_running_loop().call_soon_threadsafe, self.local.writer
        on_commit = partial(soon, self._follow_commit)
        writer.on_commit = lambda: soon(self._follow_own_commit, streams.end(writer.db))
        for warning in self.local.reader.settings.warnings:
            log.warning("cortex.md: %s", warning)
        self._supervisor.assign({job.name: job for job in self._own_jobs})
        try:
            while True:
                try:
                    seen = self._idle_state()
                    if await self._tick(on_commit):
                        await self._rest(seen)
                        # Before the files are looked at, or this commit would cause another tick.
                        await self.local.flush()
                        continue
                except (NoemaError, OSError) as error:
                    self._complain(str(error))
                except Exception:
                    log.exception("an unexpected failure; the node goes on")
                self.started.set()
                await asyncio.sleep(_TICK)
        finally:
            self.local.writer.on_commit = lambda: None
            await self._supervisor.stop()
            self._leader.close()
            if self._commit_signal:
                self._commit_signal.close()
            with suppress(NoemaError):
                await self.local.flush()

    def _idle_state(self) -> object:
        """While this stays the same, a tick would find nothing to do."""
        in_memory = self._supervisor.idle_state(), self._mesh.idle_state()
        return idle_checks.stats_of(self._checked_paths), in_memory

    async def _rest(self, seen: object) -> None:
        until = time.monotonic() + idle_checks.LONGEST_REST
        while (now := time.monotonic()) < until:
            self._rest_ended.clear()
            is_quiet = self._is_leader and now - self._active_at > _QUIET_AFTER
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK * (_QUIET_TICKS if is_quiet else 1)):
                    await (self._rest_ended if is_quiet else asyncio.Event()).wait()
            is_same = self._leader.acquire() == self._is_leader and self._idle_state() == seen
            if self.local.has_reports or not is_same:
                return

    def _complain(self, problem: str) -> None:
        if problem and problem != self._complaint:
            log.error("%s", problem)
        self._complaint = problem

    def _follow_own_commit(self, end: int) -> None:
        self._wake_if_moved((self.local.reader.openings, end))
        self._own_commit_at = time.monotonic()
        self._follow_commit()

    def _follow_commit(self) -> None:
        self._committed.set()
        self._rest_ended.set()
        self._active_at = time.monotonic()

    def _wake_if_moved(self, log_end: tuple[int, int]) -> None:
        if log_end != self._log_end:
            self._log_end = log_end
            self.local.wake_waiters()

    async def _follow_log(self) -> None:
        """Wake long polls and sync sessions when any process has changed the log or the files."""
        last_stamp = None
        while True:
            self._committed.clear()
            # The tick reports a database that cannot be read.
            with suppress(NoemaError):
                end, stamp = await self.local.read(_log_end)
                self._wake_if_moved(end)
                if stamp != last_stamp:
                    self.local.files.wake_waiters()
                last_stamp = stamp
            for job in self._thread_jobs:
                job.news.set()
            await self._committed.wait()
            await asyncio.sleep(self._own_commit_at + _PASSING_ON - time.monotonic())

    async def _tick(self, on_commit: Callable[[], object]) -> bool:
        """Returns whether the node may rest until something changes."""
        poll, is_leader = await self.local.read(_poll, self._mesh), self._leader.acquire()
        self._is_leader = is_leader
        self._checked_paths = idle_checks.of_node(
            self._root, (root for root, _ in poll.shares.values())
        )
        if (setting := (poll.settings, poll.team.interfaces)) != self._setting:
            self._setting = setting
            # The listener is among them, and may have to move.
            self.local.wake_waiters()
        jobs: dict[Hashable, Job] = {job.name: job for job in self._own_jobs}
        for folder, (root, is_dialled) in poll.shares.items():
            serve = self._serve if is_dialled else None
            jobs[root, is_dialled] = Job(f"sharing {folder}", partial(self._share, root, serve), 5)
        jobs |= self._bucket_jobs(poll)
        self._supervisor.assign(jobs | (self._leader_jobs(poll) if is_leader else {}))
        if self._commit_signal and not self._commit_signal.is_intact():
            self._commit_signal.close()
            self._commit_signal = None
        if self._commit_signal is None:
            # Without that signal, another process's commit is noticed at the next tick.
            with suppress(OSError):
                self._commit_signal = FolderEvents(
                    self._root, [COMMIT_SIGNAL], lambda *_: on_commit()
                )
        self._committed.set()
        # The jobs begin here, so a reader in this process finds the watcher once this is set.
        await asyncio.sleep(0)
        self.started.set()
        if self._watcher:
            self._watcher.check_watches()
        if poll.is_readable_again and self._watcher:
            self._watcher.start_afresh()
        for path, hold in poll.held.items():
            if hold.kind == "changing" and self._watcher:
                self._watcher.mark(path, "closed")
        if is_leader:
            self._lines.tell_held(poll.held)
            self._lines.tell_divergences(poll.diverged)
            self._lines.tell_saves(poll.saves)
            self._lines.tell_transfer(poll.waiting, poll.waiting_bytes)
        if poll.has_unfinished_work:
            await self.local.write(write_path.finish_pending_work)
        if poll.has_failed_writes and is_leader:
            await self.local.write(write_path.retry_failed_writes)
        if is_leader and (failures := {**self._supervisor.failures}) != poll.failed_jobs:
            await self.local.write(_save_failures, failures)
        await self.local.flush()
        self._complain(poll.settings_error)
        return bool(self._commit_signal) and not poll.needs_polling

    def _leader_jobs(self, poll: _Poll) -> dict[Hashable, Job]:
        """Each is under a key that changes when it has to start again."""
        opening, settings = self.local.reader.openings, poll.settings
        answering = partial(answer_probes, self._root, self._state)
        jobs: dict[Hashable, Job] = {opening: Job("answering readers", answering, 5)}
        if self._watch and settings.watch:
            watching = partial(self._watch_files, settings.debounce, poll.rules)
            watched = opening, settings.debounce, poll.rules.fingerprint, poll.rules.problem
            jobs[watched] = Job("watching", watching, 5)
        if poll.is_index_old:
            rebuilding = partial(self._on_thread, background_jobs.reindex)
            jobs["reindex"] = Job("rebuilding the index", rebuilding)
        if poll.is_scrub_due:
            scrubbing = partial(background_jobs.on_thread, background_jobs.scrub, self._root)
            jobs["scrub"] = Job("removing erased text", scrubbing)
        if settings.files.enabled:
            tending = partial(background_jobs.tend_attachments, self._downloads)
            jobs["files"] = Job("tending attachments", partial(self._on_thread, tending))
        for name, work, wanted in (
            ("embedding", background_jobs.embed, settings.search),
            ("consolidation", background_jobs.consolidate_on_schedule, settings.consolidation),
        ):
            # Both would take a trace that is not rebuilt yet for one that they may not read.
            if wanted.enabled and not poll.is_index_old:
                jobs[wanted] = Job(name, partial(self._on_thread, work))
        # A connection from an address that this machine no longer has would only time out.
        place = poll.team.own_urls, poll.team.interfaces
        for peer in self._mesh.choose(settings, poll.team):
            if not peer.is_bucket:
                key = peer, self._sync_settings(poll), place
                events = partial(self._over_http, keep_in_sync, peer)
                files = partial(self._over_http, keep_files_in_sync, peer)
                jobs[key] = Job(f"sync with {peer.name}", events)
                jobs[key, "files"] = Job(f"file sync with {peer.name}", files)
        return jobs | self._mesh.discovery_jobs(settings, poll.team)

    def _bucket_jobs(self, poll: _Poll) -> dict[Hashable, Job]:
        jobs: dict[Hashable, Job] = {}
        for peer in poll.team.peers.fixed:
            if peer.is_bucket:
                key = peer, self._sync_settings(poll)
                jobs[key] = Job(f"sync with {peer.name}", partial(self._sync_with_bucket, peer))
                jobs[key, "files"] = Job(
                    f"file sync with {peer.name}", partial(self._sync_files_with_bucket, peer)
                )
        return jobs

    def _sync_settings(self, poll: _Poll) -> Hashable:
        opening, settings = self.local.reader.openings, poll.settings
        return opening, settings.mode, settings.verify, settings.interval, poll.peer_resets

    async def _share(
        self, root: Path, serve: Callable[[LocalNode], Awaitable[None]] | None
    ) -> None:
        local = await asyncio.to_thread(LocalNode, root)
        try:
            await (serve(local) if serve else Node(local, watch=self._watch).run())
        finally:
            await asyncio.to_thread(local.close)

    def _state(self) -> NodeState:
        if self._watcher is None:
            return NodeState.NOT_WATCHING
        # A database that was just deleted or put back lacks what the watcher has logged.
        reader = self.local.reader
        is_same = reader.has_seen_database() and reader.openings == self._watched_opening
        return self._watcher.state if is_same else NodeState.BUSY

    def _downloads(self) -> Downloads:
        return self.local.files.downloads

    async def _watch_files(self, debounce: float | None, ignore: IgnoreRules) -> None:
        local, self._watched_opening = self.local, self.local.reader.openings
        hashing = BackgroundHashing(local.writer.hashes, lambda path: watcher.mark(path, "hashed"))
        watcher: Watcher
        self._watcher = watcher = Watcher(
            self._root,
            ignore,
            lambda paths, past_grace: local.write(
                write_path.ingest_without_waiting, paths, past_grace, hashing.take_over
            ),
            lambda: time.monotonic() - local.last_received < _RECEIVING,
            local.writer.grace,
            debounce,
            lambda problem: local.write(_save_watch_problem, problem),
        )
        try:
            await watcher.run()
        finally:
            hashing.close()
            if self._watcher is watcher:
                self._watcher = None

    async def _on_thread(self, job: background_jobs.ThreadJob) -> None:
        await background_jobs.on_thread(job, self._root, self._thread_jobs)

    def _receiving_from_bucket(self) -> None:
        self.local.last_received = time.monotonic() + _RECEIVING_FROM_BUCKET

    async def _sync_with_bucket(self, peer: Peer) -> None:
        is_ours = self._our_buckets[peer]
        job = partial(background_jobs.follow_bucket, peer, is_ours, self._receiving_from_bucket)
        try:
            await self._on_thread(job)
        finally:
            is_ours.clear()

    async def _sync_files_with_bucket(self, peer: Peer) -> None:
        is_ours = self._our_buckets[peer]
        job = partial(background_jobs.follow_bucket_blocks, peer, is_ours, self._downloads)
        await self._on_thread(job)

    async def _over_http(
        self, follow: Callable[[LocalNode, PeerInterface, Peer], Awaitable[None]], peer: Peer
    ) -> None:
        # A node with no peers need not import aiohttp.
        from noema_node.sync.http.client import HttpPeer
        from noema_node.sync.http.credentials import Credentials

        async with HttpPeer(self.local, Credentials(peer)) as remote:
            return await follow(self.local, remote, peer)
