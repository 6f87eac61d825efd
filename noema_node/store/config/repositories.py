"""What this machine has seen of git repositories, so that a project outlives a new remote."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from noema_node.store.config import registry
from noema_node.store.fs.disk import write_whole

_MOST = 500


class Repository(NamedTuple):
    """`stamp` is the time of its git config when the rest was read."""

    name: str
    former_names: list[str]
    first_commit: str
    stamp: int


def _file() -> Path:
    return registry.config_folder() / "repositories.json"


def load() -> dict[str, Repository]:
    """By git folder. Traces name their first commit too, so little is lost with this file."""
    try:
        stored = json.loads(_file().read_bytes())
        return {folder: Repository(**fields) for folder, fields in stored.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def remember(git_folder: Path, repository: Repository) -> None:
    others = [pair for pair in load().items() if pair[0] != str(git_folder)]
    kept = [*others[-_MOST:], (str(git_folder), repository)]
    with suppress(OSError):
        _file().parent.mkdir(parents=True, exist_ok=True)
        stored = {folder: found._asdict() for folder, found in kept}
        write_whole(_file(), json.dumps(stored, indent=1).encode())
