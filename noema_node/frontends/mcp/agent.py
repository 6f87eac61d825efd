"""The cortexes that an agent's tools work with, and what each of its clients has read."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from noema_node.api import Cortex, Principal
from noema_node.api.vocabulary import is_home_or_root, project_given, project_of

_MAX_WAIT = 2
_MOST_CLIENTS = 200


class Agent:
    """Reads have a `Cortex` of their own, so that they never wait for a write.

    `read_versions` has the version of each trace that the calling client last read. In a plain
    folder there is no `project` to limit recall, and new traces get `folder_project`.
    """

    def __init__(
        self, path: Path, principal: Principal, folder: str | None, also: Sequence[str | Path]
    ) -> None:
        self.reader, *self.also = (
            Cortex(choice, principal=principal, max_wait=_MAX_WAIT) for choice in (path, *also)
        )
        self.writer = Cortex(path, principal=principal)
        self.project = self.folder_project = ""
        if folder:
            self.work_in(folder)
        self.read_versions: dict[str, str] = {}
        self._read_by = lru_cache(_MOST_CLIENTS)(lambda _: dict[str, str]())

    def work_in(self, folder: str) -> None:
        """The first repository counts. Some hosts start a server at home, which says nothing."""
        self.project = self.project or project_of(folder, self.reader.path)
        if not is_home_or_root(folder):
            self.folder_project = project_of(folder, self.reader.path, or_folder=True)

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
        """A local agent may name a project by its folder."""
        if given and not self.reader.principal.over_http and os.path.isabs(given):
            return project_given(given, self.reader.path)
        return self.project if given is None else given

    def close(self) -> None:
        for cortex in (self.reader, self.writer, *self.also):
            cortex.close()
