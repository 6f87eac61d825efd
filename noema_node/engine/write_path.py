"""The one write path: lock, finish what an unclean stop left, commit, write the files."""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress

from noema_node.engine import made_twice, offloaded, reindex, scrubbing, shared_folders
from noema_node.engine.attachments import expiry
from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe, rules, scan
from noema_node.engine.files.scan import EVERYWHERE
from noema_node.engine.files.write_to_disk import IN_THE_WAY, STILL_OPEN, write_pending
from noema_node.engine.transaction import transaction
from noema_node.model.errors import NoemaError, StorageError
from noema_node.model.log.event import NOEMA
from noema_node.store.config import hook_sessions
from noema_node.store.db import database, log_queries, scrub
from noema_node.store.db.failures import STORAGE_ERRORS
from noema_node.store.index import batches, outdated

_RETRIED_AT_ONCE = 10
_READER_SECONDS = 2
# While writes that were put off are judged by new rules: `>` and the last id that was.
_JUDGED = "judged until"


@contextmanager
def writing(engine: Engine) -> Iterator[None]:
    """Hold the lock. Whatever is committed meanwhile has its files written at the end.

    Once the lock is free again, the work follows that must not be done under it.
    """
    if engine.holds_lock:
        with _writing(engine):
            yield
        return
    with engine.locked():
        with _writing_files(engine):
            yield
        scrub_lock = scrubbing.take_on(engine)
    if scrub_lock:
        scrubbing.run_after_write(engine, scrub_lock, _writing)
    if engine.offloaded.was_refused:
        engine.offloaded.was_refused = False
        # A node does this as it syncs with the bucket, on a thread that holds up no write.
        if not node_probe.is_running(engine.root):
            resume_merges(engine)


@contextmanager
def _writing(engine: Engine) -> Iterator[None]:
    with engine.locked() as outermost, _writing_files(engine) if outermost else nullcontext():
        yield


@contextmanager
def _writing_files(engine: Engine) -> Iterator[None]:
    # Each writer empties the queue before it unlocks, so a write found here means a crash.
    write_pending(engine, recovering=True)
    if outdated.has_other_rules(engine.db):
        reindex.begin(engine)
    try:
        yield
    except Exception:
        with suppress(NoemaError, *STORAGE_ERRORS):
            write_pending(engine)
        raise
    try:
        write_pending(engine)
        if engine.settings.files.shared:
            _forget_in_shares(engine)
        if scrub.is_new(engine.db):
            expiry.remove_erased(engine)
            hook_sessions.erase_text(engine.root)
            scrub.begin(engine.db)
    except STORAGE_ERRORS as error:
        raise StorageError(
            f"The change is in the log, but writing its file failed ({error}). Free some space "
            "or check the disk, then run `noema sync`; do not repeat the change."
        ) from error


def _forget_in_shares(engine: Engine) -> None:
    """A shared folder's cortex has a history of its own, and would only see a delete."""
    for inner, trace_ids in shared_folders.take_forgotten(engine):
        with writing(inner), transaction(inner) as txn:
            for trace_id in trace_ids:
                txn.emit("forget", trace_id, None, [*txn.log.heads(trace_id)])


def resume_merges(engine: Engine) -> None:
    """Finish the merges that were waiting for an offloaded version."""
    with engine.reading():
        some = batches.split(engine.db, log_queries.deferred_merges(engine.db))
    for batch in some:
        offloaded.fetch_history(engine, batch)
        with _writing(engine), transaction(engine) as txn:
            txn.actor = NOEMA
            log_queries.clear_deferred_merges(engine.db, batch)
            for trace_id in batch:
                txn.mark_changed(trace_id)
            made_twice.tidy(txn, set(batch))
    engine.offloaded.was_refused = False


def has_unfinished_work(engine: Engine) -> bool:
    """Whether a writer left work undone."""
    stale = outdated.has_other_rules(engine.db)
    return bool(stale or engine.files.pending_writes() or scrub.is_due(engine.db))


@contextmanager
def erasing(engine: Engine) -> Iterator[None]:
    """However many writes erase something within this, one scrub follows, and is waited for."""
    if engine.holds_lock:
        yield
        return
    with closing(scrubbing.lock_of(engine)) as lock:
        lock.acquire()
        yield
        try:
            is_done = scrubbing.run(engine, lock, _writing, seconds_for_readers=_READER_SECONDS)
        except StorageError as error:
            raise StorageError(
                f"The change is in the log, but {scrubbing.UNFINISHED}. {error.cause} "
                "Then run `noema sync`."
            ) from error
    if not is_done:
        engine.warn(
            f"Some {scrubbing.UNFINISHED}, because a long read is under way. "
            "The node or the next command finishes that."
        )


def finish_scrub(engine: Engine, go_on: Callable[[], bool]) -> None:
    if (lock := scrubbing.lock_of(engine)).acquire():
        scrubbing.run(engine, lock, _writing, go_on=go_on)


def finish_reindex(engine: Engine, go_on: Callable[[], bool] = lambda: True) -> None:
    """Do what is left of a rebuild, and let other writers in between its batches.

    It gives up if it gets no further, as when a process with other rules begins it again.
    """
    before = -1
    while go_on():
        with engine.reading():
            is_due, (done, total) = outdated.has_any(engine.db), outdated.progress(engine.db)
        if not is_due or done <= before:
            return
        engine.progress("Indexing", before := done, total)
        with writing(engine):
            reindex.next_batch(engine)


def closed_since_blocked(engine: Engine) -> list[str]:
    """The traces that waited for another program to close their file, which it now has."""
    waiting = [i for i, why in engine.files.blocked_writes().items() if why == STILL_OPEN]
    return [i for i in waiting if not ((r := engine.files.of(i)) and engine.disk.is_in_use(r.path))]


def finish_pending_work(engine: Engine, *, blocked: bool = False) -> None:
    """Finish another process's work if it died, and with `blocked` retry what was put off."""
    with engine.reading():
        due = has_unfinished_work(engine)
        again = [*engine.files.blocked_writes()] if blocked else closed_since_blocked(engine)
    if due or again:
        _retry(engine, again)


def _retry(engine: Engine, trace_ids: list[str]) -> None:
    """Two traces that swap places may fall into different batches, and are then tried together."""
    with engine.reading():
        some = batches.split(engine.db, trace_ids)
    for batch in some or [[]]:
        with writing(engine):
            write_pending(engine, also=batch)
    if len(some) > 1:
        with writing(engine):
            blocked = engine.files.blocked_writes()
            write_pending(engine, also=[i for i in trace_ids if blocked.get(i) == IN_THE_WAY])


def write_now(engine: Engine, trace_ids: Iterable[str]) -> None:
    """Try writes that were put off. They are queued first, so that a crash is recovered from."""
    with writing(engine), database.transaction(engine.db):
        for trace_id in trace_ids:
            engine.files.queue_write(trace_id)


def follow_rules(engine: Engine) -> None:
    """Once the ignore rules or the settings have changed, judge again what they had left out."""
    now = rules.current(engine)
    if now.problem:
        return
    with engine.reading():
        is_new = not rules.are_applied(engine, now)
        is_due = bool(database.get_meta(engine.db, _JUDGED))
    if is_new:
        with writing(engine):
            rules.drop_unused_former(engine)
            with database.transaction(engine.db):
                database.set_meta(engine.db, rules.APPLIED, now.fingerprint)
                database.set_meta(engine.db, _JUDGED, ">")
                is_due = _judge_next_batch(engine)
    while is_due and not engine.holds_lock:
        with writing(engine), database.transaction(engine.db):
            is_due = _judge_next_batch(engine)


def _judge_next_batch(engine: Engine) -> bool:
    """Returns whether more are left."""
    if not (until := database.get_meta(engine.db, _JUDGED)):
        return False
    left = engine.files.left_out_after(until[1:], batches.TRACES + 1)
    write_now(engine, batch := batches.first(engine.db, left))
    database.set_meta(engine.db, _JUDGED, f">{batch[-1]}" if batch != left else "")
    return batch != left


def failed_writes(engine: Engine) -> dict[str, list[str]]:
    """The traces whose file the system refused to write, by its reason."""
    found = defaultdict(list)
    for trace_id, reason in engine.files.blocked_writes().items():
        if reason not in (STILL_OPEN, IN_THE_WAY):
            found[reason].append(trace_id)
    return found


def retry_failed_writes(engine: Engine) -> None:
    """No event says that a folder is writable again, or that a disk has room, so a node polls.

    It tries a few files for each reason, and all of them only once one has been written.
    """
    with engine.reading():
        failed = failed_writes(engine)
    for trace_ids in failed.values():
        _retry(engine, tried := random.sample(trace_ids, min(len(trace_ids), _RETRIED_AT_ONCE)))
        with engine.reading():
            blocked = engine.files.blocked_writes()
        if not all(trace_id in blocked for trace_id in tried):
            _retry(engine, [i for i in trace_ids if i in blocked])


def is_readable_again(engine: Engine) -> bool:
    """Whether a folder that could not be listed now can."""
    paths = [path for path, hold in engine.files.held_files().items() if hold.kind == "unknown"]
    if not paths:
        return False
    listing = rules.listing(engine).look(paths)
    return any(not listing.why_unknown(path) and path not in listing.present for path in paths)


def ingest_changes(engine: Engine, paths: Collection[str] = EVERYWHERE, deletes: str = "") -> None:
    """Log what changed at some paths, waiting out any save that may be in progress."""
    finish_pending_work(engine)
    scan.scan(engine, paths, writing, deletes)
    follow_rules(engine)
    finish_pending_work(engine, blocked=paths is EVERYWHERE)


def ingest_without_waiting(
    engine: Engine,
    paths: Collection[str],
    past_grace: Collection[str],
    hashed_elsewhere: Callable[[Mapping[str, int]], Iterable[str]],
) -> set[str]:
    """For the watcher, which does its own waiting. Returns the paths in their grace period."""
    found = scan.find_differences(engine, paths)
    for path in hashed_elsewhere(found.changed):
        del found.changed[path]
        found.other = [other for other in found.other if other != path]
    in_grace = scan.ingest_differences(engine, found, past_grace, "", writing) if found else set()
    if paths is EVERYWHERE:
        follow_rules(engine)
    finish_pending_work(engine, blocked=paths is EVERYWHERE or bool(found.other))
    return in_grace
