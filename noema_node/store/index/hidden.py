"""The word index as it would be without some traces.

FTS5 weighs a word by all passages, so its scores would tell of those that a reader may not see.
"""

import json
import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice

from noema_node.store.db.database import Database, execute_in
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import PASSAGE_BITS

# The constants of FTS5's bm25.
_K1, _B = 1.2, 0.75
_PHRASE = re.compile(r'"[^"]*"\*?')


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


def _damping(length: int, average: float) -> float:
    return _K1 * (1 - _B + _B * length / average)


class Hidden:
    """The numbers of the traces to leave out, within one read. It is false if there are none."""

    def __init__(
        self,
        db: Database,
        sensitivities: Sequence[str] = (),
        statuses: Sequence[str] = (),
        folders: Sequence[str] | None = None,
        reader: str | None = None,
    ) -> None:
        """It hides these levels and statuses, and what `Filter` would for the other two."""
        self._db = db
        found: set[int] = set()
        for column, usual, values in (
            ("sensitivity", "internal", sensitivities),
            ("status", "", statuses),
        ):
            # The column's index leaves out its usual value, and is used only if the query does.
            indexed = f"AND {column} != '{usual}'" * (usual not in values)
            query = f"SELECT n FROM traces WHERE {column} IN ? {indexed}"
            found.update(n for (n,) in (execute_in(db, query, values) if values else ()))
        anything = Filter(None, with_attachments=True)
        for only, among in (
            (replace(anything, folders=folders), "1"),
            (replace(anything, reader=reader), "agents != ''"),
        ):
            if only != anything:
                where, given = only.sql()
                query = f"SELECT n FROM traces WHERE {among} AND NOT ({where})"
                found.update(n for (n,) in db.execute(query, given))
        self.numbers = frozenset(found)

    def __bool__(self) -> bool:
        return bool(self.numbers)

    @cached_property
    def _in_order(self) -> list[int]:
        return sorted(self.numbers)

    def renumbered(self, n: int) -> int:
        """What a trace's number would be if no hidden trace had taken one."""
        return n - bisect_right(self._in_order, n)

    def newest(self, expression: str, limit: int, offset: int = 0) -> list[int]:
        """The rowids of the newest passages that match and are not hidden."""
        query = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rowid DESC"
        if not self:
            found = self._db.execute(f"{query} LIMIT ? OFFSET ?", (expression, limit, offset))
            return [rowid for (rowid,) in found]
        found = self._db.execute(query, (expression,))
        shown = (rowid for (rowid,) in found if rowid >> PASSAGE_BITS not in self.numbers)
        return [*islice(shown, offset, offset + limit)]

    @cached_property
    def _sizes(self) -> Counter[bytes]:
        query = (
            "SELECT sz, count(*) FROM json_each(?) CROSS JOIN passages_docsize AS sizes"
            f" ON sizes.id >= value << {PASSAGE_BITS} AND sizes.id < (value + 1) << {PASSAGE_BITS}"
            " GROUP BY sz"
        )
        return Counter(dict(self._db.execute(query, (json.dumps(self._in_order),)).fetchall()))

    @property
    def passages(self) -> int:
        """How many are hidden."""
        return self._sizes.total() if self else 0

    def bm25(self, expression: str, title_weight: float = 1) -> dict[int, float]:
        """What `-bm25()` would give each passage, for phrases that are joined by OR.

        The arithmetic is FTS5's, step by step, so that equal scores stay equal.
        """
        (totals,) = self._db.execute("SELECT block FROM passages_data WHERE id = 1").fetchone()
        all_rows, *columns = _varints(totals)
        rows = all_rows - self.passages
        tokens = sum(columns) - sum(_length(sizes) * n for sizes, n in self._sizes.items())
        scores: dict[int, float] = defaultdict(float)
        for phrase in _PHRASE.findall(expression):
            found = [*self._occurrences(phrase, title_weight, sum(columns) / all_rows)]
            rarity = math.log((rows - len(found) + 0.5) / (len(found) + 0.5))
            rarity = rarity if rarity > 0 else 1e-6
            for rowid, times, length in found:
                damping = _damping(length, tokens / rows)
                scores[rowid] += rarity * (times * (_K1 + 1) / (times + damping))
        return dict(sorted(scores.items()))

    def _occurrences(
        self, phrase: str, title_weight: float, average: float
    ) -> Iterator[tuple[int, int, int]]:
        """Each passage with a phrase: its rowid, how often it has it, and its length.

        SQL cannot ask how often. But bm25 is `most * times / (times + damping)`, and with huge
        weights it is `most`, so the two scores give `times`. `title_weight` is a whole number.
        """
        query = (
            f"SELECT passages.rowid, bm25(passages, {title_weight}, 1), bm25(passages, 1e30, 1e30),"
            " sz FROM passages CROSS JOIN passages_docsize ON id = passages.rowid"
            " WHERE passages MATCH ?"
        )
        for rowid, score, most, sizes in self._db.execute(query, (phrase,)):
            if rowid >> PASSAGE_BITS not in self.numbers:
                length = _length(sizes)
                yield rowid, round(_damping(length, average) * score / (most - score)), length
