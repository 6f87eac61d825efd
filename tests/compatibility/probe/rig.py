"""What the scenarios stand on: a temporary machine, a scripted model, and a record of results."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, chdir, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from unittest import mock

import click
from click.testing import CliRunner

from .shapes import shape

NOEMA = [sys.executable, "-I", "-m", "noema_node"]
CLAIMS = [
    {"kind": "problem", "text": "The expiry has no time zone.", "facts": ["F2"]},
    {"kind": "lesson", "text": "Nothing shows this.", "facts": ["F99"]},
]
SUMMARY = {"title": "Firing", "body": "Each firing has a schedule, and a shelf of its own."}


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def set_up(cortex, settings):
    """Add settings to `cortex.md`, as a person would."""
    file = Path(cortex, "cortex.md")
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
    # Replaced in one step, because a running node may be reading it.
    draft = Path("settings.draft")
    draft.write_text(file.read_text().replace("\n---", f"\n{lines}---", 1))
    draft.replace(file)


def transcript():
    """A Claude Code transcript in which a test fails, a file is edited, and the test passes."""
    test = "Bash", {"command": "pytest"}
    steps = [
        (*test, "Exit code 1\nE   TypeError: the expiry is naive\n1 failed in 0.2s"),
        ("Edit", {"file_path": "auth.py", "new_string": "now(UTC)"}, "updated"),
        (*test, "3 passed in 0.1s"),
    ]
    said = [("user", "Why does the test fail?")]
    for number, (name, given, output) in enumerate(steps):
        call = {"type": "tool_use", "id": f"t{number}", "name": name, "input": given}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output}
        said += [("assistant", [call]), ("user", [result | {"is_error": "Exit" in output}])]
    common = {"sessionId": "s1", "cwd": os.getcwd(), "timestamp": "2026-03-29T14:23:00.000Z"}
    records = [
        common | {"type": role, "uuid": f"u{n}", "message": {"role": role, "content": content}}
        for n, (role, content) in enumerate(said)
    ]
    Path("talk.jsonl").write_text("\n".join([*map(json.dumps, records), "broken", ""]))
    return "talk.jsonl"


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/embeddings"):
            answer = {"data": [{"embedding": [1, len(text) % 3]} for text in request["input"]]}
        else:
            wanted = "claims" in json.dumps(request["response_format"])
            content = json.dumps({"claims": CLAIMS} if wanted else SUMMARY)
            answer = {"choices": [{"message": {"content": content}}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class Rig(ExitStack):
    def __init__(self):
        super().__init__()
        self._facts, self._values, self._numbers = defaultdict(dict), defaultdict(list), count()

    def __enter__(self):
        self._root = Path(self.enter_context(tempfile.TemporaryDirectory())).resolve()
        # The service commands find this stand-in, and never the system's own manager.
        (programs := self._root / "bin").mkdir()
        for name in ("systemctl", "editor"):
            (programs / name).write_text("#!/bin/sh\n")
            (programs / name).chmod(0o700)
        machine = {"HOME": str(self._root), "PATH": str(programs), "EDITOR": "editor"}
        self.enter_context(mock.patch.dict(os.environ, machine, clear=True))
        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Model))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.callback(server.shutdown)
        self.model = f"http://127.0.0.1:{server.server_port}"
        return self

    @contextmanager
    def scenario(self, name):
        """Each has its own home folder, and its processes end with it."""
        (home := self._root / name).mkdir()
        os.environ["HOME"] = str(home)
        with chdir(home), ExitStack() as self.stack:
            yield

    def note(self, path, **facts):
        self._facts[path] |= facts

    def saw(self, path, value):
        self._values[path].append(value)
        return value

    def surface(self):
        for path, values in self._values.items():
            self.note(path, shape=shape(values))
        return dict(self._facts)

    def cli(self, cortex, variant=""):
        """Run commands on a cortex with `--json`, and record what they print.

        They run in this process, since a process for each would take a minute.
        """
        from noema_node.cli import noema

        def run(*arguments, code=0, variant=variant):
            words, command, name = [*map(str, arguments)], noema, []
            chosen = ["--cortex", str(Path(cortex).resolve())]
            result = CliRunner().invoke(noema, [*chosen, *words, "--json"], catch_exceptions=False)
            assert result.exit_code == code, f"noema {words}: {result.exit_code}, {result.output}"
            while isinstance(command, click.Group):
                name.append(words[len(name)])
                command = command.get_command(click.Context(command), name[-1])
            return self.saw(f"json noema {' '.join(name)}{variant}", json.loads(result.stdout))

        return run

    def cortex(self, name):
        run = self.cli(name)
        run("init", "--name", name, "--path", name)
        return run

    def process(self, cortex, *arguments, **streams):
        command = [*NOEMA, "--cortex", str(Path(cortex).resolve()), *map(str, arguments)]
        process = self.stack.enter_context(subprocess.Popen(command, **streams))
        # A server that hangs is ended, so that whatever waits for it fails.
        (watchdog := threading.Timer(90, process.kill)).start()
        self.stack.callback(watchdog.cancel)
        self.stack.callback(process.kill)
        return process

    def serve(self, cortex, *options, port=0):
        log = Path(f"serve-{next(self._numbers)}.log")
        http = "--transport", "http", "--host", "127.0.0.1", "--port", port
        with log.open("wb") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            process = self.process(cortex, "serve", *http, *options, **streams)

        def said():
            assert process.poll() is None, log.read_text()
            return re.search(r"is up at (https?://\S+)\s", log.read_text())

        return until(said)[1]

    def furnished(self, name):
        """A cortex with something in every list: peers, divergences, links, a held file and more.

        Returns its commands, the traces that are linked, and two that have diverged.
        """
        run, other = self.cortex(name), self.cli(f"{name}-peer")
        base = run("add", "--title", "Clay")["id"]
        about = "--body", "Blue.", "--tag", "pot", "--derived-from", base, "--supersedes", base
        split = [run("add", "--title", title, *about)["id"] for title in ("Cup", "Jug")]
        run("federation", "add-bucket", "shared", Path(f"{name}-bucket").resolve().as_uri())
        token = run("invite", "--bucket", "shared")["token"]
        other("join", token, "--name", "peer", "--path", f"{name}-peer")
        for side, body in ((run, "Green."), (other, "White.")):
            for trace in split:
                side("update", trace, "--body", body)
        for side in (other, run):
            side("federation", "sync")
        # The model's server is no node, which makes it a peer that fails.
        run("federation", "add-peer", "failing", self.model)
        run("federation", "sync", "failing", code=1)
        run("federation", "pause-peer", "failing")
        Path(name, "traces", "held.md").write_bytes(b"\xff\xfe not UTF-8")
        set_up(name, {"unknown_setting": 1})
        return run, linked(run), split


def linked(run):
    """Three traces in a chain. Returns their ids; the middle one has every kind of relation."""
    ids = []
    for title in ("Kiln one", "Kiln two", "Kiln three"):
        body, more = f"The kiln at `kiln/fire.py` uses PostgreSQL, says {title}.", []
        if ids:
            body += f" See [[{ids[-1]}]]."
            more = ["--derived-from", ids[-1], "--supersedes", ids[-1]]
        about = "--type", "decision", "--tag", "kiln", "--author", "ann", "--project", "a.test/b/c"
        ids.append(run("add", "--title", title, "--body", body, *about, *more)["id"])
    return ids
