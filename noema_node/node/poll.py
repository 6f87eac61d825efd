"""What a node reads of its cortex before it decides which jobs to run."""

from pathlib import Path
from typing import NamedTuple

from noema_node.engine import write_path
from noema_node.engine.attachments.downloads import remaining_bytes
from noema_node.engine.engine import Engine
from noema_node.engine.files import rules, stale_buffers
from noema_node.model.ignore_rules import IgnoreRules
from noema_node.node.mesh import Mesh, View
from noema_node.store.config import cortex_md, shares
from noema_node.store.config.cortex_md import Settings
from noema_node.store.db import database, notices, scrub
from noema_node.store.db.tracked_files import Hold
from noema_node.store.index import outdated, trace_rows


class Poll(NamedTuple):
    settings: Settings
    settings_error: str
    peer_resets: str
    has_unfinished_work: bool
    is_index_old: bool
    is_scrub_due: bool
    has_failed_writes: bool
    is_readable_again: bool
    has_blocked_writes: bool
    failed_jobs: dict[str, str]
    rules: IgnoreRules
    held: dict[str, Hold]
    waiting: int
    waiting_bytes: int
    diverged: dict[str, str]
    saves: list[tuple[str, str]]
    team: View
    shares: dict[str, tuple[Path, bool]]

    @property
    def needs_polling(self) -> bool:
        """Whether the node waits for something that no idle check would show."""
        is_unsure = any(hold.kind in ("changing", "unknown") for hold in self.held.values())
        return (
            is_unsure
            or self.has_unfinished_work
            or self.has_blocked_writes
            or bool(self.rules.problem)
        )


def read_poll(engine: Engine, mesh: Mesh) -> Poll:
    with engine.reading():
        return Poll(
            engine.settings,
            engine.settings_error,
            database.get_meta(engine.db, "resets"),
            write_path.has_unfinished_work(engine) or bool(write_path.closed_since_blocked(engine)),
            outdated.is_index_old(engine.db),
            scrub.is_due(engine.db),
            bool(write_path.failed_writes(engine)),
            write_path.is_readable_again(engine),
            bool(engine.files.blocked_writes()),
            notices.failed_jobs(engine.db),
            rules.current(engine),
            engine.files.held_files(),
            engine.files.unsynced()["waiting"],
            remaining_bytes(engine),
            {row.id: row.path for row in trace_rows.diverged(engine.db) if row.area != "trash"},
            notices.current(engine.db, stale_buffers.NOTICE),
            mesh.look(engine),
            {
                folder: (root, bool(cortex_md.read(root).listen))
                for folder, root in shares.existing(
                    engine.root, engine.settings.files.shared
                ).items()
            },
        )
