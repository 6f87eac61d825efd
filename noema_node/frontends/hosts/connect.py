"""Add Noema to an agent host's settings, or take it out."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from noema_node.api import NoemaError
from noema_node.api.vocabulary import write_whole
from noema_node.frontends.hosts import jsonc

NAME = "noema"
HOOKS = {"SessionStart": "session-start", "UserPromptSubmit": "user-prompt-submit"}


def _app(name: str) -> Path:
    import platformdirs

    return platformdirs.user_config_path(name, appauthor=False, roaming=True)


def _home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


class Host(NamedTuple):
    user_file: Callable[[], Path]
    project_file: str
    key: str = "mcpServers"


HOSTS = {
    "claude-code": Host(lambda: _home("CLAUDE_CONFIG_DIR", "") / ".claude.json", ".mcp.json"),
    "codex": Host(
        lambda: _home("CODEX_HOME", ".codex") / "config.toml", ".codex/config.toml", "mcp_servers"
    ),
    "cursor": Host(lambda: Path.home() / ".cursor/mcp.json", ".cursor/mcp.json"),
    "vscode": Host(lambda: _app("Code") / "User/mcp.json", ".vscode/mcp.json", "servers"),
    "claude-desktop": Host(lambda: _app("Claude") / "claude_desktop_config.json", ""),
    "gemini": Host(lambda: Path.home() / ".gemini/settings.json", ".gemini/settings.json"),
}


class Change(NamedTuple):
    path: Path
    old: str
    new: str


def program() -> list[str]:
    """This very program, by an absolute path, since hosts start with a bare PATH."""
    script = shutil.which("noema", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "noema_node"]


def _object(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ValueError(f"{what} is not a table of settings")
    return value or {}


def _in_json(text: str, key: str, entry: dict[str, Any] | None) -> str:
    filled = text if text.strip("\ufeff \r\n\t") else "{}\n"
    servers = _object(_object(jsonc.loads(filled), "the file").get(key), f"`{key}`")
    old = _object(servers.get(NAME), f"`{NAME}`")
    new = None if entry is None else old | entry
    return text if (new or {}) == old else jsonc.put(filled, [key, NAME], new)


def _in_toml(text: str, key: str, entry: dict[str, Any] | None) -> str:
    """The table is added and removed as text: tomlkit would move its neighbours' comments."""
    import tomlkit

    bare = text.removeprefix("\ufeff")
    plain = bare.replace("\r\n", "\n")
    settings = tomllib.loads(plain)
    servers = _object(settings.pop(key, None), f"`{key}`")
    old = _object(servers.pop(NAME, None), f"`{NAME}`")
    wanted = {} if entry is None else old | entry
    if wanted == old:
        return text
    header = rf"""\[{key}\.["']?{NAME}["']?[.\]].*"""
    new = re.sub(
        rf"(?m)(?:^\n)?^{header}(?:(?:\n[ \t]*(?:#.*)?$)*\n[ \t]*[^\[#\s].*)*\n?", "", plain
    )
    if wanted:
        new += "\n" * bool(new) * (2 - new.endswith("\n")) + tomlkit.dumps({key: {NAME: wanted}})
    with suppress(tomllib.TOMLDecodeError):
        if {key: {}} | tomllib.loads(new) == settings | {
            key: servers | ({NAME: wanted} if wanted else {})
        }:
            return text[: len(text) - len(bare)] + new.replace(
                "\n", "\r\n" if "\r\n" in text else "\n"
            )
    raise ValueError(f"`{key}` is written inline; make each server a table of its own")


def _is_ours(hook: Any, event: str) -> bool:
    command = str(_object(hook, "a hook").get("command"))
    return "noema" in command and f" hook {event}" in command


def _with_hooks(text: str, options: list[str] | None) -> str:
    filled = text if text.strip("\ufeff \r\n\t") else "{}\n"
    new = filled
    for name, event in HOOKS.items():
        old = _object(_object(jsonc.loads(new), "the file").get("hooks"), "`hooks`").get(name) or []
        groups, ours = [], []
        for group in old:
            hooks = _object(group, "a hook").get("hooks") or []
            ours += [hook.get("command") for hook in hooks if _is_ours(hook, event)]
            others = [hook for hook in hooks if not _is_ours(hook, event)]
            groups += [group] if others == hooks else [group | {"hooks": others}] * bool(others)
        wanted = [] if options is None else [shlex.join([*program(), "hook", event, *options])]
        groups += [{"hooks": [{"type": "command", "command": c, "timeout": 10}]} for c in wanted]
        if ours != wanted:
            new = jsonc.put(new, ["hooks", name], groups or None)
    return text if new == filled else new


def _change(path: Path, edit: Callable[[str], str]) -> Change:
    try:
        old = path.read_bytes().decode() if path.exists() else ""
        return Change(path, old, edit(old))
    except (ValueError, TypeError, RecursionError) as error:
        why = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise NoemaError(
            f"Nothing was changed: {path} cannot be read ({why}). Fix it first."
        ) from error


def plan(
    host: str, shared: list[str] | None, serve: list[str], project: Path | None
) -> Iterator[Change]:
    """`shared` has the options for both the server and the hooks. With None, both are removed."""
    user_file, project_file, key = HOSTS[host]
    if project and not project_file:
        raise NoemaError(f"{host} has no settings for one project. Leave out --project.")
    path, (command, *first) = project / project_file if project else user_file(), program()
    entry = None
    if shared is not None:
        entry = {"command": command, "args": [*first, "serve", *shared, *serve]}
        entry |= {"type": "stdio"} if host in ("claude-code", "vscode") else {}
    edit = _in_toml if path.suffix == ".toml" else _in_json
    yield _change(path, lambda text: edit(text, key, entry))
    if host == "claude-code":
        folder = project / ".claude" if project else _home("CLAUDE_CONFIG_DIR", ".claude")
        yield _change(folder / "settings.json", lambda text: _with_hooks(text, shared))


def apply(change: Change) -> Path | None:
    """Write a change. Returns the backup, which never replaces an earlier one."""
    backup = None
    if change.old:
        names = (f"{change.path.name}.noema-backup{f'-{n}' * (n > 1)}" for n in count(1))
        backup = next(p for p in map(change.path.with_name, names) if not p.exists())
        write_whole(backup, change.old.encode(), 0o600)
    change.path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(change.path, change.new.encode())
    return backup
