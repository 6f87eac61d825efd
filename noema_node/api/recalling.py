"""Context for a model: packs, cards and exports."""

from collections.abc import Sequence
from typing import Self

from noema_node.api.base import CortexBase, reads_traces
from noema_node.recall import cards, export, session_start
from noema_node.recall import query as recalling
from noema_node.recall.pack import Pack


class Recalling(CortexBase):
    @reads_traces
    def recall(
        self,
        query: str,
        *,
        budget: int | None = None,
        mode: str = "default",
        project: str | None = None,
        files: Sequence[str] = (),
        as_of: str | None = None,
        history: bool = False,
        max_sensitivity: str | None = None,
        also: Sequence[Self] = (),
        lexical: bool = False,
        explain: bool = False,
        strict: bool = False,
    ) -> Pack:
        """The best passages as markdown, within `budget` tokens of four characters each.

        A `strict` recall is one that nobody asked for. It returns only what matches well.
        """
        scope = recalling.scope_for(self._engine, project, max_sensitivity, as_of, history)
        engines = [cortex._current() for cortex in (self, *also)]
        files = [files] if isinstance(files, str) else files
        return recalling.recall(
            engines,
            query,
            scope,
            mode=mode,
            budget=budget,
            files=files,
            lexical=lexical,
            explain=explain,
            strict=strict,
        )

    @reads_traces
    def card(
        self,
        type: str,
        subject: str = "",
        *,
        budget: int = 1200,
        project: str | None = None,
        max_sensitivity: str | None = None,
    ) -> Pack:
        scope = recalling.scope_for(self._engine, project, max_sensitivity)
        return cards.card(self._current(), type, scope, subject, budget)

    @reads_traces
    def export(
        self,
        target: str,
        *,
        budget: int = 2000,
        project: str | None = None,
        max_sensitivity: str | None = None,
    ) -> str:
        scope = recalling.scope_for(self._engine, project, max_sensitivity)
        return export.render(self._current(), target, scope, max(1, budget))

    @reads_traces
    def briefing(self, *, project: str | None = None, also: Sequence[Self] = ()) -> Pack:
        """What an agent should know when a session starts: the last handoff, and preferences."""
        engines = [cortex._current() for cortex in (self, *also)]
        return session_start.briefing(engines, recalling.scope_for(self._engine, project))
