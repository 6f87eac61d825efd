"""The rules for every local change: size, membership, locks, the long tier and secrets."""

from collections.abc import Iterable
from contextlib import suppress

from noema_node.engine.engine import Engine
from noema_node.engine.transaction import Transaction
from noema_node.model import limits, names
from noema_node.model.attachment import BlockList
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge.fold import fold
from noema_node.model.text import frontmatter, secrets, trace
from noema_node.model.text.trace import Doc
from noema_node.store.blobs import hashing
from noema_node.store.db import database
from noema_node.store.index import trace_rows

TOO_LARGE = "it is over the limit of 4 MiB for a trace; split it"


def refusal(
    txn: Transaction, trace_id: str, doc: Doc, parents: Iterable[str] = (), origin: str = ""
) -> str:
    """Why a change may not be logged, and the way out. `origin` is its file, or a command."""
    if len(doc.text.encode()) > limits.TRACE_BYTES:
        return TOO_LARGE
    if trace_id.startswith(names.DIVERGENCE):
        source = trace_id.removeprefix(names.DIVERGENCE)
        return f"it is a divergence, which Noema writes; resolve it with `noema resolve {source}`"
    if txn.log.is_forgotten(trace_id):
        return "its id was forgotten for good; delete the file, or remove its `id` line"
    parents = [*parents]
    if reason := txn.barred or _locked(txn, trace_id, parents) or _long(txn, trace_id, doc):
        return reason
    if txn.engine.allows_secret(origin) or names.is_attachment_id(trace_id):
        return ""
    return _new_secret(txn, doc, [*parents, *txn.log.heads(trace_id)])


def _locked(txn: Transaction, trace_id: str, parents: list[str]) -> str:
    """Where two cortexes have locked one id, each can still unlock its own version."""
    own = txn.engine.settings.id
    built_on = [txn.log.version(hash) for hash in parents]
    if not any(v.event.locked and v.event.cortex_id == own for v in built_on):
        built_on += map(txn.log.version, txn.log.heads(trace_id))
    for event in (version.event for version in built_on if version.live):
        if event.locked and event.cortex_id != own:
            return (
                f"it is locked by {event.origin}; have it unlocked there, or write a trace that "
                "supersedes it. `noema restore` puts back the text of a held file"
            )
    return ""


def _long(txn: Transaction, trace_id: str, doc: Doc) -> str:
    """A long trace keeps its body. To resolve its divergence, one of the bodies is chosen."""
    heads = txn.log.heads(trace_id)
    row = trace_rows.row(txn.engine.db, trace_id) if heads and doc.path else None
    if row is None or row.tier != "long":
        return ""
    texts = [trace_rows.text(txn.engine.db, row.n)]
    with suppress(MissingPayloadError):
        sides = (fold(txn.log, row.heads, hash).doc for hash in row.diverged.split())
        texts += [side.text for side in sides if side]
    bodies = [frontmatter.split(text).body.strip().splitlines() for text in (doc.text, *texts)]
    if bodies[0] in bodies[1:]:
        return ""
    return (
        "it is in the long tier, so its body cannot change; write a trace that supersedes it, or "
        f"run `noema memory demote {trace_id}`"
    )


def _new_secret(txn: Transaction, doc: Doc, earlier: list[str]) -> str:
    """One that is in the log already was let through before, and stops no later edit."""
    known = []
    for hash in dict.fromkeys(earlier):
        with suppress(MissingPayloadError):
            known += [old.text] if (old := txn.log.doc(hash)) else []
    for kind, start, _ in secrets.find_new(doc.text, known):
        return _looks_secret(doc.text, kind, start)
    return ""


def _looks_secret(text: str, kind: str, start: int) -> str:
    return (
        f"line {text.count(chr(10), 0, start) + 1} of its file looks like {kind}; take "
        "that out. If it is a false alarm, repeat the command with --allow-secret, or for "
        "a held file run `noema sync --allow-secret PATH`"
    )


def secret_in_attachment(engine: Engine, path: str, doc: Doc) -> str:
    """Only text of one block is searched. The log lacks it, so what was allowed is noted apart."""
    if len(blocks := BlockList.read(doc.text).blocks) != 1:
        return ""
    data = b""
    with suppress(OSError):
        data = hashing.read_block(engine.disk.whole(path), 0)
    if hashing.hash_block(data) != blocks[0]:
        return "it changed while it was read, and is taken in at the next look"
    text = trace.decoded(data) or ""
    for kind, start, end in secrets.find(text):
        key = "allowed " + names.sha256(f"{engine.settings.id} {text[start:end]}".encode())[:8]
        if engine.allows_secret(path):
            database.set_meta(engine.db, key, "1")
        elif not database.get_meta(engine.db, key):
            return _looks_secret(text, kind, start)
    return ""
