"""How long a hook and a command take as whole processes, beside a bare Python."""

import json
import subprocess
import sys
from statistics import median

import rig

from noema_node import Cortex


def run(command, sent="", expected=""):
    ran = subprocess.run(command, input=sent, text=True, capture_output=True, check=True)
    assert expected in ran.stdout and not ran.stderr, ran


def one_run(path, work, number):
    """The three take turns, so that they meet the same load."""
    noema, times = [*rig.NOEMA, "--cortex", path], []
    hook = [*noema, "hook", "user-prompt-submit", "--agent", "claude-code"]
    for turn in range(15):
        sent = {"cwd": str(work), "prompt": "Why postgres?", "session_id": f"{number}-{turn}"}
        bare = rig.timed(run, [sys.executable, "-c", "import sqlite3, json"])
        search = rig.timed(run, [*noema, "search", f"mark{turn + 500}"], "", f"note-{turn + 500}")
        times.append((bare, search, rig.timed(run, hook, json.dumps(sent), "row locks")))
    bare, search, hook = (1000 * median(column) for column in zip(*times, strict=True))
    found = {"python_ms": bare, "search_ms": search, "hook_ms": hook}
    return found | {"search / python": search / bare, "hook / python": hook / bare}


def measure(folder, options):
    path, work = rig.make(folder / "noema"), folder / "work"
    work.mkdir()
    rig.write_notes(path / "traces", 1000)
    with Cortex(path) as cortex:
        cortex.add("Use postgres", "We want postgres for its row locks.", type="preference")
    with rig.Node(path) as node:
        node.wait_until_caught_up()
        return rig.spread([one_run(path, work, number) for number in range(rig.RUNS)])
