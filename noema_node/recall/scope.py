"""Which traces a recall may show, and why not the others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.model import clock
from noema_node.recall import project
from noema_node.store.db.database import Database
from noema_node.store.index import labels, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow

_OLD_DAYS = 180
_ANY = Filter()


@dataclass(frozen=True)
class Scope:
    """With no `project`, every project is in scope. `aliases` are its other names.

    `only` has the folder and the dates that the caller asks for.
    """

    access: Access
    now: int
    project: str = ""
    as_of: bool = False
    history: bool = False
    aliases: frozenset[str] = frozenset()
    only: Filter = _ANY

    def across(self, engines: Sequence[Engine]) -> Iterator[tuple[Engine, "Scope"]]:
        """The scope in the first cortex, and in others, whose own ceilings may be lower."""
        yield engines[0], self
        for other in engines[1:]:
            access = engines[0].access_to(other, self.access)
            yield other, replace(self, access=access).with_aliases(other)

    def with_aliases(self, engine: Engine) -> "Scope":
        """A repository keeps its memory when it gets a remote, or a new one, or is moved."""
        called, first_commit, rivals = project.identity(self.project)
        if first_commit:
            with engine.reading():
                only = self.access.known.readable(Filter())
                called |= {*labels.projects_of(engine.db, first_commit, only)} - rivals
        return replace(self, aliases=frozenset(called - {self.project, ""}))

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
        return bool(self.project) and self._is_called(row.project)

    def _is_called(self, name: str) -> bool:
        return project.normalise(name) in (self.project, *self.aliases)

    def spellings(self, engine: Engine) -> list[str]:
        """The values of `project` that traces have for this one."""
        return [*filter(self._is_called, trace_rows.projects(engine.db))]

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
