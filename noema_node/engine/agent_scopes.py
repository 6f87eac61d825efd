"""The folders that an agent is limited to, and the keys of agents that call over HTTP."""

import os
import secrets
from collections.abc import Sequence

from noema_node.engine import sharing
from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.store.config import cortex_md, keys, vault


def checked_folder(engine: Engine, given: str) -> str:
    """From the top of the notes. A misspelt one would leave the agent with no memory."""
    is_whole = os.path.isabs(os.path.expanduser(given))
    folder = sharing.relative(engine, given) if is_whole else names.as_folder(given)[:-1]
    place = vault.folder_of(engine.root)
    if names.is_hidden(folder) or (place / folder).is_file():
        raise NoemaError(f"{given!r} cannot hold notes. Give a folder with no dot before its name.")
    for part in folder.split("/"):
        there = {names.nfc(name): name for name in (os.listdir(place) if place.is_dir() else ())}
        if part not in there:
            if alike := [name for name in there if names.fold_case(name) == names.fold_case(part)]:
                raise NoemaError(
                    f"There is no folder {part!r} in {place}. Did you mean {alike[0]!r}?"
                )
            engine.warn(
                f"There is no folder {part!r} in {place} yet. The agent's first note makes it."
            )
            break
        place /= there[part]
    return folder


def make_key(
    engine: Engine, name: str, folders: Sequence[str], read_only: bool, max_sensitivity: str | None
) -> str:
    """It replaces the agent's earlier key and limits."""
    if not name.strip() or not name.isprintable() or "," in name:
        raise NoemaError("Give the agent a name on one line and with no comma, such as ci-bot.")
    key = keys.AGENT_PREFIX + secrets.token_urlsafe(32)
    entry = {
        "name": name.strip(),
        "key_sha256": names.sha256(key.encode()),
        "folders": [checked_folder(engine, folder) for folder in folders],
        "read_only": read_only,
        "max_sensitivity": max_sensitivity,
    }
    _replace(engine, name, [{field: value for field, value in entry.items() if value}])
    return key


def remove_key(engine: Engine, name: str) -> None:
    if name.lower() not in (agent.name.lower() for agent in engine.settings.access.agents):
        raise NotFoundError(f"{name!r} has no key. `access.agents` in cortex.md lists who has.")
    _replace(engine, name, [])


def _replace(engine: Engine, name: str, entries: Sequence[object]) -> None:
    with engine.locked():
        with cortex_md.editing(engine.root) as settings:
            listed = cortex_md.child(cortex_md.child(settings, "access", {}), "agents", [])
            called = ((one, one[cortex_md.key_as_written(one, "name")]) for one in listed if one)
            others = [one for one, its in called if str(its).lower() != name.strip().lower()]
            listed[:] = [*others, *entries]
        engine.follow_settings()
