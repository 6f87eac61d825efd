"""The traces that still have to be indexed under today's rules."""

from collections.abc import Iterable
from functools import cache

from noema_node.store.db.database import Database, execute_in, get_meta, set_meta
from noema_node.store.index import batches, trace_rows


@cache
def _rules() -> str:
    """Another release of Snowball may stem a word differently."""
    import Stemmer

    return f"{trace_rows.RULES} stemmer {Stemmer.version()}"


def has_other_rules(db: Database) -> bool:
    """Whether a rebuild has yet to begin."""
    return get_meta(db, "rules") != _rules()


def has_any(db: Database) -> bool:
    return bool(db.execute("SELECT 1 FROM outdated LIMIT 1").fetchone())


def is_index_old(db: Database) -> bool:
    return has_other_rules(db) or has_any(db)


def includes(db: Database, trace_id: str) -> bool:
    """Before a rebuild has begun, every trace is outdated."""
    query = "SELECT 1 FROM outdated WHERE trace_id = ?"
    return has_other_rules(db) or bool(db.execute(query, (trace_id,)).fetchone())


def progress(db: Database) -> tuple[int, int]:
    """How many traces are done, and of how many."""
    (left,) = db.execute("SELECT count(*) FROM outdated").fetchone()
    total = int(get_meta(db, "outdated") or 0)
    return total - left, total


def add_all(db: Database, urgent: Iterable[str]) -> None:
    """Traces that are diverged, or have events without effect, are urgent too."""
    db.execute("DELETE FROM outdated")
    query = "INSERT INTO outdated SELECT DISTINCT trace_id, 0 FROM events WHERE trace_id > ''"
    set_meta(db, "outdated", str(db.execute(query).rowcount))
    mark = "UPDATE outdated SET urgent = 1 WHERE trace_id IN"
    execute_in(db, f"{mark} ?", urgent)
    db.execute(f"{mark} (SELECT trace_id FROM events WHERE state != 'live')")
    db.execute(f"{mark} (SELECT id FROM traces WHERE diverged != '')")
    set_meta(db, "rules", _rules())


def hide_from_agents(db: Database, row_ids: Iterable[str]) -> None:
    """Until these rows are rebuilt."""
    execute_in(db, "UPDATE traces SET agents = '[]' WHERE id IN ?", row_ids)


def add_urgent(db: Database, trace_ids: Iterable[str]) -> None:
    done = progress(db)[0] if has_any(db) else 0
    db.executemany("REPLACE INTO outdated VALUES (?, 1)", zip(trace_ids))
    (left,) = db.execute("SELECT count(*) FROM outdated").fetchone()
    set_meta(db, "outdated", str(done + left))


def remove(db: Database, trace_id: str) -> bool:
    return bool(db.execute("DELETE FROM outdated WHERE trace_id = ?", (trace_id,)).rowcount)


def next_batch(db: Database, most: int, room: int) -> list[str]:
    """At least one trace, and more within `room` bytes. Ids begin with a date, so new ones lead."""
    query = (
        f"SELECT trace_id, {batches.cost('outdated.trace_id')}"
        " FROM outdated WHERE {} ORDER BY trace_id DESC LIMIT ?"
    )
    batch: dict[str, None] = {}
    for among in ("urgent", "NOT urgent"):
        for trace_id, size in db.execute(query.format(among), (most - len(batch),)):
            if (room := room - size) < 0 and batch:
                return [*batch]
            batch[trace_id] = None
    return [*batch]
