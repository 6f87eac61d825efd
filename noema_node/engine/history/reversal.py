"""Bring many traces to an earlier state, by ordinary events and a few at a time.

Each trace is planned again under the lock and changed by one event. So a kill loses nothing, and
a second run finds only what is left.
"""

import os
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from noema_node.engine import edits, offloaded, reads, team_standing, write_policy
from noema_node.engine.attachments.downloads import Downloads
from noema_node.engine.engine import ANY_COMMAND, Engine
from noema_node.engine.peer_status import peer_statuses
from noema_node.engine.transaction import Transaction, transaction
from noema_node.engine.write_path import ingest_changes, writing
from noema_node.model import attachment, clock, names
from noema_node.model.errors import NoemaError
from noema_node.model.log.history import MissingPayloadError, OffloadedError
from noema_node.model.merge import word_diff
from noema_node.model.results import Reversal, Reverted
from noema_node.model.text import trace
from noema_node.model.text.trace import Doc
from noema_node.store.db import changes, streams
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import batches, trace_rows
from noema_node.store.index.trace_rows import TraceRow

_BATCH_SECONDS = 0.2


class CannotError(Exception):
    """Why a trace is left alone."""


class Target(NamedTuple):
    """`undoes` has the versions that it takes back, and `left` why others of them stay.

    `waiting` has the heads that stay in a divergence. With None, all that are in one do.
    """

    doc: Doc
    undoes: Collection[str]
    left: Collection[str] = ()
    waiting: Collection[str] | None = None


# Takes a trace as it is now. Returns None if it is not concerned.
Planner = Callable[[EventLog, TraceRow, Doc], Target | None]


def state_at(log: EventLog, heads: Collection[str]) -> tuple[Doc, tuple[str, ...]]:
    """What these heads show, and those of them that wait in a divergence."""
    try:
        state = reads.state_at(log, heads)
        assert state.doc
        return state.doc, state.diverged
    except OffloadedError as error:
        raise CannotError(
            "the earlier version is offloaded to a bucket that cannot be reached"
        ) from error
    except NoemaError as error:
        is_missing = isinstance(error.__cause__, MissingPayloadError)
        why = "has not arrived yet; sync first" if is_missing else "was erased"
        raise CannotError(f"the earlier version {why}") from error


@dataclass
class _Run:
    engine: Engine
    planner: Planner
    dry_run: bool
    seen_until: int | None
    result: Reversal
    hunks: int
    written: list[str] = field(default_factory=list)
    events: list[tuple[int, int, str]] = field(default_factory=list)

    def batch(self, txn: Transaction, trace_ids: Iterator[str]) -> None:
        held, end = self.engine.files.held_files(), time.monotonic() + _BATCH_SECONDS
        for trace_id in trace_ids:
            row = trace_rows.row(self.engine.db, trace_id)
            try:
                if row is None:
                    raise CannotError("it was erased by `purge` or `forget`, with its history")
                hold = held.get(row.path)
                self.one(txn, row, hold.reason if hold and hold.kind != "deleted" else "")
            except CannotError as error:
                self.leave(trace_id, row, str(error))
            if time.monotonic() > end:
                return

    def leave(self, trace_id: str, row: TraceRow | None, reason: str) -> None:
        self.result["left"].append(
            {"id": trace_id, "path": row.path if row else "", "reason": reason}
        )

    def one(self, txn: Transaction, row: TraceRow, why_held: str) -> None:
        now = reads.current(self.engine, row)
        if (target := self.planner(txn.log, row, now)) is None:
            return
        for reason in target.left:
            self.leave(row.id, row, reason)
        diverged = {*row.diverged.split()}
        seen = diverged if target.waiting is None else {*row.heads} & {*target.waiting}
        parents, gone = [head for head in row.heads if head not in seen], diverged - seen
        doc = target.doc
        if not gone and (doc == now or (doc.area == now.area == "trash" and doc.text == now.text)):
            return
        if self.seen_until is not None and any(
            txn.log.version(h).arrival > self.seen_until for h in row.heads
        ):
            raise CannotError("it has changed since the preview; run this again")
        if why_held:
            raise CannotError(f"its file is held: {why_held}")
        if reason := write_policy.refusal(txn, row.id, doc, parents, ANY_COMMAND):
            raise CannotError(reason)
        if names.is_attachment_id(row.id) and doc.area != "trash":
            self.require_content(row, now, doc)
        self.result["changes"].append(described(row, doc, doc.text != now.text))
        if len(self.result["changes"]) <= self.hunks and not names.is_attachment_id(row.id):
            self.result["changes"][-1]["hunks"] = word_diff.hunks(now.text, doc.text)
        if not self.dry_run:
            action = trace.action(now.area, doc.area)
            event = txn.emit(
                action, row.id, doc, parents, seen, edit_of=row.digest, undoes=target.undoes
            )
            self.written.append(row.id)
            self.events.append((changes.time_of(event), len(self.events), event.hash[:12]))

    def require_content(self, row: TraceRow, now: Doc, doc: Doc) -> None:
        engine, digest = self.engine, names.sha256(doc.text.encode())
        files = engine.blobs.kept(digest), engine.blobs.whole(digest)
        is_here = any(map(os.path.exists, files)) or engine.files.with_digests([digest])
        if (
            is_here
            or not attachment.size_in(doc.text)
            or (doc.text == now.text and now.area != "trash")
        ):
            return
        is_recent = clock.now_ms() - row.changed < attachment.KEPT_DAYS * clock.DAY_MS
        if not (is_recent and (engine.settings.peers or len(streams.vclock(engine.db)) > 1)):
            raise CannotError("that version of the attachment is no longer kept")
        engine.warn(
            "Some attachments are not on this machine. A peer or a bucket has to send them."
        )


def described(row: TraceRow, doc: Doc, is_edited: bool) -> Reverted:
    is_renamed = doc.path != row.wanted_path
    action = trace.action(row.area, doc.area)
    return {
        "action": "rename" if action == "update" and is_renamed and not is_edited else action,
        "path": row.path if doc.area == "trash" else names.join(doc.area, doc.path),
        "old_path": row.path if is_renamed and row.area != "trash" else None,
        "title": row.title,
        "id": row.id,
    }


def run(
    engine: Engine,
    trace_ids: Collection[str],
    planner: Planner,
    *,
    dry_run: bool,
    revision: str | None,
    cutoff: int | None = None,
    hunks: int = 0,
) -> Reversal:
    """With the `revision` of a preview, what has changed since then is left alone."""
    if revision is not None and not (revision.isascii() and revision.isdigit()):
        raise NoemaError("`revision` is the one that a dry run returned.")
    with engine.reading():
        result: Reversal = {
            "dry_run": dry_run,
            "changes": [],
            "left": [],
            "time": None if cutoff is None else clock.to_iso(cutoff, "milliseconds"),
            "version": None,
            "revision": str(streams.end(engine.db)),
        }
    work = _Run(
        engine, planner, dry_run, None if revision is None else int(revision), result, hunks
    )
    if not dry_run:
        offloaded.fetch_history(engine, trace_ids)
    rest = [*reversed([*trace_ids])]
    with engine.allowing_secret(ANY_COMMAND):
        while rest:
            engine.progress(
                "Planning" if dry_run else "Taking back", len(trace_ids) - len(rest), len(trace_ids)
            )
            with engine.reading():
                taken = (rest.pop() for _ in batches.first(engine.db, reversed(rest)))
            if dry_run:
                with engine.reading():
                    work.batch(Transaction(engine), taken)
            else:
                with writing(engine), transaction(engine) as txn:
                    work.batch(txn, taken)
    if work.events:
        result["version"] = "..".join(dict.fromkeys([min(work.events)[2], max(work.events)[2]]))
    _confirm(engine, work.written)
    result["changes"].sort(key=lambda change: change["path"])
    return result


def _confirm(engine: Engine, written: list[str]) -> None:
    if any(map(names.is_attachment_id, written)):
        Downloads(engine).finish_without_peers()
    with engine.reading():
        blocked = engine.files.blocked_writes().keys() & written
        keys = {row.wanted_path_key for row in trace_rows.rows(engine.db, written).values()}
        for row in trace_rows.displaced(engine.db):
            if row.wanted_path_key in keys and row.area != "trash":
                engine.warn(f"Two files want the name {row.wanted_path}, so one is now {row.path}.")
        if written and (why := team_standing.why_cut_off(engine)):
            engine.warn(f"These changes will not sync: {why}.")
    for trace_id in blocked:
        edits.confirm_written(engine, trace_id)


def settle_held_files(engine: Engine, has: Callable[[TraceRow], bool], result: Reversal) -> None:
    """What is held is in no log. A mass delete's files only have to be written again."""
    with engine.reading():
        held = engine.files.held_files()
        tracked = {t.trace_id: t.path for t in engine.files.by("path", held).values()}
        rows = [*filter(has, trace_rows.rows(engine.db, tracked).values())]
        for peer in (peer for peer in peer_statuses(engine) if peer["held"]):
            engine.warn(
                f"{peer['name']} holds back {peer['held']:,} files, as after a large delete. "
                "This cannot reach those. Run the same command there."
            )
    paths = {row.id: tracked[row.id] for row in rows if held[tracked[row.id]].kind == "deleted"}
    known = {one["id"] for one in result["left"]}
    result["left"] += (
        {
            "id": row.id,
            "path": row.path,
            "reason": f"its file is held; `noema restore {row.id}` puts back the logged text",
        }
        for row in rows
        if row.id not in paths and row.id not in known
    )
    rows = [row for row in rows if row.id in paths]
    listed = {change["id"] for change in result["changes"]}
    result["changes"] += (
        described(row, Doc(row.area, row.wanted_path, ""), False) | {"action": "recover"}
        for row in rows
        if row.id not in listed
    )
    if paths and not result["dry_run"]:
        ingest_changes(engine, [*paths.values()], deletes="restore")
        Downloads(engine).finish_without_peers()
