"""List a trace's versions, and compare two of them."""

import difflib
import re

from noema_node.engine.access import Right
from noema_node.engine.engine import Engine
from noema_node.engine.history import selection
from noema_node.engine.lookup import exact, find, has_match
from noema_node.engine.reads import at
from noema_node.model import attachment, clock, names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.log import history
from noema_node.model.log.history import Version
from noema_node.model.merge import word_diff
from noema_node.model.merge.fold import version_name
from noema_node.model.merge.rule1 import diff3
from noema_node.model.results import Diff, LoggedEvent
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import trace_rows

_HASH = re.compile(r"[0-9a-f]{4,64}(?:\.\.[0-9a-f]{4,64})?")


def events(engine: Engine, ref: str | None, limit: int | None) -> list[LoggedEvent]:
    """Events, newest first: of one trace, which may be purged, or of the whole cortex."""
    with engine.reading() as log:
        if ref is None:
            engine.access.require(Right.MANAGE, "Listing every event")
            versions = list(log.newest(-1 if limit is None else limit))
        else:
            # What a purged trace's level was is no longer known.
            known = engine.access.has(Right.MANAGE) and log.knows(ref)
            trace_id = ref if known else find(engine, ref).id
            versions = log.versions(trace_id.removeprefix(names.DIVERGENCE))
            versions = sorted(versions, key=lambda v: (v.depth, v.rank), reverse=True)[:limit]
        concurrent: set[str] = set()
        diverged: set[str] = set()
        for trace_id in {version.event.trace_id for version in versions} - {""}:
            concurrent |= history.concurrent([v.event for v in log.versions(trace_id)])
            row = trace_rows.row(engine.db, trace_id)
            diverged.update(row.diverged.split() if row else ())
        return [_event(log, version, concurrent, diverged) for version in versions]


def _event(
    log: EventLog, version: Version, concurrent: set[str], diverged: set[str]
) -> LoggedEvent:
    event = version.event
    state, reason = log.state_of(event.hash)
    return {
        "id": event.id,
        "version": version_name([event.hash]),
        "timestamp": clock.to_iso(event.time, "milliseconds"),
        "action": event.action,
        "trace_id": event.trace_id,
        "origin": event.origin,
        "actor": event.actor,
        "cortex_id": event.cortex_id,
        "parents": [version_name([parent]) for parent in event.parents],
        "vclock": event.fields.get("vclock"),
        "head": event.hash in log.heads(event.trace_id),
        "concurrent": event.hash in concurrent,
        "diverged": event.hash in diverged,
        "erased": version.erased,
        "state": state,
        "reason": reason,
    }


def diff(engine: Engine, ref: str, old: str | None, new: str | None) -> Diff:
    """Compare two versions. The defaults are the current one, and the one that it replaced.

    `ref` may also be a version, which is then the newer of the two.
    """
    with engine.reading() as log:
        start: list[str] = []
        if not (old or new or exact(engine, ref, engine.access)) and _HASH.fullmatch(ref):
            try:
                change, first = (selection.version(engine, ref.split("..")[i]) for i in (-1, 0))
            except NotFoundError:
                if not has_match(engine, ref):
                    raise
            else:
                if change.folder is None:
                    raise NoemaError("That version was erased by `purge` or `forget`.")
                if first.trace_id != change.trace_id:
                    raise NoemaError(
                        "That is a change of many files. `noema log --each` lists them."
                    )
                ref, new, start = change.trace_id, change.hash, [first.hash]
        row = find(engine, ref)
        trace_id = row.id.removeprefix(names.DIVERGENCE)
        row = find(engine, trace_id)
        after = log.named(trace_id, new) if new else row.text_heads
        rival = [] if new or old else row.diverged.split()[:1]
        before = log.named(trace_id, old) if old else rival or _before(log, start or after)
        # Of a divergence only the clash is compared, since the note has the rest of both sides.
        earlier = at(log, row.heads, *rival) if rival else before and at(log, before)
        docs = [earlier or None, later := at(log, after)]
        for doc in filter(None, docs):
            engine.access.require_version(row, doc)
    texts = [doc.text if doc else "" for doc in docs]
    if names.is_attachment_id(trace_id):
        texts = [text and _described(text) for text in texts]
    labels = [version_name(heads) or "nothing" for heads in (before, after)]
    lines = difflib.unified_diff(diff3.lines(texts[0]), diff3.lines(texts[1]), labels[0], labels[1])
    text = "".join(line if line.endswith("\n") else line + "\n" for line in lines)

    return {
        "id": trace_id,
        "old": labels[0],
        "new": labels[1],
        "diff": text,
        "old_path": names.join(earlier.area, earlier.path) if earlier else None,
        "path": names.join(later.area, later.path),
        "hunks": word_diff.hunks(*texts),
    }


def _described(block_list: str) -> str:
    size, digest = attachment.size_in(block_list), names.sha256(block_list.encode())
    return f"An attachment of {size:,} bytes, with the digest {digest[:12]}\n"


def _before(log: EventLog, heads: list[str]) -> list[str]:
    if len(heads) > 1:
        return sorted(history.common_ancestors(log, heads[1:], heads[0]))
    return list(log.version(heads[0]).event.parents)
