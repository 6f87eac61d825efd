"""The index of passage embeddings: keep it fresh, and find the passages nearest to a vector."""

from collections.abc import Callable, Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from noema_node.engine.access import Access
from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.recall import embedders
from noema_node.recall.bert import Matrix
from noema_node.recall.rank_passages import passages_of
from noema_node.store.db import database, streams
from noema_node.store.index import embeddings, trace_rows
from noema_node.store.index.trace_rows import TraceRow

_RESIZED = "the model's vectors have changed in size. Run `noema embeddings backfill --force`"
_BATCH = 64
_NEAREST = 200
# Unrelated texts score up to about this with common models, and with some the mean is higher.
_UNRELATED = 0.2


def _texts(engine: Engine, row: TraceRow) -> list[str]:
    first, *rest = passages_of(engine, row)
    return [f"{row.title[:200]}\n{first}", *(text[:2000] for text in rest)]


def stale(engine: Engine, limit: int = -1, without: Iterable[int] = ()) -> list[str]:
    with engine.reading():
        return embeddings.missing(engine.db, engine.settings.search.model, limit, without)


def backfill(
    engine: Engine,
    trace_ids: Sequence[str],
    *,
    may_wait: bool = True,
    go_on: Callable[[], bool] = lambda: True,
) -> int:
    """Embed these traces. Returns how many passages were new to the model."""
    made, group, size = 0, [], 0
    for done, trace_id in enumerate(trace_ids, 1):
        with engine.reading():
            if row := trace_rows.row(engine.db, trace_id):
                group.append((row, _texts(engine, row)))
                size += len(group[-1][1])
        if size >= _BATCH or done == len(trace_ids):
            made += _store(engine, group, may_wait, go_on)
            group, size = [], 0
            engine.progress("Embedding", done, len(trace_ids))
        if not go_on():
            break
    return made


def _store(
    engine: Engine,
    group: list[tuple[TraceRow, list[str]]],
    may_wait: bool,
    go_on: Callable[[], bool],
) -> int:
    settings = engine.settings.search
    digests = {text: names.sha256(text.encode())[:32] for _, texts in group for text in texts}
    with engine.reading():
        known = embeddings.by_digest(engine.db, settings.model, digests.values())
    # Texts of one length go together, because a batch is padded to its longest.
    new = sorted((text for text, digest in digests.items() if digest not in known), key=len)
    for start in range(0, len(new), _BATCH):
        if not go_on():
            return 0
        texts = new[start : start + _BATCH]
        matrix = embedders.embed(settings, texts, may_wait=may_wait)
        known |= {
            digests[text]: vector.tobytes() for text, vector in zip(texts, matrix, strict=True)
        }
    with engine.locked(), database.without_fsync(engine.db), database.transaction(engine.db):
        for row, texts in group:
            # It may have been changed or forgotten while the model worked.
            if (now := trace_rows.row(engine.db, row.id)) and now.digest == row.digest:
                vectors = [(digests[text], known[digests[text]]) for text in texts]
                embeddings.put(engine.db, settings.model, row, vectors)
    return len(new)


class VectorIndex:
    """All vectors of one model in memory. New ones are added, and old ones dropped when met.

    Those of `hidden` traces are never loaded, so they take no place and move no average.
    """

    def __init__(self, key: object, hidden: frozenset[int]) -> None:
        self.key, self.hidden, self.fresh_at = key, hidden, -1
        self._ids = np.zeros(0, np.int64)
        self._matrix: Matrix = np.zeros((0, 0), np.float32)
        self._count = self._last = 0

    def _grow(self, engine: Engine, width: int) -> None:
        model = engine.settings.search.model
        for page in embeddings.pages_after(engine.db, model, self._last, self.hidden):
            if any(len(vector) != 4 * width for _, vector in page):
                raise NoemaError(_RESIZED)
            start, self._count, self._last = self._count, self._count + len(page), page[-1][0]
            if self._count > len(self._ids):
                room = self._count + self._count // 4
                self._ids.resize(room, refcheck=False)
                self._matrix.resize((room, width), refcheck=False)
            self._ids[start : self._count] = [row[0] for row in page]
            data = b"".join(row[1] for row in page)
            self._matrix[start : self._count] = np.frombuffer(data, np.float32).reshape(-1, width)

    def nearest(self, engine: Engine, vector: Matrix, most: int = _NEAREST) -> dict[int, float]:
        """Passages by their rowid, each with a closeness from 0 for unrelated to 1 for the same."""
        self._grow(engine, len(vector))
        if not self._count:
            return {}
        if self._matrix.shape[1] != len(vector):
            raise NoemaError(_RESIZED)
        scores = self._matrix[: self._count] @ vector
        floor = min(0.9, max(_UNRELATED, float(scores.mean()))) if self._count > 50 else _UNRELATED
        places = np.argpartition(-scores, min(most, self._count - 1))[:most]
        best = {int(self._ids[place]): place for place in places if scores[place] > floor}
        rowids = embeddings.passages_of(engine.db, best)
        if gone := best.keys() - rowids.keys():
            self._matrix[[best[vector_id] for vector_id in gone]] = 0
            return self.nearest(engine, vector, most)
        return {
            rowid: (float(scores[best[vector_id]]) - floor) / (1 - floor)
            for vector_id, rowid in rowids.items()
            if rowid is not None
        }


_indexes: WeakKeyDictionary[Engine, VectorIndex] = WeakKeyDictionary()


def current_index(engine: Engine, access: Access, warn: Callable[[str], None]) -> VectorIndex:
    """A few changed traces are embedded on the spot, so that a search needs no running node."""
    with engine.reading():
        hidden = access.hidden(engine.db).numbers
        end, key = (
            streams.end(engine.db),
            (engine.openings, engine.settings.search, embeddings.generation(engine.db), hidden),
        )
    if engine not in _indexes or _indexes[engine].key != key:
        _indexes[engine] = VectorIndex(key, hidden)
    found = _indexes[engine]
    if found.fresh_at != end:
        waiting = stale(engine, 21, hidden)
        with engine.reading():
            size = embeddings.text_length(engine.db, waiting)
        if len(waiting) > 20 or size > 30_000:
            warn("Some traces have no embedding yet. Run `noema embeddings backfill`.")
        else:
            backfill(engine, waiting, may_wait=False)
            found.fresh_at = end
    return found


def centre(engine: Engine, trace_id: str) -> Matrix:
    """A trace as one vector: the mean of its passages."""
    rows = embeddings.of_trace(engine.db, engine.settings.search.model, trace_id)
    if not rows:
        raise NoemaError(f"{trace_id} has no embedding yet. Run `noema embeddings backfill`")
    mean: Matrix = np.mean([np.frombuffer(vector, np.float32) for vector in rows], axis=0)
    mean /= max(float(np.linalg.norm(mean)), 1e-12)
    return mean


def cosines(engine: Engine, vector: Matrix, numbers: Iterable[int]) -> dict[int, float]:
    """Each of these traces by its closest passage, without loading the whole index."""
    found: dict[int, float] = {}
    for n, stored in embeddings.of_numbers(engine.db, engine.settings.search.model, numbers):
        if len(stored) == vector.nbytes:
            found[n] = max(found.get(n, -1), float(np.frombuffer(stored, np.float32) @ vector))
    return found
