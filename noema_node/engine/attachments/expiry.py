"""Remove old versions and unfinished downloads once they have expired or were erased."""

from contextlib import suppress

from noema_node.model import attachment, clock
from noema_node.store.db import attachment_queries, database
from noema_node.store.store import Store

# A download that was overtaken is kept for a while, since the newer version may share its blocks.
_OVERTAKEN_DAYS = 1


def remove_erased(store: Store) -> None:
    """After a purge or a forget, under the write lock."""
    if attachment_queries.last_event(store.db):
        in_log = attachment_queries.in_use_since(store.db, 0)
        for digest, file in (*store.blobs.staged_files(), *store.blobs.kept_files()):
            if digest not in in_log:
                file.unlink(missing_ok=True)
        with database.transaction(store.db):
            attachment_queries.forget_blocks_except(store.db, in_log)
        store.blobs.keep_old_versions()


def remove_expired(store: Store) -> None:
    with store.reading():
        if not attachment_queries.last_event(store.db):
            return
    with store.locked():
        store.blobs.keep_old_versions()
        awaited, staying = set(attachment_queries.waiting_digests(store.db)), set()
        for files, days in (
            (store.blobs.staged_files(), _OVERTAKEN_DAYS),
            (store.blobs.kept_files(), attachment.KEPT_DAYS),
        ):
            for digest, file in files:
                with suppress(OSError):
                    age = clock.now_ms() - file.stat().st_mtime * 1000
                    if digest in awaited or age < days * clock.DAY_MS or file.suffix == ".old":
                        staying.add(digest)
                    else:
                        file.unlink()
        with database.transaction(store.db):
            attachment_queries.forget_blocks_except(store.db, staying)
        store.blobs.keep_old_versions()
