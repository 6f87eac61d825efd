"""What a million events cost a command, beside ten thousand. Each note has ten versions."""

import random
import time
from contextlib import closing
from statistics import median

import rig
from rig import Node, timed

from noema_node import Cortex
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import writing
from noema_node.model.text.trace import Doc

VERSIONS, BATCH, TURNS = 10, 500, 9


def build(path, notes):
    """Real signed events, though many in one transaction, which spares hours of flushes."""
    rng = random.Random(7)
    with closing(Engine(rig.make(path))) as engine:
        for start in range(0, notes, BATCH):
            with writing(engine), transaction(engine) as txn:
                for number in range(start, start + BATCH):
                    text, parents = f"# {rig.prose(rng, 4)}\n\nmark{number}\n", []
                    for _ in range(VERSIONS):
                        text += f"\n{rig.prose(rng, 12)}.\n"
                        doc = Doc("active", f"{number % 100}/note-{number}.md", text)
                        action = "update" if parents else "create"
                        parents = [txn.emit(action, f"note-{number}", doc, parents).hash]
    with Cortex(path) as cortex:
        cortex.sync()
    return path


def one_run(path, run):
    start, rng = time.perf_counter(), random.Random(run)
    with Node(path) as node:
        rig.wait(node.listening, poll=0.005)
        found = {"node_listens_ms": time.perf_counter() - start}
        node.wait_until_caught_up()
        found["node_has_scanned_ms"] = time.perf_counter() - start
        with Cortex(path) as cortex:
            works = {
                "noema_add_ms": lambda: rig.noema(path, "add", "--title", rig.prose(rng, 4)),
                "noema_search_ms": lambda: rig.noema(path, "search", f"mark{rng.randrange(1000)}"),
                "noema_status_ms": lambda: rig.noema(path, "status"),
                "open_ms": lambda: Cortex(path).close(),
                "add_ms": lambda: cortex.add(rig.prose(rng, 4), rig.prose(rng, 120)),
                "append_ms": lambda: cortex.append(f"note-{rng.randrange(1000)}", "One more."),
                "search_ms": lambda: cortex.search(f"mark{rng.randrange(1000)}"),
                "status_ms": cortex.status,
            }
            for name, work in works.items():
                times = []
                for _ in range(TURNS):
                    time.sleep(0.15)
                    node.wait_until_caught_up()
                    times.append(timed(work))
                found[name] = median(times)
    return {name: 1000 * seconds for name, seconds in found.items()}


def compare(small, large):
    runs = []
    for run in range(rig.RUNS):
        few, many = one_run(small, run), one_run(large, run)
        runs.append({})
        for key in few:
            runs[-1] |= {f"{key}, few": few[key], f"{key}, many": many[key]}
            runs[-1][f"{key}, ratio"] = many[key] / few[key]
    return rig.spread(runs)


def measure(folder, options):
    return compare(build(folder / "few", 1000), build(folder / "many", 100_000))
