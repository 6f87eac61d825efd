"""The cortexes that an agent's tools work with, and the ceiling that holds for them."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from noema_node.api.cortex import Cortex
from noema_node.engine import lookup
from noema_node.engine.files import rescan
from noema_node.engine.results import FullTrace
from noema_node.frontends.mcp.schema import Result
from noema_node.model.errors import NotFoundError
from noema_node.recall.scope import Scope
from noema_node.store.index import filters

_BEHIND = "The cortex is still being indexed, so this may be incomplete."


class Agent:
    """What a tool works with. Reads have their own cortex, so that they never wait for a write."""

    def __init__(self, path: Any, ceiling: str | None, project: str, also: Sequence[str]) -> None:
        self.reader, self.writer, *self.also = map(Cortex, (path, path, *also))
        self._ceiling, self.project, self.name = ceiling, project, "agent"
        self.calls = 0
        for cortex in (self.reader, *self.also):
            cortex._rescanner.max_wait = 2

    def begin(self) -> None:
        """Follow the ceiling in `cortex.md`."""
        with self.reader._engine.reading():
            ceiling = self._ceiling or self.reader._engine.settings.access.max_sensitivity
        self.reader._engine.ceiling = self.writer._engine.ceiling = ceiling
        for other in self.also:
            other._engine.ceiling = Scope(0, ceiling=ceiling).within(other._engine).ceiling

    def get(self, id: str, version: str | None) -> FullTrace:
        """From this cortex, or from one that recall also draws on."""
        try:
            return self.reader.get(id, version)
        except NotFoundError:
            for other in self.also:
                with suppress(NotFoundError):
                    return other.get(id, version)
            raise

    def close(self) -> None:
        for cortex in (self.reader, self.writer, *self.also):
            cortex.close()

    def only(
        self, type: str | None = None, tags: Sequence[str] = (), area: str = "active"
    ) -> filters.Filter:
        chosen = rescan.only(type, [*tags], None, None, area)
        return replace(chosen, statuses=[""], ceiling=self.reader._engine.ceiling)

    def looking(self) -> AbstractContextManager[object]:
        return self.reader._current().reading()

    def noted(self, result: Result, notes: Sequence[str] = ()) -> Result:
        notes = [*notes, *self.reader.notes(), *[_BEHIND] * self.reader._rescanner.is_behind]
        return result | ({"note": " ".join(notes)} if notes else {})

    def needs_review(self, id: str) -> FullTrace | None:
        """The trace, if a change to it has to wait for the user."""
        if not self.reader._engine.settings.review_agents:
            return None
        with self.writer._engine.reading():
            lookup.find(self.writer._engine, id, prefix=False)
        found = self.writer.get(id)
        return None if found.status == "pending" else found
