"""The cortexes on this machine, and what can be done with one without opening it."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import TypedDict

from noema_node.engine.engine import Progress
from noema_node.model.errors import NoemaError
from noema_node.model.results import Verification
from noema_node.store import create
from noema_node.store.config import registry, vault
from noema_node.store.config.registry import drop_temporary, find, is_cortex, locate, remember
from noema_node.store.create import machine_name
from noema_node.store.db import database
from noema_node.store.db.failures import translating_errors
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter

__all__ = [
    "default",
    "default_folder",
    "drop_temporary",
    "find",
    "ids_starting_with",
    "is_cortex",
    "is_vault",
    "known",
    "locate",
    "machine_name",
    "remember",
    "verify",
]


class KnownCortex(TypedDict):
    name: str
    path: str
    default: bool
    exists: bool


def known() -> list[KnownCortex]:
    listed = registry.load()
    return [
        KnownCortex(
            name=name, path=path, default=path == listed.default, exists=is_cortex(Path(path))
        )
        for name, path in listed.cortexes.items()
    ]


def is_vault(folder: Path) -> bool:
    """Whether a folder has been adopted, here or on another machine."""
    return bool(vault.marker_in(folder))


def default() -> str:
    """The path of the default cortex, or the empty string."""
    return registry.load().default


def default_folder(name: str) -> Path:
    return registry.default_folder(create.check_name(name))


def ids_starting_with(cortex: str | None, prefix: str) -> list[str]:
    """From the index as it stands. Opening the cortex could change it, and with nothing said."""
    with (
        suppress(NoemaError),
        translating_errors(),
        closing(database.read_only(find(cortex) / database.PATH)) as db,
    ):
        return [row.id for row in trace_rows.starting_with(db, prefix, Filter(None), 200)]
    return []


def verify(cortex: str | os.PathLike[str] | None, repair: bool, progress: Progress) -> Verification:
    """`Cortex.verify`, also for a cortex whose database is too damaged to open."""
    from noema_node.engine.maintenance import verify

    return verify.verify(find(cortex), repair, progress)
