"""What the measurements share: notes, node processes, and a proxy between them. Linux only."""

import os
import random
import re
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from itertools import accumulate
from pathlib import Path
from statistics import median

import zstandard

from noema_node import Cortex
from noema_node.engine.files import node_probe

NOEMA = [sys.executable, "-m", "noema_node"]
HOST = "127.0.0.1"
RUNS = 3


def wait(condition, seconds=1800.0, poll=0.02):
    """The seconds until a condition holds."""
    start = time.perf_counter()
    while not condition():
        if time.perf_counter() - start > seconds:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(poll)
    return time.perf_counter() - start


def timed(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def spread(runs):
    """Three columns for the figures of several runs."""
    ways = {"median": median, "least": min, "most": max}
    return {name: {k: way(run[k] for run in runs) for k in runs[0]} for name, way in ways.items()}


def _vocabulary():
    rng = random.Random(0)
    syllables = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
    words = {"".join(rng.choices(syllables, k=rng.randint(2, 4))): 0 for _ in range(30_000)}
    return [*words]


WORDS = _vocabulary()
_ZIPF = [*accumulate(1 / rank for rank in range(10, len(WORDS) + 10))]


def prose(rng, count):
    return " ".join(rng.choices(WORDS, cum_weights=_ZIPF, k=count))


def write_notes(folder, count):
    """Notes of about 1 KB. Their words follow Zipf's law, and `markN` is in note N alone."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(1)
    for number in range(count):
        body = "\n\n".join(prose(rng, 40).capitalize() + "." for _ in range(3))
        (folder / f"note-{number}.md").write_text(
            f"---\ntitle: {prose(rng, 4)}\ntype: note\ntags: [{prose(rng, 1)}, {prose(rng, 1)}]\n"
            f"created: 2026-03-29T14:23:00Z\n---\n\n{body} mark{number}\n"
        )
    os.sync()


def make(path):
    with Cortex.init(path, path.name) as cortex:
        cortex.set_mode("sync")
    return path


def add_peer(path, name, port):
    with Cortex(path) as cortex:
        cortex.add_peer(name, f"http://{HOST}:{port}")


def is_caught_up(path):
    return node_probe.ask(path) is node_probe.NodeState.CAUGHT_UP


def noema(path, *arguments):
    command = [*NOEMA, "--cortex", str(path), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def query(path, sql):
    with closing(sqlite3.connect(f"{(path / 'db/noema.db').as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchone()[0]


def folder_of(path):
    """The text of every note, and of the attachments that the chaos test writes."""
    found = {}
    for area in ("traces", "archive/traces", "trash/traces"):
        for file in (path / area).rglob("[!.]*.*"):
            with suppress(FileNotFoundError):
                if file.suffix in (".md", ".bin"):
                    found[str(file.relative_to(path))] = file.read_text()
    return found


def memory(pid, field="VmRSS"):
    """In MiB. A process that has just ended has none."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


class Node:
    """A `noema serve` process with default settings."""

    def __init__(self, path):
        self.path, self.log = path, path.with_suffix(".log")
        self.start()

    def start(self):
        self._port, self._offset = None, self.log.stat().st_size if self.log.exists() else 0
        serve = ["serve", "--transport", "http", "--host", HOST, "--port", "0"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*NOEMA, "--cortex", self.path, *serve], stderr=log)

    def listening(self):
        """The port, once there is one."""
        if self._port is None:
            found = re.search(rb"is up at \S+:(\d+)", self.log.read_bytes()[self._offset :])
            self._port = found and int(found[1])
        return self._port

    @property
    def port(self):
        wait(self.listening, 120)
        return self._port

    def wait_until_caught_up(self):
        wait(lambda: is_caught_up(self.path))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def _events_in(data):
    """It sees only lean pages that are small enough to arrive at once."""
    _, magic, rest = data.partition(zstandard.FRAME_HEADER)
    with suppress(zstandard.ZstdError):
        page = zstandard.ZstdDecompressor().decompressobj().decompress(magic + rest)
        return page.count(b'"cortex_id":')
    return 0


class Proxy:
    """Forwards to a node. It can be cut, and counts the events and bytes that pass either way."""

    def __init__(self, node):
        self.node, self.events, self.bytes, self.is_cut = node, 0, 0, False
        self._open = set()
        self._server = socket.create_server((HOST, 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_cut = True
        for end in [*self._open]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            near, _ = self._server.accept()
            try:
                if self.is_cut or not (port := self.node.listening()):
                    raise ConnectionError
                far = socket.create_connection((HOST, port))
            except OSError:
                near.close()
                continue
            for pair in ((near, far), (far, near)):
                self._open.add(pair[0])
                pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.events += _events_in(data)
                self.bytes += len(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        self._open.discard(source)
