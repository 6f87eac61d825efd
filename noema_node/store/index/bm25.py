"""Score a query's words, each in all its forms and spellings, without the hidden traces.

FTS5 would weigh each form as a word of its own, and by all passages.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from noema_node.model.text import index_words, terms
from noema_node.model.text.index_words import Phrases
from noema_node.store.db.database import Database, get_meta, set_meta
from noema_node.store.index.filters import Filter
from noema_node.store.index.hidden import Hidden
from noema_node.store.index.passage_slots import PASSAGE_BITS

# The constants of FTS5's bm25.
K1, B = 1.2, 0.75
# How many times a search counts a word in a title and in a passage. To count it twice is to halve
# K1, which is fixed in FTS5. Having more of the words then matters more than repeating one.
_WEIGHTS = 8, 2
SCORE = "-bm25(passages, {}, {})".format(*_WEIGHTS)
# What another spelling of a word is worth, where the exact one occurs too.
LOOSE = 0.6
_SHORTEST_PREFIX = 3
_LANGUAGES = "languages"
# More conditions on `passages`, each after an AND, and their values.
Part = tuple[str, Sequence[str]]
_ALL: Part = "", ()


def languages(db: Database) -> set[int]:
    """Those that the index has had. One that is gone only makes a query a little longer."""
    return {*map(int, get_meta(db, _LANGUAGES).split())}


def add_languages(db: Database, indexed_texts: Iterable[str]) -> None:
    if (found := index_words.languages_in(indexed_texts)) and not found <= languages(db):
        set_meta(db, _LANGUAGES, " ".join(map(str, sorted(found | languages(db)))))


def _varints(data: bytes) -> Iterator[int]:
    value = 0
    for byte in data:
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            yield value
            value = 0


@lru_cache(4096)
def _length(sizes: bytes) -> int:
    """A passage's tokens, from its row in `passages_docsize`."""
    return sum(_varints(sizes))


def _damping(length: int, average: float, k1: float = K1, b: float = B) -> float:
    return k1 * (1 - b + b * length / average)


class Words:
    """The word index within one read."""

    def __init__(self, db: Database, hidden: Hidden, only: Filter) -> None:
        """`only` has the traces that a query is about, and none that is hidden."""
        self._db, self.hidden, self._only, self._languages = db, hidden, only, languages(db)

    @cached_property
    def _totals(self) -> tuple[int, int]:
        """The passages and tokens of the whole index."""
        (totals,) = self._db.execute("SELECT block FROM passages_data WHERE id = 1").fetchone()
        rows, *columns = [*_varints(totals)] or [0]
        return rows, sum(columns)

    @cached_property
    def passages(self) -> int:
        return self._totals[0] - self.hidden.sizes.total()

    @cached_property
    def _average(self) -> float:
        tokens = sum(_length(sizes) * n for sizes, n in self.hidden.sizes.items())
        return (self._totals[1] - tokens) / max(1, self.passages)

    def _occurring(self, phrases: Iterable[str]) -> tuple[str, ...]:
        return tuple(phrase for phrase in phrases if self.hidden.newest(phrase, 1))

    def of(self, query: str) -> list[str]:
        """A query's words. One with hyphens that occurs nowhere counts as its parts."""
        found = []
        for word in terms.words(query):
            is_compound = "-" in word and word.replace("-", "").isalnum() and '"' not in query
            found += (
                terms.words(word.replace("-", " "))
                if is_compound and not self.phrases(word)
                else [word]
            )
        return [*dict.fromkeys(found)]

    def phrases(self, word: str, *, unfinished: bool = False) -> Phrases | None:
        """The forms of a word that occur. If none does, whatever begins with it stands in."""
        is_two_letters = unfinished and len(word) == 2 and word.isascii()
        if is_two_letters and len(begun := index_words.prefix(word, 2)) == 1:
            # Even to ask whether so short a prefix occurs reads all of its matches.
            return Phrases(begun)
        exact, loose = map(self._occurring, index_words.phrases(word, self._languages))
        if unfinished and (begun := self._occurring(index_words.prefix(word, 2))):
            # It covers the word itself, unless a foreign stem is shorter.
            exact, loose = begun, tuple(p for p in (*exact, *loose) if not p.isascii())
        if not self._is_in_scope((*exact, *loose)):
            stand_ins = index_words.prefix(word, _SHORTEST_PREFIX), index_words.bare_stems(word)
            found = next(filter(self._is_in_scope, stand_ins), ())
            return Phrases(found) if found else None
        return Phrases(exact, loose) if exact else Phrases(loose)

    def _is_in_scope(self, phrases: tuple[str, ...]) -> bool:
        where, values = self._only.sql()
        query = (
            f"SELECT 1 FROM passages CROSS JOIN traces ON n = passages.rowid >> {PASSAGE_BITS}"
            f" WHERE passages MATCH ? AND {where}"
        )
        return bool(
            phrases
            and self._db.execute(query + " LIMIT 1", [" OR ".join(phrases), *values]).fetchone()
        )

    def _matches(
        self, phrases: Iterable[str], weights: tuple[int, int], part: Part = _ALL
    ) -> dict[int, tuple[int, int]]:
        """How often each passage has one of these phrases, and its length.

        SQL cannot ask how often. But bm25 is `most * times / (times + damping)`, and with huge
        weights it is `most`, so the two scores give `times`.
        """
        query = (
            f"SELECT passages.rowid, bm25(passages, {weights[0]}, {weights[1]}),"
            " bm25(passages, 1e30, 1e30), sz FROM passages"
            " CROSS JOIN passages_docsize ON id = passages.rowid WHERE passages MATCH ?" + part[0]
        )
        found: dict[int, tuple[int, int]] = {}
        average, hidden = self._totals[1] / max(1, self._totals[0]), self.hidden.numbers
        for phrase in phrases:
            for rowid, score, most, sizes in self._db.execute(query, (phrase, *part[1])):
                if rowid >> PASSAGE_BITS not in hidden:
                    length = _length(sizes)
                    times = round(_damping(length, average) * score / (most - score))
                    if rowid not in found or times > found[rowid][0]:
                        found[rowid] = times, length
        return found

    def saturated(
        self,
        phrases: Iterable[str],
        weights: tuple[int, int],
        k1: float = K1,
        b: float = B,
        part: Part = _ALL,
    ) -> dict[int, float]:
        """The part of BM25 that is a passage's own. It is about 1 for a word that is there once."""
        return {
            rowid: times * (k1 + 1) / (times + _damping(length, self._average, k1, b))
            for rowid, (times, length) in self._matches(phrases, weights, part).items()
        }

    def is_plain(self, word: Phrases) -> bool:
        """Whether FTS5's own score is right for a word."""
        return not (self.hidden or word.loose or word.exact[1:])

    def _count(self, phrases: Iterable[str]) -> int:
        query = "SELECT count(*) FROM passages(?)"
        return int(self._db.execute(query, (" OR ".join(phrases),)).fetchone()[0])

    def scores(self, words: Iterable[Phrases], part: Part = _ALL) -> dict[int, float]:
        """The arithmetic is FTS5's, step by step, so that equal scores stay equal.

        Only a `part` of the passages may be needed. They get the scores that they have among all.
        """
        part = _ALL if self.hidden else part
        scores: dict[int, float] = defaultdict(float)
        for word in words:
            if self.is_plain(word):
                query = f"SELECT rowid, {SCORE} FROM passages WHERE passages MATCH ?{part[0]}"
                for rowid, score in self._db.execute(query, (*word.exact, *part[1])):
                    scores[rowid] += score
                continue
            exact, loose = (self.saturated(some, _WEIGHTS, part=part) for some in word)
            rarity = self._rarity(self._count(word.exact) if part[0] else len(exact))
            for rowid, score in exact.items():
                scores[rowid] += rarity * score
            either = len(exact.keys() | loose.keys())
            if part[0] and loose:
                either = self._count((*word.exact, *word.loose))
            rarity = LOOSE * self._rarity(either)
            for rowid in loose.keys() - exact.keys():
                scores[rowid] += rarity * loose[rowid]
        return scores

    def _rarity(self, passages: int) -> float:
        rarity = math.log((self.passages - passages + 0.5) / (passages + 0.5))
        return rarity if rarity > 0 else 1e-6
