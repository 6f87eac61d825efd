"""The cortexes that an agent's tools work with, and what each of its clients has read."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from noema_node.api import Cortex, Principal
from noema_node.api.vocabulary import project_of

_MAX_WAIT = 2
_MOST_CLIENTS = 200


class Agent:
    """Reads have a `Cortex` of their own, so that they never wait for a write.

    `read_versions` has the version of each trace that the calling client last read.
    """

    def __init__(
        self, path: Path, principal: Principal, project: str, also: Sequence[str | Path]
    ) -> None:
        self.reader, *self._others = (
            Cortex(choice, principal=principal, max_wait=_MAX_WAIT) for choice in (path, *also)
        )
        self.writer = Cortex(path, principal=principal)
        self.project = project
        self.calls = 0
        self.read_versions: dict[str, str] = {}
        self._read_by = lru_cache(_MOST_CLIENTS)(lambda _: dict[str, str]())

    @property
    def also(self) -> list[Cortex]:
        """The private cortex is among them once a hook has captured something there."""
        private = self.reader.private_path
        if private and all(other.path != private for other in self._others):
            principal = self.reader.principal
            self._others.append(Cortex(private, principal=principal, max_wait=_MAX_WAIT))
        return self._others

    def for_connection(self, connection: str) -> "Agent":
        view = copy.copy(self)
        view.read_versions = self._read_by(connection)
        return view

    def write_as(self, client: str) -> None:
        """A client gives its name only once it has connected."""
        if client != (old := self.writer).principal.client:
            self.writer = Cortex(old.path, principal=replace(old.principal, client=client))
            old.close()

    def project_named(self, given: str | None) -> str:
        """A local agent may name a repository by its folder."""
        if given and not self.reader.principal.over_http and os.path.isabs(given):
            return (os.path.isdir(given) and project_of(given, self.reader.path)) or given
        return self.project if given is None else given

    def close(self) -> None:
        for cortex in (self.reader, self.writer, *self._others):
            cortex.close()
