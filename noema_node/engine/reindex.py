"""Build the index, the team and every event's state again from the log, a batch at a time.

The old rows stay in use meanwhile. Any transaction rebuilds the outdated traces that it touches,
so a batch only has to name some. The caller holds the write lock, except of `in_place`.
"""

from collections.abc import Iterable

from noema_node.engine import team_events
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.store.db import database, members
from noema_node.store.index import batches, outdated, trace_rows
from noema_node.store.index.indexer import Indexer


def begin(engine: Engine) -> None:
    """The first batch is done at once, and for a small cortex that is all."""
    db = engine.db
    with transaction(engine) as txn:
        changed = members.refresh(db, engine.settings)
        outdated.add_all(db, urgent=changed)
        txn.hide_until_rebuilt(changed)
        txn.follow_rebuild()
        team_events.keep_outsiders_events(txn)
    next_batch(engine)


def rebuild(engine: Engine, trace_ids: Iterable[str]) -> None:
    with transaction(engine) as txn:
        for trace_id in trace_ids:
            txn.mark_changed(trace_id)


def next_batch(engine: Engine) -> None:
    rebuild(engine, outdated.next_batch(engine.db, batches.TRACES, batches.BYTES))


def in_place(engine: Engine, *, words: bool) -> None:
    """Repair a damaged index, in batches. With `words`, the search index starts empty.

    It does not use `writing`, which would first do the pending writes from the damaged index.
    """
    with engine.reading():
        strays = trace_rows.ids_not_in_log(engine.db)
    with engine.locked(), database.transaction(engine.db):
        if words:
            trace_rows.clear_words(engine.db)
        indexer = Indexer(engine.db, strays, has_old_rows=True)
        for trace_id in strays:
            indexer.remove(trace_id)
        engine.files.queue_writes_if_outdated(indexer.finish())
        begin(engine)
    while True:
        with engine.locked():
            if not outdated.has_any(engine.db):
                return
            engine.progress("Indexing", *outdated.progress(engine.db))
            next_batch(engine)


def from_nothing(engine: Engine) -> None:
    """For any damage at all. It is one transaction, as a trace with no row would lose its file."""
    with database.transaction(engine.db):
        trace_rows.clear(engine.db)
        begin(engine)
        while outdated.has_any(engine.db):
            engine.progress("Indexing", *outdated.progress(engine.db))
            next_batch(engine)
        for divergence_id in engine.files.divergences_without_row():
            engine.files.queue_write(divergence_id)
