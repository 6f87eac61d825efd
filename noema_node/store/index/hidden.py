"""The traces that a reader may not see, and the word index as it would be without them.

FTS5 weighs a word by all passages, so its scores would tell of those that a reader may not see.
"""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from noema_node.store.db.database import Database, execute_in
from noema_node.store.index.filters import Filter
from noema_node.store.index.passage_slots import PASSAGE_BITS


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

    def newest(
        self, expression: str, limit: int, offset: int = 0, among: Collection[int] | None = None
    ) -> list[int]:
        """The rowids of the newest passages that match, are not hidden, and are in these traces."""
        query = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rowid DESC"
        if not self and among is None:
            found = self._db.execute(f"{query} LIMIT ? OFFSET ?", (expression, limit, offset))
            return [rowid for (rowid,) in found]
        shown = (
            rowid
            for (rowid,) in self._db.execute(query, (expression,))
            if (n := rowid >> PASSAGE_BITS) not in self.numbers and (among is None or n in among)
        )
        return [*islice(shown, offset, offset + limit)]

    @cached_property
    def sizes(self) -> Counter[bytes]:
        """How many hidden passages have each value in `passages_docsize`."""
        if not self:
            return Counter()
        query = (
            "SELECT sz, count(*) FROM json_each(?) CROSS JOIN passages_docsize AS sizes"
            f" ON sizes.id >= value << {PASSAGE_BITS} AND sizes.id < (value + 1) << {PASSAGE_BITS}"
            " GROUP BY sz"
        )
        return Counter(dict(self._db.execute(query, (json.dumps(self._in_order),)).fetchall()))
