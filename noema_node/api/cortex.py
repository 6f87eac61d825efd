"""`Cortex`, put together from one class for each topic."""

import os
from pathlib import Path
from typing import Self

from noema_node.api.curating import Curating
from noema_node.api.maintaining import Maintaining
from noema_node.api.peers import Peers
from noema_node.api.reading import Reading
from noema_node.api.recalling import Recalling
from noema_node.api.team import Team
from noema_node.api.writing import Writing
from noema_node.store import create
from noema_node.store.db.failures import translating_errors


class Cortex(Reading, Writing, Recalling, Curating, Team, Peers, Maintaining):
    """A folder of traces, open for one principal. Threads and processes may share a cortex.

    A trace is named by its id or its path, and in reads also by a unique prefix of its id.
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
        return cls(root)

    @classmethod
    def restore_backup(cls, file: str | os.PathLike[str], path: str | os.PathLike[str]) -> Self:
        """Check an archive, and unpack it into a new or empty folder."""
        from noema_node.engine.maintenance.backup import unpack_archive

        return cls(unpack_archive(Path(file), Path(path)))
