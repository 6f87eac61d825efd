"""Noema's hooks in a host's settings file, among the user's own."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from noema_node.frontends.hosts import jsonc, shell
from noema_node.frontends.hosts.catalog import HOSTS, Hooks, time_limit

Keys = list[str | int]


def _list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list | None):
        raise ValueError(f"{what} is not a list")
    return value or []


def _is_ours(words: list[str], event: str) -> bool:
    """A user's script that only mentions Noema, or that wraps it, is not ours to change."""
    program = re.split(r"[/\\]", words[0])[-1].lower() if words else ""
    first = 1 if program in ("noema", "noema.exe") else 4
    is_noema = first == 1 or words[1:4] == ["-P", "-m", "noema_node"]
    return is_noema and words[first : first + 2] == ["hook", event]


def _ours(
    text: str, host: str, event: str, name: str
) -> Iterator[tuple[Keys, dict[str, Any], list[str]]]:
    """Where each of our hooks for an event is, its settings, and its command's words."""
    listed = jsonc.table(jsonc.settings(text).get("hooks"), "`hooks`").get(name)
    for number, item in enumerate(_list(listed, f"`{name}`")):
        path: Keys = ["hooks", name, number]
        inner = _list(jsonc.table(item, "a hook").get("hooks"), "a group's `hooks`")
        places = [([*path, "hooks", n], hook) for n, hook in enumerate(inner)] or [(path, item)]
        for place, hook in places:
            line = str(jsonc.table(hook, "a hook").get("command"))
            words = shell.split(line, powershell=shell.uses_powershell(host))
            if _is_ours(words, event):
                yield place, hook, words


def installed(text: str, host: str, hooks: Hooks) -> dict[str, list[str]]:
    """The command of each event that has one of ours."""
    return {e: words for e, name in hooks.pairs() for *_, words in _ours(text, host, e, name)}


def _at(text: str, path: Keys) -> Any:
    value: Any = jsonc.settings(text)
    for key in path:
        value = value[key]
    return value


def _without(text: str, path: Keys) -> str:
    """Remove a hook, and then its group, its event and `hooks` if nothing else is in them."""
    while True:
        text, path = jsonc.put(text, path, None), path[:-1]
        if not path:
            return text
        left = _at(text, path)
        is_group = len(path) == 3
        if (left and not is_group) or jsonc.has_comment(text, path):
            return text


def with_hooks(text: str, host: str, commands: Mapping[str, list[str]]) -> str:
    """The settings with just these hooks of ours. `commands` has the words for each event."""
    hooks = HOSTS[host].hooks
    assert hooks
    new = filled = jsonc.filled(text)
    if host == "cursor" and commands and "version" not in jsonc.settings(new):
        new = jsonc.put(new, ["version"], 1)
    for event, name in hooks.pairs():
        found = [*_ours(new, host, event, name)]
        kept = found[:1] if event in commands else []
        for path, _, _ in reversed(found[len(kept) :]):
            new = _without(new, path)
        if event not in commands:
            continue
        line = shell.join(commands[event], powershell=shell.uses_powershell(host))
        # A hook is changed where it stands, since Codex remembers its trust by position.
        for path, old, _ in kept:
            new = new if old["command"] == line else jsonc.put(new, [*path, "command"], line)
        if not kept:
            timeout = time_limit(host, event) * hooks.units_per_second
            hook: dict[str, Any] = {"type": "command", "command": line, "timeout": timeout}
            hook |= {"name": f"noema-{event}"} if host == "gemini" else {}
            item = {"hooks": [hook]} if hooks.grouped else hook
            listed = (jsonc.settings(new).get("hooks") or {}).get(name)
            if listed is None:
                new = jsonc.put(new, ["hooks", name], [item])
            else:
                new = jsonc.put(new, ["hooks", name, len(listed)], item)
    return text if new == filled else new
