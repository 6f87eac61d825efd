"""BM25 for one word at a time, at a cost that is bounded however common the word is."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from noema_node.model.text import common_words, index_words
from noema_node.store.db.database import Database
from noema_node.store.index import bm25
from noema_node.store.index.filters import Filter
from noema_node.store.index.hidden import Hidden
from noema_node.store.index.passage_slots import PASSAGE_BITS, InOrder

# A word in more passages than this is common: only its newest are read, and its repeats within a
# passage are not counted.
COMMON = 1000
# Passages are short, so repeats and length say less of one than they do of a whole document.
WEIGHTS = {"k1": 0.8, "b": 0.4, "filler": 0.5}
_MATCHES = "SELECT rowid FROM passages WHERE passages MATCH ?"


@dataclass
class Term:
    """`scores` is by rowid, as `InOrder` gives it. A word that is nowhere has no `expression`."""

    word: str
    expression: str
    weight: float
    scores: dict[int, float]
    is_common: bool = False
    read_from: int = 0

    @cached_property
    def traces(self) -> set[int]:
        return {rowid >> PASSAGE_BITS for rowid in self.scores}


def _look_up(db: Database, word: str, index: bm25.Words, among: Collection[int] | None) -> Term:
    def weight_of(count: float) -> float:
        # Unlike FTS5's, this stays above 0 for a word in half of the passages of three notes.
        rarity = math.log(1 + (max(0, index.passages - count) + 0.5) / (count + 0.5))
        is_filler = word.isalpha() and word.isascii() and common_words.is_filler(word)
        return rarity * (WEIGHTS["filler"] if is_filler else 1)

    if (phrases := index.phrases(word)) is None:
        return Term(word, "", weight_of(0), {})
    expression, hidden = phrases.expression, index.hidden
    if len(rowids := hidden.newest(expression, COMMON)) == COMMON:
        last = hidden.renumbered(db.execute("SELECT max(n) FROM traces").fetchone()[0])
        first = hidden.renumbered(rowids[-1] >> PASSAGE_BITS)
        weight = weight_of(min(index.passages, COMMON * last / (last + 1 - first)))
        rowids = rowids if among is None else hidden.newest(expression, COMMON, among=among)
        return Term(
            word, expression, weight, dict.fromkeys(rowids, weight), True, min(rowids, default=0)
        )
    exact, loose = (index.saturated(some, (1, 1), WEIGHTS["k1"], WEIGHTS["b"]) for some in phrases)
    weight, less = weight_of(len(exact)), bm25.LOOSE * weight_of(len(rowids))
    scores = {r: less * s for r, s in loose.items()} | {r: weight * s for r, s in exact.items()}
    if among is not None:
        scores = {r: score for r, score in scores.items() if r >> PASSAGE_BITS in among}
    return Term(word, expression, weight, scores)


def look_up_all(
    db: Database, query: str, hidden: Hidden, only: Filter, among: Collection[int] | None = None
) -> list[Term]:
    """Older passages that have every one of the common words are added to those.

    With `among`, only those traces match, though all of them say how rare a word is.
    """
    index = bm25.Words(db, hidden, only)
    found = [_look_up(db, word, index, among) for word in index.of(query)]
    common = [term for term in found if term.is_common]
    if len(common) > 1:
        every = " AND ".join(term.expression for term in common)
        for rowid in hidden.newest(every, 100, among=among):
            for term in common:
                term.scores[rowid] = term.weight
    if in_order := InOrder(db):
        for term in found:
            term.scores = {in_order(rowid): score for rowid, score in term.scores.items()}
    return found


def combined(found: Sequence[Term]) -> dict[int, float]:
    """Each passage's score. One that has every word once gets about 1."""
    scores: dict[int, float] = defaultdict(float)
    mass = sum(term.weight for term in found)
    for term in found:
        for rowid, score in term.scores.items():
            scores[rowid] += score / mass
    return scores


def _between(db: Database, expression: str, first: int, last: int) -> list[int]:
    bounds = first << PASSAGE_BITS, last + 1 << PASSAGE_BITS
    query = f"{_MATCHES} AND rowid >= ? AND rowid < ?"
    in_order = InOrder(db)
    return [in_order(rowid) for (rowid,) in db.execute(query, (expression, *bounds))]


def complete(db: Database, term: Term, traces: Iterable[int]) -> None:
    """Find a common word in traces that are older than the passages that were read."""
    for n in (n for n in traces if n <= term.read_from >> PASSAGE_BITS):
        term.scores |= dict.fromkeys(_between(db, term.expression, n, n), term.weight)


def _expression(db: Database, word: str) -> str:
    return index_words.phrases(word, bm25.languages(db)).expression


def newest_traces_with(db: Database, word: str, passages: int, hidden: Hidden) -> list[int]:
    found = hidden.newest(_expression(db, word), passages)
    return sorted({rowid >> PASSAGE_BITS for rowid in found})


def slots_with(db: Database, word: str, among: Collection[int]) -> dict[int, set[int]]:
    """For each of these traces that has a word, the passages that do."""
    found = defaultdict(set)
    for rowid in _between(db, _expression(db, word), min(among), max(among)):
        if rowid >> PASSAGE_BITS in among:
            found[rowid >> PASSAGE_BITS].add(rowid % (1 << PASSAGE_BITS))
    return found
