"""Erase traces on every node: empty the trash, or forget one trace for good."""

from noema_node.engine import edits, lookup, reindex, write_policy
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import erasing, ingest_changes, writing
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.text.trace import Doc
from noema_node.store.index import batches, outdated, trace_rows


def forget(engine: Engine, ref: str) -> str:
    """Erase a trace and all its versions on every node. A purged one can be forgotten too."""
    with erasing(engine), rescan.writing_to(engine, ref), transaction(engine) as txn:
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


def purge(engine: Engine, days: float) -> list[str]:
    """Erase the traces that have been in the trash for at least so many days."""
    latest = int(clock.now_ms() - days * clock.DAY_MS if days else clock.LAST_MS)
    purged: list[str] = []
    with erasing(engine):
        ingest_changes(engine)
        with engine.reading():
            some = batches.split(engine.db, trashed := trace_rows.trashed_by(engine.db, latest))
        for batch in some:
            engine.progress("Purging", len(purged), len(trashed))
            purged += purge_some(engine, batch, latest)
    return purged


def purge_some(engine: Engine, trace_ids: list[str], latest: int = clock.LAST_MS) -> list[str]:
    """Those that have since left the trash, or changed too late, stay."""
    purged = []
    with writing(engine):
        # A row can still show a delete whose author has since been revoked.
        reindex.rebuild(engine, [i for i in trace_ids if outdated.includes(engine.db, i)])
        tracked = engine.files.by("trace_id", trace_ids).values()
        ingest_changes(engine, [file.path for file in tracked])
        rows = trace_rows.rows(engine.db, trace_ids)
        with transaction(engine) as txn:
            for row in (rows[i] for i in trace_ids if i in rows):
                heads = [*txn.log.heads(row.id)]
                is_due = heads and row.area == "trash" and row.changed <= latest
                if is_due and not write_policy.refusal(txn, row.id, Doc("trash", "", ""), heads):
                    txn.emit("purge", row.id, None, heads)
                    purged.append(row.id)
    return purged
