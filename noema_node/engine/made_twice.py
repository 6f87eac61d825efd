"""Tidy up after notes that were begun on two machines, where the merge alone cannot."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from noema_node.engine import write_policy
from noema_node.engine.transaction import Transaction
from noema_node.model import names
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge.fold import fold
from noema_node.model.text import frontmatter
from noema_node.model.text.trace import Doc
from noema_node.store.db import overwritten
from noema_node.store.index import entries, trace_rows


def as_own_trace(trace_id: str, head: str, doc: Doc) -> tuple[str, Doc]:
    """An id and a text for a version that leaves its trace. Every node gets the same."""
    new_id, parts = f"{trace_id[:180]}-{head[:6]}", frontmatter.split(doc.text)
    if parts.scalar("id") == trace_id and "id" in parts.block.spans:
        doc = replace(doc, text=frontmatter.patch(doc.text, {"id": new_id}))
    return new_id, doc


def tidy(txn: Transaction, trace_ids: Iterable[str]) -> None:
    """For traces that events have just arrived of."""
    if txn.barred:
        return
    txn.update_states()
    notes = [i for i in trace_ids if i and not names.is_attachment_id(i)]
    for trace_id in notes:
        if len(txn.log.heads(trace_id)) > 1 and txn.log.has_several_roots(trace_id):
            with suppress(MissingPayloadError):
                _drop_empty_heads(txn, trace_id)
                _split_own_note(txn, trace_id)
    _purge_empty_rivals(txn, notes)


def _is_empty_root(txn: Transaction, head: str) -> bool:
    version = txn.log.version(head)
    return not version.depth and version.digest == names.EMPTY_DIGEST


def _drop_empty_heads(txn: Transaction, trace_id: str) -> None:
    """Rule 2 passes over them, but rule 1 would show one in place of written text."""
    heads = [*txn.log.heads(trace_id)]
    empty = [head for head in heads if _is_empty_root(txn, head)]
    if 0 < len(empty) < len(heads) and txn.state(trace_id).diverged:
        state = fold(txn.log, {*heads} - {*empty})
        parents = [*state.shown, *empty]
        if state.doc and not write_policy.refusal(txn, trace_id, state.doc, parents):
            digest = names.sha256(state.doc.text.encode())
            txn.emit("resolve", trace_id, state.doc, parents, state.diverged, edit_of=digest)


def _split_own_note(txn: Transaction, trace_id: str) -> None:
    """Only the node that wrote it last does this, since any other would race with its edits."""
    if len({doc.path for head in txn.log.heads(trace_id) if (doc := txn.log.doc(head))}) < 2:
        # Two notes have two names. A merge that says so may replay the whole history.
        return
    state, files = txn.state(trace_id), txn.engine.files
    for head, root in state.other_notes:
        own = txn.log.doc(head)
        if not (own and state.doc) or txn.log.version(head).event.stream != txn.stream:
            continue
        new_id, doc = as_own_trace(trace_id, root, own)
        parents = [*state.shown, head]
        if txn.log.knows(new_id) or write_policy.refusal(txn, trace_id, state.doc, parents):
            continue
        created = txn.emit("create", new_id, doc)
        seen, digest = {*state.diverged} - {head}, names.sha256(state.doc.text.encode())
        txn.emit("resolve", trace_id, state.doc, parents, seen, edit_of=digest)
        if (tracked := files.of(trace_id)) and tracked.parents == (head,):
            # The file stays where it is, and an edit that is not yet logged goes with it.
            files.put(replace(tracked, trace_id=new_id, parents=(created.hash,), seen=()))
            overwritten.clear(txn.engine.db, [trace_id])
        return


def _purge_empty_rivals(txn: Transaction, arrived: list[str]) -> None:
    """A file that was only created gives way to a written note that has its name and another id."""
    log, db = txn.log, txn.engine.db
    docs = {}
    for trace_id in arrived:
        with suppress(MissingPayloadError):
            if len(heads := log.heads(trace_id)) == 1 and (doc := log.doc(heads[0])):
                docs[trace_id] = names.join(doc.area, doc.path)
    wanted = trace_rows.ids_wanting(db, map(entries.wanted_path_key, docs.values()))
    rivals: dict[str, set[str]] = {}
    for trace_id, path in (wanted | docs).items():
        rivals.setdefault(path, set()).add(trace_id)
    for path, ids in rivals.items():
        if len(ids) < 2 or names.is_placeholder(path):
            continue
        empty = {i for i in ids if all(_is_empty_root(txn, head) for head in log.heads(i))}
        is_written = any(log.version(head).digest for i in ids - empty for head in log.heads(i))
        for trace_id in empty if is_written else ():
            heads = [*log.heads(trace_id)]
            if heads and not write_policy.refusal(txn, trace_id, Doc("trash", "", ""), heads):
                txn.emit("purge", trace_id, None, heads)
                log.update_states()
