"""Slow work that a node does by itself: indexing, embedding, consolidation and bucket sync."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing

from noema_node.curation import consolidate
from noema_node.engine import write_path
from noema_node.engine.attachments import expiry, pdf_text
from noema_node.engine.attachments.downloads import Downloads
from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.node.thread_jobs import Stop
from noema_node.recall import semantic_search
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import attachment_queries, log_queries, notices, streams
from noema_node.store.fs.process_lock import ProcessLock
from noema_node.sync import block_protocol

log = logging.getLogger("noema")

_HOUR = 3600


def reindex(engine: Engine, stop: Stop) -> None:
    log.info("rebuilding the index; `noema status` shows how far it is")
    while not stop.wait(0.1):
        write_path.finish_reindex(engine, lambda: not stop.is_set())


def scrub(engine: Engine, stop: Stop) -> None:
    while not stop.wait(0.5):
        write_path.finish_scrub(engine, lambda: not stop.is_set())


def embed(engine: Engine, stop: Stop) -> None:
    done = None
    for _ in stop.after_commits(1):
        with engine.reading():
            end = engine.openings, log_queries.revision(engine.db)
        if end != done:
            semantic_search.backfill(engine, go_on=lambda: not stop.is_set())
            done = end


def consolidate_on_schedule(engine: Engine, stop: Stop) -> None:
    while not stop.wait(min(60, engine.settings.consolidation.interval / 2)):
        if consolidate.is_due(engine):
            result = consolidate.run(engine)
            for note in result["notes"]:
                log.warning("consolidation: %s", note)
            if result["run"]:
                log.info(
                    "consolidation %s changed %d traces", result["run"], len(result["changes"])
                )


def _is_withdrawn(engine: Engine, peer: Peer) -> bool:
    """A commit may wake a job before the node has seen the settings that end it."""
    return engine.settings.has_paused(peer) or engine.settings.has_removed(peer)


def follow_bucket(
    peer: Peer,
    is_ours: threading.Event,
    on_receive: Callable[[], object],
    engine: Engine,
    stop: Stop,
) -> None:
    """Soon after each change here, and once an interval for the others'. Failures back off.

    Every process runs this, since each has credentials of its own, or none. One that succeeds keeps
    the bucket's lock and sets `is_ours`. One that fails lets the next try.
    """
    from noema_node.sync.bucket.bucket_sync import BucketSync

    bucket, synced, pause, last = BucketSync(engine, peer, on_receive), -1, 0.0, None
    stop.due = 0
    lock = ProcessLock(engine.root, f"bucket-{names.sha256(peer.endpoint.encode())[:12]}")
    with closing(lock):
        for _ in stop.after_commits(0.5):
            with engine.reading():
                end = streams.end(engine.db)
            if _is_withdrawn(engine, peer):
                continue
            if time.monotonic() < stop.due and (end == synced or pause):
                continue
            if not lock.acquire():
                is_ours.clear()
                continue
            error = bucket.sync()["error"]
            if bucket.has_failed:
                is_ours.clear()
                lock.close()
            else:
                is_ours.set()
            if error != last:
                log.info("%s: %s", peer.name, error or "in sync again")
            interval, last, synced = engine.settings.interval, error, end
            pause = min(2 * pause or 1, interval) if bucket.has_failed else 0
            stop.due = time.monotonic() + (pause or interval) * random.uniform(0.7, 1)


def follow_bucket_blocks(
    peer: Peer,
    is_ours: threading.Event,
    downloads: Callable[[], Downloads],
    engine: Engine,
    stop: Stop,
) -> None:
    """After each change to attachments, once an interval while any is lacking, and else hourly."""
    from noema_node.sync.bucket.bucket_blocks import BucketBlocks

    done = None
    for _ in stop.after_commits(0.5):
        if not is_ours.is_set():
            continue
        with engine.reading():
            report, status = notices.peer(engine.db, peer.name), block_protocol.file_status(engine)
            has_any = attachment_queries.last_event(engine.db)
        if _is_withdrawn(engine, peer):
            continue
        # The report's clock moves when the bucket has taken events, which their blocks wait for.
        is_whole = report.get("counted_at") == has_any and not report["files"]["waiting"]
        state = status["stamp"], None if is_whole else report.get("vclock")
        if has_any and report.get("contact") and (state != done or time.monotonic() >= stop.due):
            problem = BucketBlocks(engine, peer, downloads(), lambda: not stop.is_set()).sync()
            is_settled = is_whole and not (problem or status["wants_blocks"])
            done = state
            stop.due = time.monotonic() + (_HOUR if is_settled else engine.settings.interval)


def tend_attachments(downloads: Callable[[], Downloads], engine: Engine, stop: Stop) -> None:
    """Place what needs no peer, index new PDFs, and remove old versions that have expired."""
    done, due = None, 0.0
    for _ in stop.after_commits(1):
        if (status := block_protocol.file_status(engine))["stamp"] != done:
            if status["wants_blocks"]:
                downloads().finish_without_peers()
            pdf_text.index_new(engine, lambda: not stop.is_set())
            done = status["stamp"]
        if time.monotonic() >= due:
            expiry.remove_expired(engine)
            due = time.monotonic() + _HOUR
