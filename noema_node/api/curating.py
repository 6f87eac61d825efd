"""Review, tiers, consolidation, embeddings, imports and workers."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from noema_node.api.base import CortexBase, manages, where_it_lives, writes_traces
from noema_node.curation import review, tiers
from noema_node.engine import holders, reads
from noema_node.engine.results import FullTrace
from noema_node.model.errors import NoemaError
from noema_node.model.results import (
    CitedRecord,
    Claims,
    Consolidation,
    EmbeddingStatus,
    Imported,
    MemoryStats,
    WorkerRun,
)
from noema_node.recall import semantic_search


@contextmanager
def _failing_as(outcome: str) -> Iterator[None]:
    try:
        yield
    except NoemaError as error:
        why = str(error)
        raise NoemaError(f"{outcome} {why[0].upper()}{why[1:]}") from error


class Curating(CortexBase):
    @manages
    @where_it_lives
    def accept(self, id: str, *, base: str | None = None) -> FullTrace:
        """Let a pending trace into recall. One that proposes a change is applied to its target.

        With `base`, the version that was read, a trace that has changed since is not accepted.
        """
        return self._written(review.accept(self._engine, id, base))

    @manages
    @where_it_lives
    def reject(self, id: str, *, base: str | None = None) -> FullTrace:
        return self._written(review.reject(self._engine, id, base))

    @manages
    def merge(self, id: str, into: str, *, base: str | None = None) -> FullTrace:
        """Add a pending trace's body and tags to another trace, and move it to the trash."""
        engine = holders.of(self._engine, id)[0]
        if engine not in holders.of(self._engine, into):
            reads.get(holders.of(self._engine, into)[0], into)
            raise NoemaError(
                f"Only one of {id} and {into} is private to this machine. Add the text with "
                "`noema append`, and then reject it."
            )
        return reads.written(engine, review.merge(engine, id, into, base))

    @manages
    def promote(self, id: str, to: str | None = None) -> FullTrace:
        return self._written(tiers.shift(self._engine, id, 1, to))

    @manages
    def demote(self, id: str, to: str | None = None) -> FullTrace:
        return self._written(tiers.shift(self._engine, id, -1, to))

    @manages
    def memory_stats(self) -> MemoryStats:
        return tiers.stats(self._current())

    @manages
    def consolidate(self, *, dry_run: bool = False, allow_remote: bool = False) -> Consolidation:
        from noema_node.curation import consolidate

        return consolidate.run(self._current(), dry_run=dry_run, allow_remote=allow_remote)

    @manages
    def undo_consolidation(self, run: str) -> Consolidation:
        from noema_node.curation import consolidate

        return consolidate.undo(self._engine, run)

    @manages
    def embeddings_status(self) -> EmbeddingStatus:
        return semantic_search.status(self._current())

    @manages
    def backfill_embeddings(
        self,
        *,
        enable: bool = False,
        force: bool = False,
        model: str | None = None,
        rerank: bool | None = None,
    ) -> EmbeddingStatus:
        """Embed the traces that are new or changed. `enable` turns search by meaning on first.

        So does choosing a `model`, such as "multilingual", or turning `rerank` on.
        """
        with _failing_as("No setting was changed."):
            if enable or model or rerank is not None:
                semantic_search.configure(self._current(), enable, model, rerank)
        with _failing_as("Not every trace is embedded."):
            made = semantic_search.backfill(self._current(), force=force)
        with _failing_as("The traces are embedded, but results are not reranked."):
            semantic_search.fetch_reranker(self._engine)
        return semantic_search.status(self._engine) | {"new_passages": made}

    @manages
    def import_from(
        self,
        kind: str,
        path: str | os.PathLike[str],
        *,
        apply: bool = False,
        accept: bool = False,
        project: str | None = None,
    ) -> Imported:
        """Preview what a source would add, or with `apply` add it."""
        from noema_node.importers.run import run

        source = Path(path).expanduser()
        return run(self._current(), kind, source, apply=apply, accept=accept, project=project)

    @manages
    def evidence(self, id: str) -> list[CitedRecord]:
        from noema_node.importers.run import evidence

        return evidence(self._current(), id)

    @manages
    def claims(self, id: str, *, allow_remote: bool = False) -> Claims:
        """Have the model propose claims about an imported session."""
        from noema_node.curation import claims

        return claims.ask_model(self._engine, id, allow_remote)

    @writes_traces
    def submit_claims(self, id: str, claims: Sequence[Mapping[str, Any]]) -> Claims:
        """Check claims against an imported session's facts, and queue the sound ones."""
        from noema_node.curation.claims import submit

        return submit(self._engine, id, claims, self.principal.name)

    @manages
    def worker(self, name: str) -> AbstractContextManager[Callable[[], WorkerRun]]:
        """Be the only process that runs a worker. Each call of the result hands it new events."""
        from noema_node.curation import workers

        return workers.exclusive(self._current, name)
