"""Two loopback-only Syncthing 2 instances sharing one folder, for side-by-side runs.

    with syncthing_pair(binary, folder_a, folder_b, watcher_delay_s=0.1) as pair:
        (folder_a / "note.md").write_text("hello")
        wait_until((folder_b / "note.md").exists)

Each configuration is generated offline and locked down before the first start: no
discovery, relays, NAT/STUN, usage or crash reports, upgrades or browser. Syncthing adds
a ``.stfolder`` marker to both folders; everything else lives in a temporary directory.
POSIX only (``Node.rss_bytes`` needs Linux). Standard library only.
"""

from __future__ import annotations

import http.client
import json
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import time
import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

__all__ = ["FOLDER_ID", "Node", "Pair", "syncthing_pair", "wait_until"]

FOLDER_ID = "notes"
_HOST = "127.0.0.1"
_LOCKDOWN = {
    "globalAnnounceEnabled": "false",
    "localAnnounceEnabled": "false",
    "announceLANAddresses": "false",
    "relaysEnabled": "false",
    "natEnabled": "false",
    "stunKeepaliveStartS": "0",
    "urAccepted": "-1",
    "urURL": "",
    "crashReportingEnabled": "false",
    "crashReportingURL": "",
    "autoUpgradeIntervalH": "0",
    "releasesURL": "",
    "startBrowser": "false",
}


def wait_until(
    condition: Callable[[], object], timeout_s: float = 60.0, poll_s: float = 0.01
) -> float:
    """Poll until ``condition`` is true; return the seconds taken or raise TimeoutError."""
    started = time.perf_counter()
    while not condition():
        if time.perf_counter() - started > timeout_s:
            raise TimeoutError(f"condition not met within {timeout_s} s")
        time.sleep(poll_s)
    return time.perf_counter() - started


class Node:
    """One Syncthing instance. Its identity and database survive ``stop`` and ``start``."""

    def __init__(self, binary: Path, home: Path, folder: Path, port: int, gui_port: int) -> None:
        self.folder = folder
        self.address = f"tcp://{_HOST}:{port}"
        self.log_path = home / "output.log"
        self._binary = binary
        self._home = home
        self._gui_port = gui_port
        self._api_key = secrets.token_hex(16)
        self._process: subprocess.Popen[bytes] | None = None
        # Nothing is inherited: ST* and proxy variables could override the lockdown.
        self._env = {"HOME": str(home), "STHOMEDIR": str(home)}

        home.mkdir()
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            [binary, "generate", "--no-port-probing"],
            env=self._env,
            check=True,
            capture_output=True,
            timeout=60,
        )
        self.device_id = _find(ET.parse(home / "config.xml").getroot(), "device").attrib["id"]

    def _configure(
        self, peer: Node, port: int, folder_options: Mapping[str, str], options: Mapping[str, str]
    ) -> None:
        path = self._home / "config.xml"
        tree = ET.parse(path)
        root = tree.getroot()
        _set(_find(root, "options"), {**options, **_LOCKDOWN, "listenAddress": self.address})
        _set(_find(root, "gui"), {"address": f"{_HOST}:{self._gui_port}", "apikey": self._api_key})
        _set(_find(root, "device"), {"address": self.address})

        device = _clone(_find(root, "defaults/device"))
        _set(device, {"id": peer.device_id, "address": f"tcp://{_HOST}:{port}"})
        folder = _clone(_find(root, "defaults/folder"))
        _set(folder, {**folder_options, "id": FOLDER_ID, "path": str(self.folder)})
        ET.SubElement(folder, "device", id=peer.device_id)
        root.extend([device, folder])
        tree.write(path, encoding="utf-8")

    def start(self) -> None:
        """Launch the instance and return once its REST API answers."""
        if self._process is not None:
            raise RuntimeError("already started")
        with self.log_path.open("ab") as log:
            process = self._process = subprocess.Popen(
                [self._binary, "serve", "--no-browser", "--no-restart", "--no-upgrade"],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

        def answers() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"syncthing exited:\n{self.log_path.read_text()[-2000:]}")
            try:
                self.api("/rest/system/ping")
            except ConnectionError:
                return False
            return True

        wait_until(answers)

    def stop(self) -> None:
        """Stop the instance by its process id. Does nothing if it is not running."""
        process, self._process = self._process, None
        if process is None:
            return
        # The monitor process passes SIGTERM on to its worker and waits for it.
        process.terminate()
        try:
            process.wait(timeout=20)
        except subprocess.TimeoutExpired:
            _kill_tree(process.pid)
            process.wait()

    def pids(self) -> list[int]:
        """Process ids of the monitor and its worker, in that order (Linux)."""
        return [] if self._process is None else [self._process.pid, *_children(self._process.pid)]

    def rss_bytes(self) -> list[int]:
        """Resident set size of each process in ``pids`` (Linux)."""
        page = os.sysconf("SC_PAGE_SIZE")
        return [int(Path(f"/proc/{p}/statm").read_text().split()[1]) * page for p in self.pids()]

    def api(self, path: str, method: str = "GET") -> Any:
        """Call this instance's REST API and return the decoded JSON, if any."""
        connection = http.client.HTTPConnection(_HOST, self._gui_port, timeout=60)
        try:
            connection.request(method, path, headers={"X-API-Key": self._api_key})
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        if response.status != 200:
            raise RuntimeError(f"{method} {path}: {response.status} {body[:200]!r}")
        return json.loads(body) if body.strip() else None

    def connected(self) -> bool:
        """Whether the peer is connected."""
        connections = self.api("/rest/system/connections")["connections"]
        return any(c["connected"] for c in connections.values())

    def idle(self) -> bool:
        """Whether the folder has been scanned and no known change is waiting to be pulled."""
        status = self.api(f"/rest/db/status?folder={FOLDER_ID}")
        scanned = self.api("/rest/stats/folder").get(FOLDER_ID, {}).get("lastScan", "") > "2000"
        return bool(scanned and status["state"] == "idle" and status["needTotalItems"] == 0)


@dataclass(frozen=True)
class Pair:
    """The two instances, over ``folder_a`` and ``folder_b``."""

    a: Node
    b: Node
    first_scan_s: float

    def wait_connected(self, timeout_s: float = 90.0) -> float:
        """Wait until both ends report the connection; return the seconds taken."""
        return wait_until(lambda: self.a.connected() and self.b.connected(), timeout_s, 0.05)


@contextmanager
def syncthing_pair(
    binary: str | Path,
    folder_a: str | Path,
    folder_b: str | Path,
    watcher_delay_s: float | None = None,
    *,
    folder_options: Mapping[str, str] | None = None,
    options: Mapping[str, str] | None = None,
    start_b: bool = True,
    scan_timeout_s: float = 300.0,
    via: Callable[[int, bool], int] = lambda port, _: port,
) -> Iterator[Pair]:
    """Run two instances over the given folders and stop both on exit.

    ``watcher_delay_s`` is ``fsWatcherDelayS`` (None keeps Syncthing's default, 10).
    ``folder_options`` and ``options`` set other folder and global settings by their
    config.xml names; they cannot undo the lockdown. A has finished its first scan on
    entry. B is started and connected, but may still be pulling; with ``start_b=False``
    it is left for the caller to start, to time a fresh node. ``via`` is given a port, and
    whether it is B's, and returns the loopback port of a proxy to dial in its place.
    """
    folder_settings = dict(folder_options or {})
    if watcher_delay_s is not None:
        if watcher_delay_s <= 0:
            raise ValueError("watcher_delay_s must be positive")
        folder_settings["fsWatcherDelayS"] = str(watcher_delay_s)

    with ExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="syncthing-pair-")))
        executable = Path(binary).resolve(strict=True)
        ports = _free_ports(4)
        a = Node(executable, state / "a", Path(folder_a).resolve(), ports[0], ports[1])
        b = Node(executable, state / "b", Path(folder_b).resolve(), ports[2], ports[3])
        for node, peer, port in ((a, b, ports[2]), (b, a, ports[0])):
            node._configure(peer, via(port, peer is b), folder_settings, options or {})
            stack.callback(node.stop)

        started = time.perf_counter()
        a.start()
        wait_until(a.idle, scan_timeout_s, 0.1)
        pair = Pair(a, b, time.perf_counter() - started)
        if start_b:
            b.start()
            pair.wait_connected()
        yield pair


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for sock in sockets:
            sock.bind((_HOST, 0))
        return [sock.getsockname()[1] for sock in sockets]


def _children(pid: int) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


def _kill_tree(pid: int) -> None:
    # Not killpg: with setLowPriority the worker moves to a process group of its own.
    for target in (*_children(pid), pid):
        with suppress(ProcessLookupError):
            os.kill(target, signal.SIGKILL)


def _find(parent: ET.Element, path: str) -> ET.Element:
    element = parent.find(path)
    if element is None:
        raise ValueError(f"no {path!r} under <{parent.tag}> in Syncthing's config.xml")
    return element


def _clone(element: ET.Element) -> ET.Element:
    return ET.fromstring(ET.tostring(element))


def _set(element: ET.Element, values: Mapping[str, str]) -> None:
    """Set existing attributes or children, so that a misspelt or renamed setting fails."""
    for name, value in values.items():
        if name in element.attrib:
            element.set(name, value)
        else:
            _find(element, name).text = value
