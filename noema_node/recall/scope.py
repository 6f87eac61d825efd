"""Which traces a recall may show, and why not the others."""

import sqlite3
from dataclasses import dataclass, replace

from noema_node.engine.engine import Engine
from noema_node.model import clock
from noema_node.model.text import trace
from noema_node.recall import project
from noema_node.store.db import database
from noema_node.store.db.database import Database

_OLD_DAYS = 180


@dataclass(frozen=True)
class Scope:
    """With no `project`, every project is in scope."""

    now: int
    project: str = ""
    ceiling: str = "internal"
    as_of: bool = False
    history: bool = False

    def within(self, other: Engine) -> "Scope":
        """The scope in a cortex that is also drawn on, whose own ceiling may be lower."""
        levels = self.ceiling, other.settings.access.max_sensitivity
        return replace(self, ceiling=min(levels, key=trace.SENSITIVITIES.index))

    def successors(self, db: Database, trace_ids: list[str]) -> dict[str, sqlite3.Row]:
        """For each trace that is superseded by now, the newest trace that supersedes it."""
        query = (
            "SELECT value, traces.* FROM labels CROSS JOIN traces ON n = trace"
            " WHERE kind = 'supersedes' AND value IN ? AND value != id"
            " AND area != 'trash' AND status = '' ORDER BY valid_from, id"
        )
        rows = database.execute_in(db, query, trace_ids)
        return {row["value"]: row for row in rows if self._has_begun(row)}

    def _has_begun(self, row: sqlite3.Row) -> bool:
        # A peer's fast clock must not hide what it wrote, so `created` counts only for `as_of`.
        start = row["valid_from"] or (row["created"] if self.as_of else "")
        return bool(start <= clock.to_iso(self.now))

    def lapse(self, row: sqlite3.Row, superseded: bool) -> str:
        if superseded:
            return "superseded"
        return "expired" if "" < row["valid_until"] < clock.to_iso(self.now) else ""

    def why_withheld(self, row: sqlite3.Row, superseded: bool) -> str:
        if not trace.within(row["sensitivity"], self.ceiling):
            return "sensitive"
        if row["status"]:
            return str(row["status"])
        if self.project not in ("", project.EVERY) and row["project"] and not self.owns(row):
            return "other_project"
        if not self._has_begun(row):
            return "not_yet_valid"
        return "" if self.history else self.lapse(row, superseded)

    def owns(self, row: sqlite3.Row) -> bool:
        return bool(self.project) and project.normalise(row["project"]) == self.project

    def age_days(self, row: sqlite3.Row) -> float:
        return max(0, self.now - (clock.parse(row["updated"]) or 0)) / clock.DAY_MS

    def marks(self, row: sqlite3.Row, superseded: bool) -> list[str]:
        found = {
            self.lapse(row, superseded): True,
            "diverged": bool(row["diverged"]),
            "old": self.age_days(row) > _OLD_DAYS,
            "edited since": self.as_of and row["updated"] > clock.to_iso(self.now),
        }
        return [mark for mark, applies in found.items() if mark and applies]
