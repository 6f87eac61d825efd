"""Run `noema up` from login on, with systemd or launchd."""

import hashlib
import os
import plistlib
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from noema_node.api import NoemaError
from noema_node.api.vocabulary import write_whole
from noema_node.frontends.hosts.connect import program


class Service(NamedTuple):
    """`start` and `stop` are the commands that tell the system."""

    file: Path
    text: str
    start: list[list[str]]
    stop: list[list[str]]
    logs: str


def _systemd(name: str, command: list[str]) -> Service:
    import platformdirs

    def quoted(word: str) -> str:
        for old, new in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$")):
            word = word.replace(old, new)
        return f'"{word}"'

    unit, control = f"{name}.service", ["systemctl", "--user"]
    text = (
        "[Unit]\nDescription=Noema node\nStartLimitIntervalSec=0\n\n"
        f"[Service]\nExecStart={' '.join(map(quoted, command))}\nRestart=always\nRestartSec=5\n\n"
        "[Install]\nWantedBy=default.target\n"
    )
    return Service(
        platformdirs.user_config_path("systemd") / "user" / unit,
        text,
        [[*control, "daemon-reload"], [*control, "enable", unit], [*control, "restart", unit]],
        [[*control, "disable", "--now", unit]],
        f"journalctl --user -u {unit}",
    )


def _launchd(name: str, command: list[str]) -> Service:
    file, log = (
        Path.home() / f"Library/LaunchAgents/{name}.plist",
        Path.home() / f"Library/Logs/{name}.log",
    )
    settings = {"Label": name, "ProgramArguments": command, "RunAtLoad": True, "KeepAlive": True}
    text = plistlib.dumps(settings | {"StandardOutPath": str(log), "StandardErrorPath": str(log)})
    domain = f"gui/{getattr(os, 'getuid', int)()}"
    start, stop = ([["launchctl", verb, domain, str(file)]] for verb in ("bootstrap", "bootout"))
    return Service(file, text.decode(), start, stop, f"tail {log}")


def describe(root: Path, manager: str | None) -> Service:
    manager = manager or {"linux": "systemd", "darwin": "launchd"}.get(sys.platform)
    if manager is None:
        raise NoemaError(
            "There is no service for this system. Have Task Scheduler run `noema up` at logon."
        )
    # Named by its path, so that each cortex on a machine has its own.
    name = f"noema-{hashlib.sha256(os.fsencode(root)).hexdigest()[:8]}"
    return (_systemd if manager == "systemd" else _launchd)(
        name, [*program(), "--cortex", str(root), "up"]
    )


def _tell(commands: list[list[str]]) -> str:
    """What went wrong, if anything."""
    for command in commands:
        try:
            result = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=60
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"`{command[0]}` did not run: {error}"
        if result.returncode:
            return f"`{' '.join(command)}` failed: {result.stderr.strip()}"
    return ""


def install(service: Service) -> None:
    if service.file.exists():
        _tell(service.stop)
    service.file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(service.file, service.text.encode())
    if problem := _tell(service.start):
        raise NoemaError(
            f"{service.file} is written, but the service is not running. {problem}\n"
            "Try again from a login session, or run `noema up` yourself."
        )


def remove(service: Service) -> bool:
    if exists := service.file.exists():
        _tell(service.stop)
        service.file.unlink()
    return exists
