"""Add Noema to an agent host's settings, take it out, or read what is there."""

import difflib
import os
import re
import shutil
import sys
import sysconfig
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from noema_node.api import NoemaError
from noema_node.api.vocabulary import write_whole
from noema_node.frontends.hosts import hook_settings, jsonc, shell
from noema_node.frontends.hosts.catalog import HOSTS, READING, SAVING

NAME = "noema"
WORKSPACE = "${workspaceFolder}"
# The variables that a node reads. Codex passes on none unless asked, and Gemini CLI no secret.
_SECRETS = (
    "NOEMA_MODEL_KEY NOEMA_MCP_KEY AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN "
    "AWS_WEB_IDENTITY_TOKEN_FILE AWS_SHARED_CREDENTIALS_FILE"
)
_VARIABLES = (
    f"{_SECRETS} AWS_PROFILE AWS_CONFIG_FILE AWS_ROLE_ARN AWS_REGION AWS_DEFAULT_REGION "
    "AWS_ENDPOINT_URL AWS_ENDPOINT_URL_S3 AWS_ENDPOINT FASTEMBED_CACHE_PATH "
    "XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME"
)

# Makes the server's entry from the one that is there.
Entry = Callable[[dict[str, Any]], dict[str, Any]]


class Connection(NamedTuple):
    """`options` are for both the server and the hooks."""

    options: list[str]
    read_only: bool
    capture: bool
    share_capture: bool


class Installed(NamedTuple):
    """The words of the server's command, and of each event's hook."""

    server: list[str]
    hooks: dict[str, list[str]]

    def values(self, option: str) -> list[str]:
        return [value for name, value in pairwise(self.server) if name == option]


class Change(NamedTuple):
    path: Path
    old: str
    new: str

    def diff(self) -> str:
        """With no context, because the lines around may hold other servers' keys."""
        lines = difflib.unified_diff(self.old.splitlines(), self.new.splitlines(), n=0, lineterm="")
        return "\n".join([*lines][2:])


def program() -> list[str]:
    """This very program, by an absolute path, since hosts start with a bare PATH."""
    script = shutil.which("noema", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "noema_node"]


def _in_json(text: str, key: str, entry: Entry | None) -> str:
    servers = jsonc.table(jsonc.settings(text).get(key), f"`{key}`")
    old = jsonc.table(servers.get(NAME), f"`{NAME}`")
    if entry is None or not old:
        new = entry and entry(old)
        return jsonc.put(jsonc.filled(text), [key, NAME], new) if new or old else text
    # Key by key, to keep any comment inside the entry.
    for name, value in entry(old).items():
        text = text if old.get(name) == value else jsonc.put(text, [key, NAME, name], value)
    return text


def _in_toml(text: str, key: str, entry: Entry | None) -> str:
    """The table is added and removed as text: tomlkit would move its neighbours' comments."""
    import tomlkit

    bare = text.removeprefix("\ufeff")
    plain = bare.replace("\r\n", "\n")
    settings = tomllib.loads(plain)
    servers = jsonc.table(settings.pop(key, None), f"`{key}`")
    old = jsonc.table(servers.pop(NAME, None), f"`{NAME}`")
    wanted = {} if entry is None else entry(old)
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


@contextmanager
def _reading(path: Path) -> Iterator[str]:
    try:
        yield path.read_bytes().decode() if path.exists() else ""
    except (ValueError, TypeError, RecursionError) as error:
        why = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise NoemaError(
            f"Nothing was changed: {path} cannot be read ({why}). Fix it first."
        ) from error


def _servers_file(host: str, project: Path | None) -> Path:
    if project and not HOSTS[host].servers.project:
        raise NoemaError(f"{host} has no settings for one project. Leave out --project.")
    return HOSTS[host].servers.path(project)


def _entry(host: str, wanted: Connection) -> Entry:
    command, *args = program()
    args += ["serve", *wanted.options, *["--read-only"] * wanted.read_only]
    # No host has a way to escape what it takes for a variable.
    variable = {"gemini": r"\$[\w{]", "codex": "(?!)", "claude-desktop": "(?!)"}.get(host, r"\$\{")
    if word := next((word for word in (command, *args) if re.search(variable, word)), None):
        raise NoemaError(f"{host} would take the $ in {word} for a variable. Use another name.")
    args += ["--workspace", WORKSPACE] * HOSTS[host].names_workspace

    def entry(old: dict[str, Any]) -> dict[str, Any]:
        new = old | {"command": command, "args": args}
        if host in ("claude-code", "vscode"):
            new["type"] = "stdio"
        elif host == "codex":
            listed = old.get("env_vars", [])
            new["env_vars"] = listed + [name for name in _VARIABLES.split() if name not in listed]
        # Only those that are set, since Gemini CLI would pass any other as an empty string.
        elif host == "gemini" and (names := [*filter(os.environ.get, _SECRETS.split())]):
            new["env"] = {name: f"${name}" for name in names} | old.get("env", {})
        return new

    return entry


def _hook_commands(wanted: Connection | None) -> dict[str, list[str]]:
    if wanted is None:
        return {}
    extra = {event: list[str]() for event in READING}
    extra |= {
        event: ["--share-capture"] * wanted.share_capture for event in SAVING * wanted.capture
    }
    return {event: [*program(), "hook", event, *wanted.options, *extra[event]] for event in extra}


def plan(host: str, wanted: Connection | None, project: Path | None) -> list[Change]:
    """The files that differ from what is wanted. With None, Noema is taken out."""
    path, hooks = _servers_file(host, project), HOSTS[host].hooks
    edit = _in_toml if path.suffix == ".toml" else _in_json
    with _reading(path) as old:
        changes = {
            path: Change(path, old, edit(old, HOSTS[host].key, wanted and _entry(host, wanted)))
        }
    if hooks:
        path = hooks.place.path(project)
        with _reading(path) as old:
            # Gemini CLI has its servers and its hooks in one file.
            text = changes[path].new if path in changes else old
            new = hook_settings.with_hooks(text, host, _hook_commands(wanted))
            changes[path] = Change(path, old, new)
    return [change for change in changes.values() if change.new != change.old]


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


def settings_in(path: Path) -> dict[str, Any]:
    with _reading(path) as text:
        is_toml = path.suffix == ".toml"
        return tomllib.loads(text.removeprefix("\ufeff")) if is_toml else jsonc.settings(text)


def installed(host: str, project: Path | None) -> Installed:
    path, key, hooks = _servers_file(host, project), HOSTS[host].key, HOSTS[host].hooks
    with _reading(path):
        entry = jsonc.table(
            jsonc.table(settings_in(path).get(key), f"`{key}`").get(NAME), "`noema`"
        )
        server = (
            [*map(str, (entry["command"], *entry.get("args", ())))] if "command" in entry else []
        )
    if not hooks:
        return Installed(server, {})
    with _reading(hooks.place.path(project)) as text:
        return Installed(server, hook_settings.installed(text, host, hooks))


def has_user_hooks(host: str) -> bool:
    """Whether a project's hooks would run beside the user's, which may allow more."""
    hooks = HOSTS[host].hooks
    with suppress(NoemaError, OSError):
        if hooks and hooks.place.user() != hooks.place.path(Path.cwd()):
            return bool(installed(host, None).hooks)
    return False


def command_for(host: str, project: Path | None, found: Installed, cortex: str = "") -> str:
    """The `connect` command that keeps a connection's choices, perhaps with another cortex.

    Captured text is not shared with another cortex's members unless the user asks again.
    """
    words = ["noema", "connect", host, *["--project"] * bool(project)]
    for value in [cortex] if cortex else found.values("--cortex"):
        words += ["--cortex", value]
    for option in ("--also", "--folder", "--max-sensitivity"):
        words += [w for value in found.values(option) if value != cortex for w in (option, value)]
    if "--read-only" in found.server:
        words.append("--read-only")
    elif "--agent" in found.server and found.hooks and not found.hooks.keys() & SAVING:
        words.append("--no-capture")
    elif not cortex and "--share-capture" in found.hooks.get("stop", ()):
        words.append("--share-capture")
    return shell.join(words, powershell=sys.platform == "win32")


def connected_elsewhere(cortex: Path) -> Iterator[tuple[str, str, str]]:
    """Each host that uses another cortex, that cortex, and the command that moves it here."""
    here = Path.cwd()
    for host in HOSTS:
        place = HOSTS[host].servers
        for project in (None, here) if place.path(here) != place.user() else (None,):
            with suppress(NoemaError, OSError):
                found = installed(host, project)
                if str(cortex) not in found.values("--cortex") + found.values("--also"):
                    for other in found.values("--cortex"):
                        yield host, other, command_for(host, project, found, str(cortex))
