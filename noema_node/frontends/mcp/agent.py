"""The cortexes that an agent's tools work with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from noema_node.api import Cortex, Principal

_MAX_WAIT = 2


class Agent:
    """Reads have a `Cortex` of their own, so that they never wait for a write."""

    def __init__(
        self, path: Path, principal: Principal, project: str, also: Sequence[str | Path]
    ) -> None:
        self.reader, *self.also = (
            Cortex(choice, principal=principal, max_wait=_MAX_WAIT) for choice in (path, *also)
        )
        self.writer = Cortex(path, principal=principal)
        self.project = project
        self.calls = 0

    def write_as(self, name: str) -> None:
        """A client gives its name only once it has connected."""
        if name != (old := self.writer).principal.name:
            self.writer = Cortex(old.path, principal=replace(old.principal, name=name))
            old.close()

    def close(self) -> None:
        for cortex in (self.reader, self.writer, *self.also):
            cortex.close()
