"""Full-text search over passages."""

import json
import re
import sqlite3
from typing import NamedTuple

from noema_node.model.text import terms
from noema_node.store.db.database import Database
from noema_node.store.index import bm25, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.hidden import Hidden
from noema_node.store.index.passage_slots import PASSAGE_BITS, InOrder
from noema_node.store.index.trace_rows import TraceRow

_TRACE = f"passages.rowid >> {PASSAGE_BITS}"
_SLOT = (1 << PASSAGE_BITS) - 1
# A trace ranks by its best passage. The others add a little, so that length alone cannot win.
_REST_WEIGHT = 0.03
# To rank every match of a very common word takes seconds, which is too slow between keys.
WHILE_TYPING = 3000


class Match(NamedTuple):
    row: TraceRow
    score: float
    snippet: str


def search(
    db: Database,
    query: str,
    only: Filter,
    limit: int,
    hidden: Hidden,
    *,
    every: bool = True,
    unfinished: bool = False,
) -> list[Match]:
    """Traces with every word, in any of their passages. If there are none, those with any word.

    An `unfinished` query is being typed. Its last word is a prefix, and if the newest of very many
    matches fill the limit, the older ones are not ranked. `only` has to leave out the `hidden`.
    """
    index = bm25.Words(db, hidden, only)
    asked = index.of(query)
    is_typing = unfinished and bool(re.search(r"\w$", query))
    found = [index.phrases(w, unfinished=is_typing and w is asked[-1]) for w in asked]
    if not (words := [*filter(None, found)]):
        return []
    expressions = [word.expression for word in words]
    every = every and len(words) == len(asked) > 1
    since = _recent(expressions, hidden) if unfinished else 0

    def ranked(*, every: bool, since: int = 0) -> list[sqlite3.Row]:
        part: bm25.Part = f" AND passages.rowid >= {since}" * bool(since), ()
        if every:
            # Too few among the newest would only be ranked again with the rest.
            if len(traces := _with_every(db, expressions, since)) < (limit if since else 1):
                return []
            part = (
                f"{part[0]} AND {_TRACE} IN (SELECT value FROM json_each(?))",
                [json.dumps(traces)],
            )
        score = bm25.SCORE
        if not all(map(index.is_plain, words)):
            db.create_function("score_of", 1, index.scores(words, part).get)
            score = "score_of(rowid)"
        return _ranked(db, expressions, score, only, limit, part)

    rows = ranked(every=every, since=since)
    if since and len(rows) < limit:
        rows = ranked(every=every)
    if every and not rows:
        rows = ranked(every=False)
    in_order = InOrder(db)
    return [
        Match(trace_rows.read(row), row["score"], terms.snippet(_passage(db, row, in_order), query))
        for row in rows
    ]


def _recent(expressions: list[str], hidden: Hidden) -> int:
    """The rowid at which the traces with the newest matches begin, or 0 if matches are few."""
    found = hidden.newest(" OR ".join(expressions), 1, WHILE_TYPING)
    return found[0] & ~_SLOT if found else 0


def _with_every(db: Database, expressions: list[str], since: int) -> list[int]:
    """The traces that match each expression."""
    one = f"SELECT {_TRACE} FROM passages WHERE passages MATCH ? AND rowid >= {since}"
    return [n for (n,) in db.execute(" INTERSECT ".join([one] * len(expressions)), expressions)]


def _ranked(
    db: Database,
    expressions: list[str],
    score: str,
    only: Filter,
    limit: int,
    part: bm25.Part,
) -> list[sqlite3.Row]:
    where, values = only.sql()
    return db.execute(
        f"""
        WITH hits AS MATERIALIZED (
            SELECT {_TRACE} AS n, rowid & {_SLOT} AS slot, {score} AS score
            FROM passages WHERE passages MATCH ?{part[0]}
            -- SQLite 3.35 would otherwise fold this into the next query, where bm25 fails.
            LIMIT -1 OFFSET 0
        ), best AS (
            SELECT n,
                max(score) + min(max(score), {_REST_WEIGHT} * (sum(score) - max(score))) AS score
            FROM hits GROUP BY n
        ), top AS MATERIALIZED (
            SELECT traces.*, score FROM best CROSS JOIN traces USING (n) WHERE {where}
            ORDER BY score DESC, id LIMIT ?
        )
        SELECT *, (SELECT slot FROM hits WHERE hits.n = top.n AND slot ORDER BY score DESC) AS slot
        FROM top ORDER BY score DESC, id
        """,
        [" OR ".join(expressions), *part[1], *values, limit],
    ).fetchall()


def _passage(db: Database, row: sqlite3.Row, in_order: InOrder) -> str:
    """The best passage of the body, or its first if only the title matched."""
    passages = terms.passages(trace_rows.parts(db, row["n"]).body)
    number = in_order(row["n"] << PASSAGE_BITS | (row["slot"] or 0)) & _SLOT
    # A row that waits to be rebuilt may have been cut into more passages.
    return passages[min(number or 1, len(passages)) - 1] if passages else ""
