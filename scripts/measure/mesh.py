"""Fifty members, each a `noema up` of its own: their links, and how fast a write reaches all."""

import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import rig

from noema_node import Cortex

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import support

MEMBERS = 50


def _up(stack, path, *options):
    with (log := path.with_suffix(".log")).open("w") as out:
        command = [*rig.NOEMA, "up", path, *options]
        node = stack.enter_context(subprocess.Popen(command, stdout=out, stderr=out))
    stack.callback(node.kill)
    rig.wait(lambda: "is up at" in log.read_text(), 120)
    return node.pid


def _most_links(pids):
    """The most other members that any one has a TCP connection with, as the kernel shows them."""
    owners = {}
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if found := re.fullmatch(r"socket:\[(\d+)\]", str(descriptor.readlink())):
                    owners[found[1]] = pid
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    ends = {(row[1], row[2]): owners[row[9]] for row in rows if row[9] in owners and row[3] == "01"}
    linked = defaultdict(set)
    for (near, far), pid in ends.items():
        linked[pid] |= {ends[far, near]} if (far, near) in ends else set()
    return max(map(len, linked.values()))


def _reach(paths, number):
    (paths[number * 7 % MEMBERS] / (note := f"traces/note-{number}.md")).write_text(
        f"Note {number}."
    )
    waiting = [path / note for path in paths]

    def has_reached_all():
        while waiting and waiting[-1].exists():
            waiting.pop()
        return not waiting

    seconds = rig.wait(has_reached_all, 120)
    time.sleep(3)
    return seconds


def measure(folder, options):
    paths = [folder / f"member-{n}" for n in range(MEMBERS)]
    with ExitStack() as stack, Cortex.init(paths[0], paths[0].name) as founder:
        port = support.free_port()
        tokens = [founder.invite(host=rig.HOST, port=port)["token"] for _ in paths[1:]]
        pids = [_up(stack, paths[0])]
        for path, token in zip(paths[1:], tokens, strict=True):
            Cortex.join(token, path, path.name).close()
        pids += [_up(stack, path, "--port", "0") for path in paths[1:]]
        known = "SELECT count(*) FROM addresses"
        settling = rig.wait(lambda: all(rig.query(p, known) == MEMBERS for p in paths), 600, 1)
        settling += rig.wait(lambda: _most_links(pids) <= 8, 120, 1)
        seconds, links = zip(
            *((_reach(paths, n), _most_links(pids)) for n in range(20)), strict=True
        )
        before, start = sum(map(rig.cpu_seconds, pids)), time.perf_counter()
        time.sleep(60)
        idle = (sum(map(rig.cpu_seconds, pids)) - before) / (time.perf_counter() - start)
        assert all(rig.folder_of(path) == rig.folder_of(paths[0]) for path in paths)
        assert {rig.query(path, "SELECT count(*) FROM members") for path in paths} == {MEMBERS}
    found = {
        "settled_after_s": settling,
        "most_links": max(links),
        "idle_percent_each": idle * 100 / MEMBERS,
    }
    return {
        "noema": found
        | {"reach_median_s": statistics.median(seconds), "reach_slowest_s": max(seconds)}
    }
