"""Which traces a consolidation may promote, and what each run did, so that it can be undone."""

from typing import NamedTuple

from noema_node.store.db.database import Database
from noema_node.store.index import trace_rows
from noema_node.store.index.trace_rows import TraceRow


class Candidate(NamedTuple):
    row: TraceRow
    reads: int
    recalls: int


def candidates(db: Database, cortex_id: str) -> list[Candidate]:
    """Approved traces below the long tier that are mid, or were read, edited or linked to."""
    query = (
        "SELECT traces.*, coalesce(reads, 0) AS reads, coalesce(recalls, 0) AS recalls"
        " FROM traces LEFT JOIN uses ON uses.trace_id = id"
        " WHERE area = 'active' AND tier != 'long' AND vouched AND locked_by IN ('', ?) AND ("
        "  uses.trace_id IS NOT NULL"
        "  OR EXISTS (SELECT 1 FROM events WHERE events.trace_id = id AND depth)"
        "  OR EXISTS (SELECT 1 FROM labels WHERE kind IN ('derived_from', 'link') AND value IN"
        "   (SELECT id UNION SELECT value FROM labels WHERE trace = n AND +kind = 'name'))"
        "  OR tier = 'mid') ORDER BY id"
    )
    rows = db.execute(query, (cortex_id,))
    return [Candidate(trace_rows.read(row), row["reads"], row["recalls"]) for row in rows]


def add_step(db: Database, run: str, trace_id: str, was: str, became: str) -> None:
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", (run, trace_id, was, became))


def steps(db: Database, run: str) -> list[tuple[str, str, str]]:
    """Each trace with its tier before and after. One that the run made had no tier before."""
    return db.execute("SELECT trace_id, was, became FROM runs WHERE run = ?", (run,)).fetchall()


def drop(db: Database, run: str) -> None:
    db.execute("DELETE FROM runs WHERE run = ?", (run,))
