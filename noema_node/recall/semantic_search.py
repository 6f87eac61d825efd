"""Search by meaning. Whatever is missing or down, the answer falls back to words, with a note."""

import heapq
import sqlite3
from collections.abc import Callable
from typing import Any

from noema_node.engine import lookup
from noema_node.engine.engine import Engine
from noema_node.model.errors import NoemaError, missing_extra
from noema_node.model.text import terms
from noema_node.recall.rank_passages import passages_of
from noema_node.store.config.cortex_md import SEARCH_MODES
from noema_node.store.db import database
from noema_node.store.index import postings, search, trace_rows
from noema_node.store.index.filters import Filter

Found = list[tuple[sqlite3.Row, float, str]]

_OFF = "semantic search is off. Turn it on with `noema embeddings backfill --enable`"
# Reciprocal rank fusion's usual constant.
_DAMPING = 60


def _vectors(engine: Engine) -> Any:
    if not engine.settings.search.enabled:
        raise NoemaError(_OFF)
    try:
        from noema_node.recall import vector_index
    except ImportError as error:
        raise missing_extra("semantic") from error
    return vector_index


def near(engine: Engine, query: str, notes: list[str], most: int = 200) -> dict[int, float] | None:
    """The passages closest to a query, by rowid. None if that cannot be known now."""
    try:
        vector_index = _vectors(engine)
        if not query.strip():
            return {}
        text = query[:2000].encode(errors="replace").decode()
        (vector,) = vector_index.embedders.embed(engine.settings.search, [text], may_wait=False)
        index = vector_index.current_index(engine, notes)
        with engine.reading():
            return dict(index.nearest(engine, vector, most))
    except NoemaError as error:
        notes.append(f"These results are by words alone: {str(error).rstrip('.')}.")
        return None


def _traces(
    engine: Engine, closeness: dict[int, float], only: Filter, limit: int, words: str = ""
) -> Found:
    best: dict[int, tuple[float, int]] = {}
    for rowid, score in sorted(closeness.items(), key=lambda pair: -pair[1]):
        n, slot = divmod(rowid, 1 << trace_rows.PASSAGE_BITS)
        best.setdefault(n, (score, slot))
    where, values = only.sql()
    query = f"SELECT * FROM traces WHERE {where} AND n IN ({', '.join(map(str, best))})"
    rows = sorted(engine.db.execute(query, values), key=lambda row: -best[row["n"]][0])[:limit]
    pattern = terms.finder(words)
    passages = (passages_of(engine, row)[: best[row["n"]][1] or 1][-1] for row in rows)
    return [
        (r, best[r["n"]][0], terms.snippet(p, pattern)) for r, p in zip(rows, passages, strict=True)
    ]


def find(
    engine: Engine, query: str, only: Filter, limit: int, mode: str | None, notes: list[str]
) -> Found:
    """`mode` is lexical, semantic or hybrid. The default is the one in `cortex.md`."""
    settings = engine.settings.search
    mode = mode or (settings.default_mode if settings.enabled else "lexical")
    if mode not in SEARCH_MODES:
        raise NoemaError(f"{mode!r} is not a way to search. Use one of: {', '.join(SEARCH_MODES)}.")
    terms.words(query)
    # A filter may leave few of the nearest, so then it looks further.
    most = 10 * min(limit, 1000) + (200 if only == Filter() else 2000)
    closeness = None if mode == "lexical" else near(engine, query, notes, most)
    with engine.reading():
        if closeness is None:
            return search.search(engine.db, query, only, limit)
        rankings = [_traces(engine, closeness, only, limit)]
        if mode == "semantic":
            return rankings[0]
        # Recall's bounded BM25, so that common words cost no more than the vectors do.
        scores = postings.combined(postings.look_up_all(engine.db, query))
        best = dict(heapq.nlargest(most, scores.items(), key=lambda pair: pair[1]))
        rankings.append(_traces(engine, best, only, limit, query))
    fused: dict[str, tuple[sqlite3.Row, float, str]] = {}
    for ranking in rankings:
        for place, (row, _, snippet) in enumerate(ranking, _DAMPING + 1):
            so_far = fused[row["id"]][1] if row["id"] in fused else 0
            fused[row["id"]] = row, so_far + 1 / place, snippet
    return sorted(fused.values(), key=lambda hit: -hit[1])[:limit]


def similar(engine: Engine, ref: str, limit: int, notes: list[str]) -> Found:
    with engine.reading():
        row = lookup.find(engine, ref)
    try:
        vector_index = _vectors(engine)
        index = vector_index.current_index(engine, notes)
        with engine.reading():
            most = len(passages_of(engine, row)) + 20 * min(limit, 500)
            found = _traces(
                engine,
                index.nearest(engine, vector_index.centre(engine, row["id"]), most),
                Filter(),
                limit + 1,
            )
    except NoemaError as error:
        notes.append(f"These results are by words alone: {str(error).rstrip('.')}.")
        with engine.reading():
            words = " ".join([row["title"], *passages_of(engine, row)]).replace('"', " ")[:2000]
            found = search.search(engine.db, words, Filter(), limit + 1, every=False)
    return [hit for hit in found if hit[0]["id"] != row["id"]][:limit]


def backfill(
    engine: Engine, *, force: bool = False, go_on: Callable[[], bool] = lambda: True
) -> int:
    """Bring the embeddings up to date. Returns how many passages were embedded."""
    vector_index = _vectors(engine)
    if force:
        with engine.locked(), database.transaction(engine.db):
            for table in ("vectors", "embedded"):
                engine.db.execute(f"DELETE FROM {table}")
            database.set_meta(engine.db, "vectors", database.get_meta(engine.db, "vectors") + ".")
    if not engine.settings.search.endpoint:
        vector_index.embedders.load(engine.settings.search.model, download=True)
    return int(vector_index.backfill(engine, vector_index.stale(engine), go_on=go_on))


def status(engine: Engine) -> dict[str, Any]:
    with engine.reading():
        settings = engine.settings.search

        def count(query: str, *values: str) -> int:
            return int(engine.db.execute(f"SELECT count(*) {query}", values).fetchone()[0])

        traces, missing = (
            count("FROM traces WHERE area != 'trash'"),
            count(trace_rows.UNEMBEDDED, settings.model),
        )
        return {
            "enabled": settings.enabled,
            "model": settings.model,
            "endpoint": settings.endpoint or None,
            "traces": traces,
            "embedded": traces - missing,
            "missing": missing,
            "passages": count("FROM vectors WHERE model = ?", settings.model),
        }
