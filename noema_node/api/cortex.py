"""`Cortex`, put together from one class for each topic."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from noema_node.api.agents import Agents
from noema_node.api.capturing import Capturing
from noema_node.api.curating import Curating
from noema_node.api.history import History
from noema_node.api.maintaining import Maintaining
from noema_node.api.peers import Peers
from noema_node.api.reading import Reading
from noema_node.api.recalling import Recalling
from noema_node.api.sharing import Sharing
from noema_node.api.viewing import Viewing
from noema_node.api.writing import Writing
from noema_node.engine.engine import Progress, no_progress
from noema_node.store import create
from noema_node.store.config import cortex_md, registry
from noema_node.store.db.failures import translating_errors


class Cortex(
    Reading,
    Writing,
    History,
    Recalling,
    Capturing,
    Curating,
    Sharing,
    Peers,
    Maintaining,
    Agents,
    Viewing,
):
    """A folder of traces, open for one principal. Threads and processes may share a cortex.

    A trace is named by its id or its path. Reads also take its name, or a unique prefix of its id.
    Every failure is a `NoemaError`.
    """

    @classmethod
    def open(cls, cortex: str | os.PathLike[str] | None = None) -> Self:
        return cls(cortex)

    @classmethod
    def init(cls, path: str | os.PathLike[str], name: str) -> Self:
        """Make a folder a cortex. Markdown under its `traces/` is taken in as it is."""
        with translating_errors():
            root = Path(path).expanduser().resolve()
            create.create(root, name)
            registry.remember_path(root)
        return cls(root)

    @classmethod
    def adopt(
        cls,
        folder: str | os.PathLike[str],
        name: str | None = None,
        *,
        progress: Progress = no_progress,
    ) -> Self:
        """Make a folder of notes a cortex where it is, and take it in. It gains one marker file."""
        from noema_node.engine import adoption

        with translating_errors():
            root = adoption.adopt(Path(folder).expanduser().resolve(), name)
        with ExitStack() as on_failure:
            on_failure.callback((cortex := cls(root, progress=progress)).close)
            cortex.sync()
            on_failure.pop_all()
        return cortex

    @classmethod
    def restore_backup(
        cls,
        file: str | os.PathLike[str],
        path: str | os.PathLike[str],
        *,
        adopt: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Check an archive, and unpack it into a new or empty folder.

        With `adopt` the notes go to that folder, which is new, empty, or their old vault.
        """
        from noema_node.engine import adoption
        from noema_node.engine.maintenance.backup import unpack_archive

        folder = Path(adopt).expanduser().resolve() if adopt else None
        with translating_errors():
            if folder:
                adoption.require_restorable(folder, Path(path).expanduser().resolve())
            root = unpack_archive(Path(file), Path(path))
            if folder:
                adoption.move_notes(root, folder)
                registry.remember(cortex_md.read(root).name, root)
            registry.remember_path(root)
        return cls(root)
