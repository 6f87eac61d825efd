"""Run the first release beside today's code, as real processes.

    with Node.released(tmp_path / "old") as old, Node.current(tmp_path / "new") as new:
        old.init().admit(new)
        kiln = new.json("add", "--title", "Kiln")
        new.run("federation", "sync")
        assert old.upgrade().get(kiln["id"]).title == "Kiln"

`scripts/install_release.sh` installs the release, so that no test needs the network.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import HOMES, free_port, until

from noema_node import Cortex

COMMIT = "18ed750"
ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv" / "releases" / COMMIT


def interpreter():
    """The release's Python. Only a clone that lacks the commit may skip, and never in CI."""
    if (VENV / "installed").exists():
        return VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if _in_history():
        pytest.fail(f"The release {COMMIT} is not installed. Run scripts/install_release.sh.")
    reason = f"The release {COMMIT} is not in this clone's history. Run `git fetch --unshallow`."
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def _in_history():
    command = ["git", "-C", ROOT, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def environment(home):
    """This process's environment, without what would lead to other code or other settings."""
    dropped = ("PYTHON", "XDG_", "NOEMA_", "CLAUDE_", "CODEX_", "AWS_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return kept | dict.fromkeys(HOMES, str(home))


class Node:
    """A cortex's folder, and the version of Noema that works on it. It is named after the folder.

    Each has a home folder of its own, as a machine would. Leaving a `with` block ends its process.
    """

    def __init__(self, path, python):
        self.path, self.name, self.url = Path(path), Path(path).name, None
        self._python, self._process, self._port = python, None, 0
        self._opened = ExitStack()
        self._home = self.path.with_name(f"{self.name}-home")
        self._home.mkdir(parents=True, exist_ok=True)
        self._log = self._home / "node.log"
        self._log.touch()

    @classmethod
    def released(cls, path):
        """Run by the release. The cortex comes from `init`, from `join`, or is there already."""
        return cls(path, interpreter())

    @classmethod
    def current(cls, path):
        """The same with today's code, so that a test can swap the two."""
        return cls(path, sys.executable)

    def init(self):
        self.run("init", "--name", self.name, "--path", self.path)
        return self

    def join(self, token):
        self.run("join", token, "--name", self.name, "--path", self.path)
        return self

    def admit(self, newcomer, role="writer"):
        """Invite another node over loopback and have it join. This one is left running."""
        self.stop()
        self._port = self._port or free_port()
        place = "--host", "127.0.0.1", "--port", self._port
        token = self.json("invite", *place, "--role", role)["token"]
        self.start()
        return newcomer.join(token)

    def run(self, *arguments, code=0, input=""):
        """Run a command on this cortex. The result has `stdout` and `stderr` as text."""
        return self._finish(self._noema(*arguments), code, input)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def python(self, script, *arguments):
        """Run a program against this version's Python API, and return what it prints."""
        return self._finish(["-c", script, *arguments], 0, "").stdout

    def start(self, *options):
        """Run the node on loopback. It keeps its port, so that peers find it after a restart."""
        assert self._process is None, f"{self.name} is running already"
        http = "--transport", "http", "--host", "127.0.0.1", "--port", self._port
        begun = len(self.log)
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                **self._launch(self._noema("serve", *http, *options)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def said():
            assert self._process.poll() is None, self.log
            return re.search(r"is up at (https?://127\.0\.0\.1:(\d+))\s", self.log[begun:])

        found = until(said)
        self.url, self._port = found[1], int(found[2])
        return self

    def stop(self):
        process, self._process = self._process, None
        if process:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
                process.wait()

    def upgrade(self):
        """Stop the node, and use today's code from now on. Returns the folder as a `Cortex`."""
        self.stop()
        self._python = sys.executable
        return self._opened.enter_context(Cortex(self.path))

    def files(self):
        """The bytes of every trace, by its path from the cortex's root."""
        return {
            file.relative_to(self.path).as_posix(): file.read_bytes()
            for area in ("traces", "archive", "trash")
            for file in (self.path / area).rglob("*.md")
        }

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._opened:
            self.stop()
        assert "Traceback" not in self.log, self.log

    def _noema(self, *arguments):
        return ["-m", "noema_node", "--cortex", self.path, *arguments]

    def _launch(self, arguments):
        # -I keeps the working directory and PYTHONPATH off the import path.
        command = [self._python, "-I", "-X", "utf8", *arguments]
        return {"args": [*map(str, command)], "cwd": self._home, "env": environment(self._home)}

    def _finish(self, arguments, code, input):
        result = subprocess.run(
            **self._launch(arguments),
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert code in (None, result.returncode), result.stdout + result.stderr
        return result
