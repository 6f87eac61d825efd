"""Erase traces on every node: empty the trash, or forget one trace for good."""

from noema_node.engine import edits, lookup, write_policy
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import ingest_changes, writing
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.text.trace import Doc
from noema_node.store.index import trace_rows


def forget(engine: Engine, ref: str) -> str:
    """Erase a trace and all its versions on every node. A purged one can be forgotten too."""
    with writing(engine):
        rescan.refresh(engine, ref)
        with transaction(engine) as txn:
            trace_id = ref if txn.log.knows(ref) else lookup.find(engine, ref, prefix=False).id
            if not txn.log.is_forgotten(trace_id):
                heads = [*txn.log.heads(trace_id)]
                if reason := write_policy.refusal(txn, trace_id, Doc("trash", "", ""), heads):
                    raise NoemaError(f"Nothing was forgotten: {reason}.")
                txn.emit("forget", trace_id, None, heads)
    edits.confirm_written(engine, trace_id)
    if kept := sorted(path.name for path in engine.root.glob("db/noema.*-*.db")):
        engine.warn(f"Old databases may still hold the text. Delete db/{', db/'.join(kept)}.")
    return trace_id


def purge(engine: Engine, days: float, only: str = "") -> list[str]:
    """Erase the traces that have been in the trash for at least so many days."""
    with writing(engine):
        ingest_changes(engine)
        latest = clock.now_ms() - days * clock.DAY_MS if days else clock.LAST_MS
        trashed = [i for i in trace_rows.trashed_by(engine.db, int(latest)) if only in ("", i)]
        purged = []
        with transaction(engine) as txn:
            for trace_id in trashed:
                heads = [*txn.log.heads(trace_id)]
                if heads and not write_policy.refusal(txn, trace_id, Doc("trash", "", ""), heads):
                    txn.emit("purge", trace_id, None, heads)
                    purged.append(trace_id)
    return purged
