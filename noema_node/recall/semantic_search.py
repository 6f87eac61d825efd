"""Search by meaning. If anything is missing or down, it falls back to words, and warns."""

import heapq
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

from noema_node.engine import lookup
from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.engine.links import OUTSIDE_TRASH
from noema_node.model.errors import NoemaError, missing_extra
from noema_node.model.results import EmbeddingStatus
from noema_node.model.text import terms
from noema_node.recall import reranker
from noema_node.recall.rank_passages import passages_of
from noema_node.store.config import cortex_md
from noema_node.store.config.cortex_md import SEARCH_MODES, SHORT_MODEL_NAMES
from noema_node.store.db import database
from noema_node.store.index import embeddings, postings, search, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.passage_slots import PASSAGE_BITS
from noema_node.store.index.search import Match
from noema_node.store.index.trace_rows import TraceRow

_OFF = "semantic search is off. Turn it on with `noema embeddings backfill --enable`"
# Reciprocal rank fusion's usual constant.
_DAMPING = 60


def _vectors(engine: Engine) -> Any:
    if not engine.settings.search.enabled:
        raise NoemaError(_OFF)
    return _library()


def _library() -> Any:
    try:
        # Unlike `from ... import`, this is not put off, and so fails here without NumPy.
        return import_module("noema_node.recall.vector_index")
    except ImportError as error:
        raise missing_extra("semantic") from error


def _words_alone(why: NoemaError) -> str:
    return f"These results are by words alone: {str(why).rstrip('.')}."


def _embedded(engine: Engine, query: str) -> Any:
    text = query[:2000].encode(errors="replace").decode()
    return _vectors(engine).embedders.embed(engine.settings.search, [text], may_wait=False)[0]


def cosines(engine: Engine, query: str, access: Access, numbers: Iterable[int]) -> dict[int, float]:
    """How close each of these traces is to a query. It is empty if that cannot be known now."""
    try:
        vector = _embedded(engine, query)
        _vectors(engine).current_index(engine, access, engine.warn)
        with engine.reading():
            return dict(_vectors(engine).cosines(engine, vector, numbers))
    except NoemaError as error:
        engine.warn(_words_alone(error))
        return {}


def near(
    engine: Engine, query: str, access: Access, warn: Callable[[str], None], most: int = 200
) -> dict[int, float] | None:
    """The passages closest to a query, by rowid. None if that cannot be known now."""
    try:
        vector_index = _vectors(engine)
        if not query.strip():
            return {}
        vector = _embedded(engine, query)
        index = vector_index.current_index(engine, access, warn)
        with engine.reading():
            return dict(index.nearest(engine, vector, most))
    except NoemaError as error:
        warn(_words_alone(error))
        return None


class _Found(NamedTuple):
    """A trace with its best passage. `words` are those to mark in the snippet."""

    row: TraceRow
    score: float
    passage: str
    words: str

    def match(self) -> Match:
        return Match(self.row, self.score, terms.snippet(self.passage, self.words))


def _traces(
    engine: Engine, closeness: dict[int, float], only: Filter, limit: int, words: str = ""
) -> list[_Found]:
    best: dict[int, tuple[float, int]] = {}
    for rowid, score in sorted(closeness.items(), key=lambda pair: -pair[1]):
        n, slot = divmod(rowid, 1 << PASSAGE_BITS)
        best.setdefault(n, (score, slot))
    rows = sorted(trace_rows.numbered(engine.db, best, only), key=lambda row: -best[row.n][0])
    return [
        _Found(row, best[row.n][0], passages_of(engine, row)[: best[row.n][1] or 1][-1], words)
        for row in rows[:limit]
    ]


def _fused(*rankings: list[_Found]) -> list[_Found]:
    """A trace shows the passage of the last ranking that has it."""
    fused: dict[str, _Found] = {}
    for ranking in rankings:
        for place, found in enumerate(ranking, _DAMPING + 1):
            so_far = fused[found.row.id].score if found.row.id in fused else 0
            fused[found.row.id] = found._replace(score=so_far + 1 / place)
    return sorted(fused.values(), key=lambda found: -found.score)


def _reranked(engine: Engine, query: str, found: list[_Found]) -> list[_Found]:
    matches = [(one.score, one.row.title, one.passage) for one in found]
    order = reranker.reordered(engine.settings.search, query, matches, engine.warn)
    return [found[index]._replace(score=score) for index, score in order]


def find(engine: Engine, query: str, only: Filter, limit: int, mode: str | None) -> list[Match]:
    """`mode` is lexical, semantic or hybrid. The default is the one in `cortex.md`."""
    settings = engine.settings.search
    mode = mode or (settings.default_mode if settings.enabled else "lexical")
    if mode not in SEARCH_MODES:
        raise NoemaError(f"{mode!r} is not a way to search. Use one of: {', '.join(SEARCH_MODES)}.")
    terms.words(query)
    # The reranker sees the same candidates for a short list as for a long one.
    wanted = max(limit, reranker.CANDIDATES) if settings.rerank else limit
    # A filter may leave few of the nearest, so then it looks further.
    most = 10 * min(wanted, 1000) + (200 if only == Filter(with_attachments=True) else 2000)
    closeness = None if mode == "lexical" else near(engine, query, engine.access, engine.warn, most)
    with engine.reading():
        hidden = engine.access.hidden(engine.db)
        if closeness is None:
            return search.search(engine.db, query, only, limit, hidden)
        found = _traces(engine, closeness, only, wanted)
        if mode == "hybrid":
            # Recall's bounded BM25, so that common words cost no more than the vectors do.
            scores = postings.combined(postings.look_up_all(engine.db, query, hidden, only))
            best = dict(heapq.nlargest(most, scores.items(), key=lambda pair: pair[1]))
            found = _fused(found, _traces(engine, best, only, wanted, query))
    if settings.rerank:
        found = _reranked(engine, query, found)
    return [one.match() for one in found[:limit]]


def similar(engine: Engine, ref: str, limit: int) -> list[Match]:
    with engine.reading():
        row, only = lookup.find(engine, ref), engine.access.listable(Filter())
    try:
        vector_index = _vectors(engine)
        index = vector_index.current_index(engine, engine.access, engine.warn)
        with engine.reading():
            most = len(passages_of(engine, row)) + 20 * min(limit, 500)
            nearest = index.nearest(engine, vector_index.centre(engine, row.id), most)
            found = [one.match() for one in _traces(engine, nearest, only, limit + 1)]
    except NoemaError as error:
        engine.warn(_words_alone(error))
        with engine.reading():
            words = " ".join([row.title, *passages_of(engine, row)]).replace('"', " ")[:2000]
            hidden = engine.access.hidden(engine.db)
            found = search.search(engine.db, words, only, limit + 1, hidden, every=False)
    return [hit for hit in found if hit.row.id != row.id][:limit]


def drop_all(engine: Engine) -> None:
    while True:
        with engine.locked(), database.transaction(engine.db):
            if not embeddings.clear_some(engine.db):
                return


def backfill(
    engine: Engine, *, force: bool = False, go_on: Callable[[], bool] = lambda: True
) -> int:
    """Bring the embeddings up to date. Returns how many passages were embedded."""
    vector_index = _vectors(engine)
    if force:
        drop_all(engine)
    if not engine.settings.search.endpoint:
        vector_index.embedders.load(engine.settings.search.model, download=True)
    return int(vector_index.backfill(engine, vector_index.stale(engine), go_on=go_on))


def status(engine: Engine) -> EmbeddingStatus:
    with engine.reading():
        settings, traces = engine.settings.search, trace_rows.count(engine.db, OUTSIDE_TRASH)
        missing = len(embeddings.missing(engine.db, settings.model))
        return {
            "enabled": settings.enabled,
            "model": settings.model,
            "endpoint": settings.endpoint or None,
            "traces": traces,
            "embedded": traces - missing,
            "missing": missing,
            "passages": embeddings.count_passages(engine.db, settings.model),
            "reranker": settings.rerank_model if settings.rerank else None,
        }


def configure(engine: Engine, enable: bool, model: str | None, rerank: bool | None) -> None:
    """A model that is asked for is loaded first, so that a wrong name changes no setting."""
    settings = engine.settings.search
    if model and not settings.endpoint:
        _library().embedders.load(SHORT_MODEL_NAMES.get(model, model), download=True)
    if rerank:
        reranker.load(settings.rerank_model, download=True)
    on = True if enable or model or rerank else None
    values = {"semantic_enabled": on, "embedding_model": model or None, "rerank": rerank}
    with engine.locked():
        with cortex_md.editing(engine.root) as written:
            block = cortex_md.child(written, "search", {})
            for key, value in values.items():
                if value is not None:
                    block[cortex_md.key_as_written(block, key)] = value
        engine.follow_settings()


def fetch_reranker(engine: Engine) -> None:
    """For one that was turned on in `cortex.md`. Neither a query nor a node downloads it."""
    if engine.settings.search.rerank:
        reranker.load(engine.settings.search.rerank_model, download=True)
