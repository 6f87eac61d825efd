"""What sync costs in bytes, and how it fares on poor links."""

import base64
import random
import time
from statistics import median

import rig
from link import Link
from rig import Node, timed, wait
from syncthing_pair import FOLDER_ID, syncthing_pair

from noema_node import Cortex

NOTES = 4000
DISTANT = {"rate": 10e6 / 8, "delay": 0.08}
FILES = "SELECT count(*) FROM files"


def one_sync(source, target, direction, **conditions):
    """The seconds and bytes of one `federation sync` that brings `source` to a new `target`."""
    dialler, listener = (target, source) if direction == "pull" else (source, target)
    rig.make(target)
    with Node(listener) as node, Link(**conditions) as link, Cortex(dialler) as cortex:
        node.wait_until_caught_up()
        cortex.add_peer(target.name, f"http://{rig.HOST}:{link.to(node.port)}")
        seconds = timed(cortex.sync_peers)
        cortex.remove_peer(target.name)
    assert rig.folder_of(source) == rig.folder_of(target)
    return seconds, link.bytes


def long_history(folder):
    source, rng = rig.make(folder / "source"), random.Random(3)
    with Cortex(source) as cortex:
        trace = cortex.add("Log", rig.prose(rng, 28_000))
        for _ in range(2000):
            cortex.append(trace.id, rig.prose(rng, 10))
    found = {"history_database_kb": (source / "db/noema.db").stat().st_size / 1000}
    for direction in ("pull", "offer"):
        seconds, size = one_sync(source, folder / direction, direction)
        found |= {f"history_{direction}_kb": size / 1000, f"history_{direction}_s": seconds}
    return found


def one_line(folder):
    """All that two running nodes say because of one edit, with the poll that follows it."""
    a, b, rng, sizes = rig.make(folder / "a"), rig.make(folder / "b"), random.Random(4), []
    lines = [rig.prose(rng, 14) + "\n" for _ in range(2000)]
    with Node(a) as first, Link() as link:
        rig.add_peer(b, "a", link.to(first.port))
        with Node(b):
            for _ in range(10):
                before, lines[rng.randrange(2000)] = link.bytes, rig.prose(rng, 14) + "\n"
                (a / "traces/long.md").write_text("".join(lines))
                wait(lambda: rig.folder_of(a) == rig.folder_of(b))
                time.sleep(0.5)
                sizes.append(link.bytes - before)
    return {"one_line_kb": median(sizes[1:]) / 1000}


def poor_links(folder):
    large, small, found = rig.make(folder / "large"), rig.make(folder / "small"), {}
    (large / "traces/noise.md").write_bytes(base64.b85encode(random.Random(5).randbytes(3_350_000)))
    rig.write_notes(small / "traces", 500)
    for source in (large, small):
        rig.noema(source, "sync")
    for direction in ("pull", "offer"):
        _, size = one_sync(large, folder / f"cut-{direction}", direction, cut_after=10**6)
        seconds, _ = one_sync(small, folder / f"slow-{direction}", direction, rate=30_000)
        found |= {f"cuts_{direction}_kb": size / 1000, f"slow_{direction}_s": seconds}
    return found


def noema_catch_up(folder):
    a, b = rig.make(folder / "a"), rig.make(folder / "b")
    rig.write_notes(a / "traces", NOTES)
    rig.noema(a, "sync")
    with Node(a) as first, Link(**DISTANT) as link:
        first.wait_until_caught_up()
        rig.add_peer(b, "a", link.to(first.port))
        with Node(b):
            return wait(lambda: rig.query(b, FILES) >= NOTES, poll=0.05), link.bytes


def syncthing_catch_up(folder, binary):
    rig.write_notes(folder / "a", NOTES)
    tuning = {"folder_options": {"pullerDelayS": "0", "copiers": "8"}, "start_b": False}
    with (
        Link(**DISTANT) as link,
        syncthing_pair(binary, folder / "a", folder / "b", 0.01, via=link.to, **tuning) as pair,
    ):

        def has_all():
            return pair.b.api(f"/rest/db/status?folder={FOLDER_ID}")["localFiles"] >= NOTES

        return timed(pair.b.start) + wait(has_all, poll=0.25), link.bytes


def distant(folder, options):
    runs = {"noema": [], "syncthing": []}
    for run in range(rig.RUNS):
        runs["noema"].append(noema_catch_up(folder / f"noema{run}"))
        if options.syncthing:
            runs["syncthing"].append(syncthing_catch_up(folder / str(run), options.syncthing))
    return {
        name: {
            "catch_up_median_s": median(seconds for seconds, _ in found),
            "catch_up_least_s": min(found)[0],
            "catch_up_most_s": max(found)[0],
            "catch_up_kb": median(size for _, size in found) / 1000,
        }
        for name, found in runs.items()
        if found
    }


def measure(folder, options):
    columns = distant(folder / "distant", options)
    for part in (long_history, one_line, poor_links):
        columns["noema"] |= part(folder / part.__name__)
    return columns
