"""Try a connection as its host would use it, and say what to do about each fault."""

import json
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from noema_node.frontends.hosts import connect
from noema_node.frontends.hosts.catalog import HOSTS, READING, time_limit
from noema_node.frontends.hosts.hook_process import FAILURE

_SERVER_SECONDS = 30
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "noema-check", "version": "1"},
}


class Check(TypedDict):
    name: str
    ok: bool
    detail: str


class _FaultError(Exception):
    pass


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")


def _ask(server: "subprocess.Popen[bytes]", method: str, params: dict[str, Any]) -> Any:
    assert server.stdin and server.stdout
    is_request = not method.startswith("notifications/")
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    server.stdin.write(
        json.dumps(message | ({"id": method} if is_request else {})).encode() + b"\n"
    )
    while is_request:
        if (reply := json.loads(server.stdout.readline())).get("id") == method:
            return reply["result"]
    return None


def _try_server(words: list[str]) -> str:
    words = [str(Path.cwd()) if word == connect.WORKSPACE else word for word in words]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, bufsize=0, stdin=pipe, stdout=pipe, stderr=log) as server,
    ):
        timer = threading.Timer(_SERVER_SECONDS, server.kill)
        timer.start()
        try:
            with suppress(OSError, ValueError, LookupError, AttributeError, TypeError):
                _ask(server, "initialize", _HELLO)
                _ask(server, "notifications/initialized", {})
                return f"It lists {len(_ask(server, 'tools/list', {})['tools'])} tools."
        finally:
            timer.cancel()
            server.kill()
        log.seek(0)
        raise _FaultError(_last_line(log.read()) or "It did not answer as an MCP server")


def _try_hook(words: list[str], seconds: int) -> str:
    """The message names no session, so nothing is saved or marked as said."""
    message = json.dumps({"cwd": str(Path.cwd()), "prompt": "check"}).encode()
    try:
        ran = subprocess.run(words, input=message, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise _FaultError(f"It took more than {seconds} s") from None
    if ran.returncode or FAILURE.encode() in ran.stderr:
        said = _last_line(ran.stderr).removeprefix(FAILURE)
        raise _FaultError(said or f"It ended with status {ran.returncode}")
    return "It runs."


def _switched_off(host: str, project: Path | None) -> Iterator[str]:
    """The host's own switches, which `connect` leaves as the user set them."""
    servers, hooks = HOSTS[host].servers, HOSTS[host].hooks
    switches = {
        "claude-code": [(["disableAllHooks"], True)],
        "codex": [
            (["features", "hooks"], False),
            (["mcp_servers", connect.NAME, "enabled"], False),
        ],
        "gemini": [(["hooksConfig", "enabled"], False)],
    }
    path = (hooks.place if hooks and host == "claude-code" else servers).path(project)
    for keys, off in switches.get(host, ()):
        value: Any = connect.settings_in(path)
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is off:
            yield f"`{'.'.join(keys)}` is {str(off).lower()} in {path}. Remove that setting."


def _unreviewed(project: Path | None) -> Iterator[str]:
    """Codex skips such hooks with no error. Only it can tell that a trusted one has changed."""
    codex = HOSTS["codex"]
    assert codex.hooks
    hooks = connect.settings_in(codex.servers.user()).get("hooks")
    reviewed = hooks.get("state", ()) if isinstance(hooks, dict) else ()
    path = codex.hooks.place.path(project)
    if not any(key.startswith((f"{path}:", f"{path.resolve()}:")) for key in reviewed):
        yield f"Codex has not been told to trust the hooks in {path}. Review them with `/hooks`."


def run(host: str, project: Path | None) -> Iterator[Check]:
    found, hooks = connect.installed(host, project), HOSTS[host].hooks
    again = f"Run `{connect.command_for(host, project, found)}`."
    path = HOSTS[host].servers.path(project)
    if not found.server:
        yield Check(name="settings", ok=False, detail=f"{path} has no entry for Noema. {again}")
        return
    faults = [*_switched_off(host, project), *(_unreviewed(project) if host == "codex" else ())]
    if "--agent" not in found.server:
        faults.append(f"The entry is from an earlier release. {again}")
    yield Check(name="settings", ok=not faults, detail=" ".join(faults) or f"Noema is in {path}.")

    needed = {
        event: list[str]() for event in READING if hooks and event in hooks.names
    } | found.hooks
    program = connect.program()
    for name, words in ({"server": found.server} | needed).items():
        try:
            if not words:
                raise _FaultError("It is not installed")
            # A project's settings may have come with a clone, and nobody has trusted them yet.
            ours = [*program, "serve" if name == "server" else "hook"]
            if project and words[: len(ours)] != ours:
                raise _FaultError(f"It was not run, because {words[0]} is not this Noema")
            is_server = name == "server"
            detail = _try_server(words) if is_server else _try_hook(words, time_limit(host, name))
            yield Check(name=name, ok=True, detail=detail)
        except OSError as error:
            why = f"{words[0]} does not start: {error.strerror}"
            yield Check(name=name, ok=False, detail=f"{why}. {again}")
        except _FaultError as fault:
            yield Check(name=name, ok=False, detail=f"{fault}. {again}")
