"""BM25 for one word at a time, at a cost that is bounded however common the word is."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..model import terms
from . import database, index
from .database import Database

# A word in more passages than this is common: only its newest are read, and its repeats within a
# passage are not counted.
COMMON = 1000
_MATCHES = "SELECT rowid FROM passages WHERE passages MATCH ?"


@dataclass
class Term:
    """`scores` is by the passage's rowid."""

    word: str
    weight: float
    scores: dict[int, float]
    is_common: bool


def look_up(db: Database, word: str) -> Term:
    total = max(1, int(database.get_meta(db, "passages") or 0))
    expression = terms.expression(word)
    rowids = [
        r for (r,) in db.execute(f"{_MATCHES} ORDER BY rowid DESC LIMIT {COMMON}", (expression,))
    ]
    count: float = len(rowids)
    if is_common := count == COMMON:
        last = db.execute("SELECT max(n) FROM traces").fetchone()[0]
        count = min(total, count * last / (last + 1 - (rowids[-1] >> index.PASSAGE_BITS)))
    odds = (max(0, total - count) + 0.5) / (count + 0.5)
    weight = math.log(1 + odds)
    if is_common or not rowids:
        return Term(word, weight, dict.fromkeys(rowids, weight), is_common)
    # FTS5 gives no weight to a word in half of the passages, as in a cortex of three notes.
    scale = weight / max(1e-6, math.log(odds))
    query = "SELECT rowid, -bm25(passages) FROM passages WHERE passages MATCH ?"
    found = db.execute(query, (expression,))
    return Term(word, weight, {r: min(score * scale, 2.2 * weight) for r, score in found}, False)


def add_together(db: Database, common: Sequence[Term]) -> None:
    """Add older passages that have every one of these common words."""
    if len(common) > 1:
        every = " AND ".join(terms.expression(term.word) for term in common)
        for (rowid,) in db.execute(f"{_MATCHES} ORDER BY rowid DESC LIMIT 100", (every,)):
            for term in common:
                term.scores[rowid] = term.weight


def complete(db: Database, term: Term, traces: Iterable[int]) -> None:
    """Find a common word in traces that are older than the passages that were read."""
    expression = terms.expression(term.word)
    for n in traces:
        bounds = n << index.PASSAGE_BITS, n + 1 << index.PASSAGE_BITS
        for (rowid,) in db.execute(
            f"{_MATCHES} AND rowid >= ? AND rowid < ?", (expression, *bounds)
        ):
            term.scores[rowid] = term.weight
