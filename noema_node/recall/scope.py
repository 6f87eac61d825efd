"""Which traces a recall may show, and why not the others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.model import clock
from noema_node.recall import project
from noema_node.store.db.database import Database
from noema_node.store.index import labels
from noema_node.store.index.trace_rows import TraceRow

_OLD_DAYS = 180


@dataclass(frozen=True)
class Scope:
    """With no `project`, every project is in scope."""

    access: Access
    now: int
    project: str = ""
    as_of: bool = False
    history: bool = False

    def within(self, other: Engine) -> "Scope":
        """The scope in a cortex that is also drawn on, whose own ceiling may be lower."""
        return replace(self, access=self.access.within(other.access))

    def successors(self, db: Database, trace_ids: Iterable[str]) -> dict[str, TraceRow]:
        """For each trace that is superseded by now, the newest trace that supersedes it."""
        found, known = labels.superseding(db, trace_ids), self.access.known
        return {old: row for old, row in found if self._has_begun(row) and known.may_read(row)}

    def _has_begun(self, row: TraceRow) -> bool:
        # A peer's fast clock must not hide what it wrote, so `created` counts only for `as_of`.
        start = row.valid_from or (row.created if self.as_of else "")
        return bool(start <= clock.to_iso(self.now))

    def lapse(self, row: TraceRow, superseded: bool) -> str:
        if superseded:
            return "superseded"
        return "expired" if "" < row.valid_until < clock.to_iso(self.now) else ""

    def why_withheld(self, row: TraceRow, superseded: bool) -> str:
        if not self.access.may_read(row):
            return "sensitive"
        if row.status:
            return row.status
        if self.project not in ("", project.EVERY) and row.project and not self.owns(row):
            return "other_project"
        if not self._has_begun(row):
            return "not_yet_valid"
        return "" if self.history else self.lapse(row, superseded)

    def owns(self, row: TraceRow) -> bool:
        return bool(self.project) and project.normalise(row.project) == self.project

    def age_days(self, row: TraceRow) -> float:
        return max(0, self.now - (clock.parse(row.updated) or 0)) / clock.DAY_MS

    def marks(self, row: TraceRow, superseded: bool) -> list[str]:
        found = {
            self.lapse(row, superseded): True,
            "diverged": bool(row.diverged),
            "old": self.age_days(row) > _OLD_DAYS,
            "edited since": self.as_of and row.updated > clock.to_iso(self.now),
        }
        return [mark for mark, applies in found.items() if mark and applies]
