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

from noema_node.engine import write_path
from noema_node.engine.attachments.downloads import Downloads
from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe
from noema_node.engine.files.background_hashing import BackgroundHashing
from noema_node.engine.files.node_probe import NodeState
from noema_node.engine.files.watcher import Watcher
from noema_node.model.errors import NoemaError
from noema_node.model.ignore_rules import IgnoreRules
from noema_node.node import background_jobs, idle_checks, thread_jobs
from noema_node.node.commits import Commits
from noema_node.node.log_lines import LogLines
from noema_node.node.mesh import Mesh
from noema_node.node.poll import Poll, read_poll
from noema_node.node.probe_responder import answer_probes
from noema_node.node.restart_jobs import Job, Supervisor
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import notices
from noema_node.store.fs.process_lock import ProcessLock
from noema_node.sync.block_session import keep_files_in_sync
from noema_node.sync.following import keep_in_sync
from noema_node.sync.local_node import LocalNode, PeerInterface

log = logging.getLogger("noema")
_TICK = 1.0
# After so many seconds with no commit, the node that watches and syncs checks every fifth tick.
_QUIET_AFTER, _QUIET_TICKS = 20, 5
# For so many seconds after events were received, more are expected.
_RECEIVING = 0.3
_RECEIVING_FROM_BUCKET = 2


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
        self._commits = Commits(local)
        self._own_jobs = [*also, Job("following the log", self._commits.follow, 5)]
        self._watcher: Watcher | None = None
        self._watched_opening = 0
        self._complaint, self._lines = "", LogLines()
        self._mesh = Mesh(local.errors)
        self._our_buckets: dict[Peer, threading.Event] = defaultdict(threading.Event)
        self._checked_paths = idle_checks.of_node(self._root, ())
        self._setting: object = None
        self.started = asyncio.Event()

    async def run(self) -> None:
        for warning in self.local.reader.settings.warnings:
            log.warning("cortex.md: %s", warning)
        self._supervisor.assign({job.name: job for job in self._own_jobs})
        try:
            while True:
                try:
                    seen = self._idle_state()
                    if await self._tick():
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
            self._commits.close()
            await self._supervisor.stop()
            self._leader.close()
            with suppress(NoemaError):
                await self.local.flush()

    def _idle_state(self) -> object:
        """While this stays the same, a tick would find nothing to do."""
        in_memory = self._supervisor.idle_state(), self._mesh.idle_state()
        return idle_checks.stats_of(self._checked_paths), in_memory

    async def _rest(self, seen: object) -> None:
        until = time.monotonic() + idle_checks.LONGEST_REST
        while (now := time.monotonic()) < until:
            if self._is_leader and now - self._commits.last > _QUIET_AFTER:
                await self._commits.wait(_TICK * _QUIET_TICKS)
            else:
                await asyncio.sleep(_TICK)
            is_same = self._leader.acquire() == self._is_leader and self._idle_state() == seen
            if self.local.has_reports or not is_same:
                return

    def _complain(self, problem: str) -> None:
        if problem and problem != self._complaint:
            log.error("%s", problem)
        self._complaint = problem

    async def _tick(self) -> bool:
        """Returns whether the node may rest until something changes."""
        poll, is_leader = await self.local.read(read_poll, self._mesh), self._leader.acquire()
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
        hears_commits = self._commits.listen()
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
        return hears_commits and not poll.needs_polling

    def _leader_jobs(self, poll: Poll) -> dict[Hashable, Job]:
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
            scrubbing = partial(self._on_thread, background_jobs.scrub)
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

    def _bucket_jobs(self, poll: Poll) -> dict[Hashable, Job]:
        jobs: dict[Hashable, Job] = {}
        for peer in poll.team.peers.fixed:
            if peer.is_bucket:
                key = peer, self._sync_settings(poll)
                jobs[key] = Job(f"sync with {peer.name}", partial(self._sync_with_bucket, peer))
                jobs[key, "files"] = Job(
                    f"file sync with {peer.name}", partial(self._sync_files_with_bucket, peer)
                )
        return jobs

    def _sync_settings(self, poll: Poll) -> Hashable:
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
        state = self._watcher.state if is_same else NodeState.BUSY
        is_hashing = state is NodeState.CAUGHT_UP and self.local.writer.hashes.under_way
        return NodeState.HASHING if is_hashing else state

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

    async def _on_thread(self, job: thread_jobs.ThreadJob) -> None:
        await thread_jobs.run(job, self._root, self._commits.thread_jobs)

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
