"""Resolve a divergence. Its versions come from the log, never from its markdown."""

from dataclasses import replace

from noema_node.engine import edits, lookup, made_twice, reads
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan
from noema_node.engine.results import Divergence, Side
from noema_node.engine.transaction import Transaction
from noema_node.model import clock, names
from noema_node.model.errors import ConflictError, NoemaError
from noema_node.model.merge import overlay
from noema_node.model.merge.fold import version_name
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db import overwritten
from noema_node.store.db.event_log import EventLog
from noema_node.store.index.trace_rows import TraceRow


def _source(engine: Engine, ref: str) -> str:
    """The trace that `ref` names, or whose divergence it names."""
    rescan.refresh(engine, ref)
    with engine.reading():
        row = lookup.exact(engine, ref, engine.access)
    return (row.id if row else ref).removeprefix(names.DIVERGENCE)


def _heads(row: TraceRow) -> list[str]:
    if names.is_attachment_id(row.id):
        raise NoemaError(
            f"{row.path} is an attachment. Of two versions, delete the one that you do not want."
        )
    if not row.diverged:
        raise NoemaError(f"{row.id} has no divergence. `noema status` lists those that have.")
    return row.heads


def sides(engine: Engine, ref: str) -> Divergence:
    trace_id = _source(engine, ref)
    with engine.reading() as log:
        row = lookup.find(engine, trace_id, prefix=False)
        heads = _heads(row)
        shown = [log.version(hash) for hash in row.shown.split() if log.doc(hash)]
        newest = max(shown, key=lambda version: version.rank).event
        found = [Side(newest.hash, newest.origin, reads.current(engine, row).text)]
        for hash in row.diverged.split():
            engine.access.require_version(row, doc := reads.at(log, heads, hash))
            found.append(Side(hash, log.version(hash).event.origin, doc.text))
    return Divergence(version_name(heads), found)


def resolve(
    engine: Engine,
    ref: str,
    *,
    accept: str | None = None,
    body: str | None = None,
    text: str | None = None,
    keep_both: bool = False,
    union: bool = False,
    base: str | None = None,
) -> list[str]:
    """Returns the trace's id, and then those of any traces that `keep_both` made."""
    if sum((accept is not None, body is not None, text is not None, keep_both, union)) != 1:
        raise NoemaError(
            "Say how to resolve it: accept one version, give a text, keep both, or take the union."
        )
    with edits.changing(engine, _source(engine, ref)) as (txn, row):
        trace_id, heads, doc = row.id, _heads(row), reads.current(engine, row)
        if base is not None and set(txn.log.named(trace_id, base)) != set(heads):
            raise ConflictError(
                f"The divergence of {trace_id} is now at version {version_name(heads)}, "
                f"not {base}. Read it again before you resolve it."
            )
        if accept is not None:
            chosen = _chosen(txn.log, heads, accept)
            if chosen in row.diverged:
                doc = replace(doc, text=reads.at(txn.log, heads, chosen).text)
        elif union:
            doc = replace(doc, text=_union(txn.log, heads))
        elif not keep_both:
            text = trace.with_body(doc.text, body or "") if text is None else text
            doc = replace(doc, text=trace.touched(text, clock.now_ms()))
        edits.require_allowed(txn, trace_id, doc, heads)
        made = [_split_off(txn, trace_id, doc, h) for h in row.diverged.split() if keep_both]
        txn.emit("resolve", trace_id, doc, heads)
    if not engine.principal.is_agent:
        # The user has seen both sides, and will often tidy the result in an editor.
        with engine.locked():
            overwritten.clear(engine.db, [trace_id])
    return [trace_id, *made]


def _chosen(log: EventLog, heads: list[str], accept: str) -> str:
    events = [log.version(hash).event for hash in heads if log.doc(hash)]
    matches = [e for e in events if accept in (e.origin, e.cortex_id, e.id)] or [
        e for e in events if len(accept) >= 4 and e.hash.startswith(accept)
    ]
    if len(matches) != 1:
        choices = ", ".join(f"{e.hash[:12]} (from {e.origin})" for e in events)
        problem = "Several versions are" if matches else "No version is"
        raise NoemaError(f"{problem} from {accept!r}. Accept one of: {choices}.")
    return matches[0].hash


def _union(log: EventLog, heads: list[str]) -> str:
    """By rule 2 whatever the heads name, since this writes an event and need not agree with any."""
    from noema_node.model.merge.rule2.fold import fold

    state = fold(log, heads)
    assert state.doc
    sides = [doc for head in state.diverged if (doc := fold(log, heads, head).doc)]
    for doc in (state.doc, *sides):
        if problem := frontmatter.split(doc.text).warning:
            raise NoemaError(f"Nothing was resolved: in one version {problem}. Use --edit.")
    return overlay.union(state.doc, sides)


def _split_off(txn: Transaction, trace_id: str, kept: Doc, head: str) -> str:
    own = reads.at(txn.log, [head])
    folder, slash, _ = kept.path.rpartition("/")
    stem = names.stem(kept.path).encode()[:240].decode(errors="ignore")
    path = own.path if own.path != kept.path else f"{folder}{slash}{stem}-{head[:6]}.md"
    new_id, doc = made_twice.as_own_trace(trace_id, head, Doc(kept.area, path, own.text))
    edits.require_allowed(txn, new_id, doc, [head])
    txn.emit("create", new_id, doc)
    return new_id
