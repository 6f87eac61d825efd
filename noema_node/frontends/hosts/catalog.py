"""What differs between agent hosts: their files, their hooks, and what their user must approve."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

READING = ("session-start", "user-prompt-submit")
SAVING = ("stop", "pre-compact", "post-compact", "session-end")


class Place(NamedTuple):
    """A settings file: the user's own, and the one in a project."""

    user: Callable[[], Path]
    project: str

    def path(self, project: Path | None) -> Path:
        return project / self.project if project else self.user()


class Hooks(NamedTuple):
    place: Place
    # The host's name for each of Noema's events.
    names: Mapping[str, str]
    # Whether an event lists groups of commands, or the commands themselves.
    grouped: bool = True
    units_per_second: int = 1
    # Further pairs of an event and a name, where a host tells of one turn in two hooks.
    more: tuple[tuple[str, str], ...] = ()

    def pairs(self) -> list[tuple[str, str]]:
        return [*self.names.items(), *self.more]


class Host(NamedTuple):
    servers: Place
    key: str = "mcpServers"
    hooks: Hooks | None = None
    # An editor starts a server in a folder of its own choice, so it has to name the open one.
    names_workspace: bool = False
    approvals: tuple[str, ...] = ()
    project_approvals: tuple[str, ...] = ()


def _app(name: str) -> Path:
    import platformdirs

    return platformdirs.user_config_path(name, appauthor=False, roaming=True)


def _home(variable: str, default: str = "") -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _claude_desktop() -> Path:
    """The MSIX build on Windows reads its package's own copy of the roaming folder."""
    local = os.environ.get("LOCALAPPDATA")
    packaged = Path(local).glob("Packages/Claude_*/LocalCache/Roaming/Claude") if local else ()
    return min(packaged, default=_app("Claude")) / "claude_desktop_config.json"


def _in_pascal_case(*events: str) -> dict[str, str]:
    return {event: event.title().replace("-", "") for event in events}


_GEMINI = Place(lambda: _home("GEMINI_CLI_HOME") / ".gemini/settings.json", ".gemini/settings.json")

HOSTS = {
    "claude-code": Host(
        Place(lambda: _home("CLAUDE_CONFIG_DIR") / ".claude.json", ".mcp.json"),
        hooks=Hooks(
            Place(
                lambda: _home("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
                ".claude/settings.json",
            ),
            _in_pascal_case(*READING, *SAVING),
        ),
        approvals=("Trust each folder that you work in when Claude Code asks.",),
        project_approvals=("Approve the server `noema` when Claude Code asks, or in `/mcp`.",),
    ),
    "codex": Host(
        Place(lambda: _home("CODEX_HOME", ".codex") / "config.toml", ".codex/config.toml"),
        "mcp_servers",
        Hooks(
            Place(lambda: _home("CODEX_HOME", ".codex") / "hooks.json", ".codex/hooks.json"),
            _in_pascal_case(*READING, *SAVING),
        ),
        approvals=(
            "Review Noema's hooks with `/hooks` in Codex. It skips a new or changed hook until "
            "you trust it.",
        ),
        project_approvals=("Trust this folder when Codex asks. Until then it ignores .codex/.",),
    ),
    "cursor": Host(
        Place(lambda: Path.home() / ".cursor/mcp.json", ".cursor/mcp.json"),
        hooks=Hooks(
            Place(lambda: Path.home() / ".cursor/hooks.json", ".cursor/hooks.json"),
            # Cursor's prompt hook cannot add context, and its `stop` is not given the answer.
            {
                "session-start": "sessionStart",
                "stop": "afterAgentResponse",
                "pre-compact": "preCompact",
                "session-end": "sessionEnd",
            },
            grouped=False,
            more=(("stop", "beforeSubmitPrompt"),),
        ),
        names_workspace=True,
        project_approvals=("Trust this workspace in Cursor, and turn on the server `noema`.",),
    ),
    "vscode": Host(
        Place(lambda: _app("Code") / "User/mcp.json", ".vscode/mcp.json"),
        "servers",
        Hooks(
            Place(lambda: Path.home() / ".copilot/hooks/noema.json", ".github/hooks/noema.json"),
            _in_pascal_case(*READING, "stop", "pre-compact"),
            grouped=False,
        ),
        names_workspace=True,
        approvals=("Trust the server `noema` when VS Code first starts it.",),
        project_approvals=("Trust this workspace in VS Code.",),
    ),
    "claude-desktop": Host(Place(_claude_desktop, "")),
    "gemini": Host(
        _GEMINI,
        hooks=Hooks(
            _GEMINI,
            {
                "session-start": "SessionStart",
                "user-prompt-submit": "BeforeAgent",
                "stop": "AfterAgent",
                "pre-compact": "PreCompress",
                "session-end": "SessionEnd",
            },
            units_per_second=1000,
        ),
        approvals=(
            "Trust each folder that you work in when Gemini CLI asks. In any other it starts no "
            "server, not even one from your own settings.",
        ),
    ),
}


def approvals(host: str, project: Path | None) -> list[str]:
    return [*(HOSTS[host].project_approvals if project else ()), *HOSTS[host].approvals]


def time_limit(host: str, event: str) -> int:
    """The seconds that a host gives a hook. Codex allows no more than 3 at a session's end."""
    return 3 if (host, event) == ("codex", "session-end") else 10
