"""BM25 for one word at a time, at a cost that is bounded however common the word is."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from noema_node.model.text import terms
from noema_node.store.db import database
from noema_node.store.db.database import Database
from noema_node.store.index import trace_rows
from noema_node.store.index.hidden import Hidden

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
    read_from: int = 0

    @cached_property
    def traces(self) -> set[int]:
        return {rowid >> trace_rows.PASSAGE_BITS for rowid in self.scores}


def _look_up(db: Database, word: str, hidden: Hidden) -> Term:
    total = max(1, int(database.get_meta(db, "passages") or 0) - hidden.passages)
    expression = terms.expression(word)
    rowids = hidden.newest(expression, COMMON)
    count: float = len(rowids)
    if is_common := count == COMMON:
        last = hidden.renumbered(db.execute("SELECT max(n) FROM traces").fetchone()[0])
        first = hidden.renumbered(rowids[-1] >> trace_rows.PASSAGE_BITS)
        count = min(total, count * last / (last + 1 - first))
    odds = (max(0, total - count) + 0.5) / (count + 0.5)
    weight = math.log(1 + odds)
    if is_common or not rowids:
        return Term(word, weight, dict.fromkeys(rowids, weight), is_common, min(rowids, default=0))
    # FTS5 gives no weight to a word in half of the passages, as in a cortex of three notes.
    scale = weight / max(1e-6, math.log(odds))
    query = "SELECT rowid, -bm25(passages) FROM passages WHERE passages MATCH ?"
    found = hidden.bm25(expression).items() if hidden else db.execute(query, (expression,))
    return Term(word, weight, {r: min(score * scale, 2.2 * weight) for r, score in found}, False)


def look_up_all(db: Database, query: str, hidden: Hidden) -> list[Term]:
    """Older passages that have every one of the common words are added to those."""
    found = [_look_up(db, word, hidden) for word in terms.words(query)]
    common = [term for term in found if term.is_common]
    if len(common) > 1:
        every = " AND ".join(terms.expression(term.word) for term in common)
        for rowid in hidden.newest(every, 100):
            for term in common:
                term.scores[rowid] = term.weight
    return found


def combined(found: Sequence[Term]) -> dict[int, float]:
    """Each passage's score. One that has every word once gets about 1."""
    scores: dict[int, float] = defaultdict(float)
    mass = sum(term.weight for term in found)
    for term in found:
        for rowid, score in term.scores.items():
            scores[rowid] += score / mass
    return scores


def complete(db: Database, term: Term, traces: Iterable[int]) -> None:
    """Find a common word in traces that are older than the passages that were read."""
    expression = terms.expression(term.word)
    oldest = term.read_from >> trace_rows.PASSAGE_BITS
    for n in (n for n in traces if n <= oldest):
        bounds = n << trace_rows.PASSAGE_BITS, n + 1 << trace_rows.PASSAGE_BITS
        for (rowid,) in db.execute(
            f"{_MATCHES} AND rowid >= ? AND rowid < ?", (expression, *bounds)
        ):
            term.scores[rowid] = term.weight


def newest_traces_with(word: str, passages: int, hidden: Hidden) -> list[int]:
    found = hidden.newest(f'"{word}"', passages)
    return sorted({rowid >> trace_rows.PASSAGE_BITS for rowid in found})


def slots_with(db: Database, word: str, among: Collection[int]) -> dict[int, set[int]]:
    """For each of these traces that has a word, the passages that do."""
    bits, found = trace_rows.PASSAGE_BITS, defaultdict(set)
    bounds = min(among) << bits, max(among) + 1 << bits
    query = f"{_MATCHES} AND rowid >= ? AND rowid < ?"
    for (rowid,) in db.execute(query, (terms.expression(word), *bounds)):
        if rowid >> bits in among:
            found[rowid >> bits].add(rowid % (1 << bits))
    return found
