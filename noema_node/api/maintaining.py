"""Status, scans, checks, backups and erasure."""

import os
from pathlib import Path

from noema_node.api.base import CortexBase, manages
from noema_node.engine import (
    holders,
    lookup,
    status,
    write_path,
)
from noema_node.engine.attachments import downloads, expiry, inventory
from noema_node.engine.files import rescan, rules
from noema_node.engine.maintenance import erasure
from noema_node.model.errors import NoemaError
from noema_node.model.results import Files, Offloaded, Status, Verification
from noema_node.store.config import cortex_md
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter


class Maintaining(CortexBase):
    @manages
    def sync(
        self,
        *,
        restore_deleted: bool = False,
        confirm_deletes: bool = False,
        confirm_unignored: bool = False,
        allow_secret: str | None = None,
    ) -> None:
        """Log what has changed on the disk, now. The first two flags end a mass delete's hold.

        `confirm_unignored` syncs the files that a peer's change to the ignore rules has uncovered.
        `allow_secret` is the path of a file that is held over a false alarm.
        """
        if restore_deleted and confirm_deletes:
            raise NoemaError("Either restore the deleted files or confirm the deletes, not both.")
        if confirm_unignored:
            rules.set_former(self._engine, ())
        deletes = "restore" if restore_deleted else "confirm" if confirm_deletes else ""
        write_path.ingest_changes(self._engine, deletes=deletes)
        rescan.renew_index(self._engine)
        if allow_secret is not None:
            path = lookup.held_path(self._engine, allow_secret)
            with self._engine.allowing_secret(path):
                write_path.ingest_changes(self._engine, [path])
        downloads.Downloads(self._engine).finish_without_peers()
        expiry.remove_expired(self._engine)

    @manages
    def files(self, *, enable: bool = False) -> Files:
        """The attachments, and what is left out and why. `enable` turns attachments on first."""
        if enable:
            with self._engine.locked():
                with cortex_md.editing(self.path) as settings:
                    block = cortex_md.child(settings, "files", {})
                    block[cortex_md.key_as_written(block, "enabled")] = True
                self._engine.follow_settings()
            self.sync()
        else:
            with rescan.answering_anyway(self._engine):
                write_path.ingest_changes(self._engine)
        return inventory.files(self._engine)

    @manages
    def status(self, *, scan: bool = True) -> Status:
        """What needs attention. Unless `scan` is off, changes on the disk are logged first."""
        if scan:
            rescan.before_status(self._engine)
        found = status.status(self._engine)
        found["private"] = 0
        for private in (self._all_current if scan else self._with_others)(())[1:]:
            with private.reading():
                found["private"] = trace_rows.count(private.db, Filter())
        return found

    @manages
    def verify(self, *, repair: bool = False) -> Verification:
        """Check signatures, chains, the index and the files. With `repair`, repair them first."""
        from noema_node.engine.maintenance.verify import verify

        if repair:
            # Windows cannot set an open database aside. It opens again on use.
            self._engine.close()
        return verify(self.path, repair, self._engine.progress)

    @manages
    def backup(self, file: str | os.PathLike[str]) -> None:
        """Write one consistent archive of the cortex, its key included."""
        from noema_node.engine.maintenance.backup import write_archive

        write_archive(self._engine, Path(file))

    @manages
    def purge(self, days: float = 0) -> list[str]:
        """Erase, on every node, what has been in the trash this long. Returns the ids."""
        return [i for engine in self._with_others(()) for i in erasure.purge(engine, days)]

    @manages
    def forget(self, id: str) -> str:
        """Erase a trace and its history on every node, for good. Returns its id."""
        trace_id = None
        for engine in (engines := self._all_current(())):
            with engine.reading() as log:
                trace_id = id if log.knows(id) else trace_id
        trace_id = trace_id or erasure.forget(holders.of(self._engine, id)[0], id)
        # The private copy goes first, since no lock or role can refuse that.
        for engine in reversed(engines):
            with engine.reading() as log:
                is_known = log.knows(trace_id)
            if is_known:
                erasure.forget(engine, trace_id)
        return trace_id

    @manages
    def offload(self, days: float = 0, *, undo: bool = False, shrink: bool = False) -> Offloaded:
        """Leave the text of versions this old to the bucket, or with `undo` fetch it back.

        `shrink` gives the freed space of a large database back to the disk, while writers wait.
        """
        from noema_node.sync.bucket import offload

        self._current()
        return (
            offload.take_back(self._engine)
            if undo
            else offload.offload(self._engine, days, shrink=shrink)
        )
