"""The index of passage embeddings: keep it fresh, and find the passages nearest to a vector."""

import sqlite3
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.recall import embedders
from noema_node.recall.embedders import Matrix
from noema_node.recall.rank_passages import passages_of
from noema_node.store.db import database, streams
from noema_node.store.index import trace_rows

_RESIZED = "the model's vectors have changed in size. Run `noema embeddings backfill --force`"
_BATCH = 64
_NEAREST = 200
# Unrelated texts score up to about this with common models, and with some the mean is higher.
_UNRELATED = 0.2


def _texts(engine: Engine, row: sqlite3.Row) -> list[str]:
    first, *rest = passages_of(engine, row)
    return [f"{row['title'][:200]}\n{first}", *(text[:2000] for text in rest)]


def stale(engine: Engine, limit: int = -1) -> list[str]:
    with engine.reading():
        rows = engine.db.execute(
            f"SELECT id {trace_rows.UNEMBEDDED} LIMIT ?", (engine.settings.search.model, limit)
        )
        return [trace_id for (trace_id,) in rows]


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
    group: list[tuple[sqlite3.Row, list[str]]],
    may_wait: bool,
    go_on: Callable[[], bool],
) -> int:
    settings = engine.settings.search
    digests = {text: names.sha256(text.encode())[:32] for _, texts in group for text in texts}
    with engine.reading():
        query = "SELECT digest, model, vector FROM vectors WHERE digest IN ? GROUP BY digest, model"
        rows = database.execute_in(engine.db, query, digests.values())
        known = {digest: vector for digest, model, vector in rows if model == settings.model}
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
            if (now := trace_rows.row(engine.db, row["id"])) and now["digest"] == row["digest"]:
                engine.db.execute("DELETE FROM vectors WHERE trace_id = ?", (row["id"],))
                engine.db.executemany(
                    "INSERT INTO vectors VALUES (NULL, ?, ?, ?, ?, ?)",
                    [
                        (row["id"], slot, settings.model, digests[t], known[digests[t]])
                        for slot, t in enumerate(texts, 1)
                    ],
                )
                engine.db.execute(
                    "REPLACE INTO embedded VALUES (?, ?, ?)",
                    (row["id"], settings.model, row["digest"]),
                )
    return len(new)


class VectorIndex:
    """All vectors of one model in memory. New ones are added, and old ones dropped when met."""

    def __init__(self, key: object) -> None:
        self.key, self.fresh_at = key, -1
        self._ids = np.zeros(0, np.int64)
        self._matrix: Matrix = np.zeros((0, 0), np.float32)
        self._count = self._last = 0

    def _grow(self, engine: Engine, width: int) -> None:
        query = "SELECT id, vector FROM vectors WHERE id > ? AND model = ? ORDER BY id"
        rows = engine.db.execute(query, (self._last, engine.settings.search.model))
        while page := rows.fetchmany(8192):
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
        query = (
            "SELECT vectors.id, n, slot, embedded.digest = traces.digest FROM vectors"
            " JOIN embedded USING (trace_id) JOIN traces ON traces.id = trace_id"
            " WHERE vectors.id IN ?"
        )
        rows = database.execute_in(engine.db, query, best).fetchall()
        if gone := best.keys() - {row[0] for row in rows}:
            self._matrix[[best[vector_id] for vector_id in gone]] = 0
            return self.nearest(engine, vector, most)
        return {
            n << trace_rows.PASSAGE_BITS | slot: (float(scores[best[vector_id]]) - floor)
            / (1 - floor)
            for vector_id, n, slot, is_current in rows
            if is_current
        }


_indexes: WeakKeyDictionary[Engine, VectorIndex] = WeakKeyDictionary()


def current_index(engine: Engine, notes: list[str]) -> VectorIndex:
    """A few changed traces are embedded on the spot, so that a search needs no running node."""
    with engine.reading():
        end, key = (
            streams.end(engine.db),
            (engine.openings, engine.settings.search, database.get_meta(engine.db, "vectors")),
        )
    if engine not in _indexes or _indexes[engine].key != key:
        _indexes[engine] = VectorIndex(key)
    found = _indexes[engine]
    if found.fresh_at != end:
        waiting = stale(engine, 21)
        with engine.reading():
            query = "SELECT total(length(text)) FROM traces JOIN texts USING (n) WHERE id IN ?"
            size = database.execute_in(engine.db, query, waiting).fetchone()[0]
        if len(waiting) > 20 or size > 30_000:
            notes.append("Some traces have no embedding yet. Run `noema embeddings backfill`.")
        else:
            backfill(engine, waiting, may_wait=False)
            found.fresh_at = end
    return found


def centre(engine: Engine, trace_id: str) -> Matrix:
    """A trace as one vector: the mean of its passages."""
    query = "SELECT vector FROM vectors WHERE trace_id = ? AND model = ?"
    rows = engine.db.execute(query, (trace_id, engine.settings.search.model)).fetchall()
    if not rows:
        raise NoemaError(f"{trace_id} has no embedding yet. Run `noema embeddings backfill`")
    mean: Matrix = np.mean([np.frombuffer(vector, np.float32) for (vector,) in rows], axis=0)
    mean /= max(float(np.linalg.norm(mean)), 1e-12)
    return mean
