"""Context for a model: packs, cards and exports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from noema_node.api.base import CortexBase, reads_traces
from noema_node.engine import lookup
from noema_node.recall import cards, export, offers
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
        folder: str | None = None,
        since: str | None = None,
        until: str | None = None,
        as_of: str | None = None,
        history: bool = False,
        max_sensitivity: str | None = None,
        also: Sequence[Self] = (),
        lexical: bool = False,
        explain: bool = False,
        strict: bool = False,
    ) -> Pack:
        """The best passages as markdown, within `budget` tokens, estimated by script.

        A `strict` recall is one that nobody asked for. It returns only what matches well.
        """
        engines = self._all_current(also)
        scope = recalling.scope_for(self._engine, project, max_sensitivity, as_of, history)
        scope = replace(scope, only=lookup.asked(self._engine, folder, since, until))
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
        scope = recalling.scope_for(self._current(), project, max_sensitivity)
        return cards.card(self._engine, type, scope, subject, budget)

    @reads_traces
    def export(
        self,
        target: str,
        *,
        budget: int = 2000,
        project: str | None = None,
        max_sensitivity: str | None = None,
    ) -> str:
        scope = recalling.scope_for(self._current(), project, max_sensitivity)
        return export.render(self._engine, target, scope, max(1, budget))

    @reads_traces
    def briefing(
        self,
        *,
        project: str | None = None,
        branch: str = "",
        also: Sequence[Self] = (),
        session: str | None = None,
        resumed: bool = False,
    ) -> Pack:
        """What an agent should know when a session starts: the last handoff, and preferences.

        A `resumed` session still has what it was given, and does not get that again.
        """
        engines = self._all_current(also)
        scope = recalling.scope_for(self._engine, project)
        return offers.briefing(engines, scope, branch, session, resumed)

    @reads_traces
    def offer(
        self,
        prompt: str,
        *,
        project: str | None = None,
        also: Sequence[Self] = (),
        session: str | None = None,
        explain: bool = False,
    ) -> Pack:
        """The project's memory that a prompt is clearly about, and that `session` has not had.

        With `explain`, each item has the words of the prompt that counted for it.
        """
        engines = self._all_current(also)
        scope = recalling.scope_for(self._engine, project)
        return offers.offer(engines, scope, prompt, session, explain)
