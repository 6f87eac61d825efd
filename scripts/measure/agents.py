"""What an agent waits for: beside basic-memory, and at scale."""

import json
import os
import random
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from statistics import median

import rig
from rig import NOEMA, timed

from noema_node import Cortex

NOTES = 1000
CALLS = 30
OFFLINE = {
    "BASIC_MEMORY_NO_PROMOS": "1",
    "BASIC_MEMORY_CLOUD_PROMO_OPT_OUT": "true",
    "BASIC_MEMORY_AUTO_UPDATE": "false",
    "BASIC_MEMORY_LOGFIRE_ENABLED": "false",
    "BASIC_MEMORY_FORCE_LOCAL": "true",
    "BASIC_MEMORY_DEFAULT_SEARCH_TYPE": "text",
    "BASIC_MEMORY_SEMANTIC_SEARCH_ENABLED": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
}


@contextmanager
def stdio(command, env):
    """Yields the process, a function that asks it, and the seconds until it said hello."""
    start = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, text=True, bufsize=1, **pipes) as process:

        def send(**message):
            process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")

        def ask(method, **params):
            send(id=1, method=method, params=params)
            while "id" not in (answer := json.loads(process.stdout.readline())):
                continue
            assert not answer["result"].get("isError"), answer
            return answer["result"]

        client = {"name": "bench", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        started = time.perf_counter() - start
        send(method="notifications/initialized")
        try:
            yield process, ask, started
        finally:
            process.kill()


def output(command, env):
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout


def measure(env, serve, search, calls, run):
    """`calls` has, for each kind, a function from a number to a tool, its arguments and a word
    that its result must have."""
    start = time.perf_counter()
    assert f"note-{run + 700}" in output([*search, f"mark{run + 700}"], env)
    found, start = {"cli_search_s": time.perf_counter() - start}, time.perf_counter()
    with stdio(serve, env) as (process, ask, started):
        found["tools_list_chars"] = len(json.dumps(ask("tools/list")))
        found |= {"mcp_start_s": started, "tools_listed_s": time.perf_counter() - start}
        time.sleep(10)
        found["idle_mib"] = rig.memory(process.pid)
        for kind, call in calls.items():
            times = []
            for number in range(run * CALLS, (run + 1) * CALLS):
                name, arguments, expected = call(number)
                start = time.perf_counter()
                result = ask("tools/call", name=name, arguments=arguments)
                times.append(time.perf_counter() - start)
                assert expected in json.dumps(result), result
                time.sleep(0.05)
            found[f"{kind}_ms"] = median(times) * 1000
    return found


def beside_basic_memory(folder, options):
    rng, path = random.Random(4), rig.make(folder / "noema")
    rig.write_notes(path / "traces", NOTES)
    noema = [*NOEMA, "--cortex", path]
    calls = {
        "read": lambda n: ("get_trace", {"id": f"note-{n}.md"}, f"mark{n}"),
        "search": lambda n: ("search_traces", {"query": f"mark{n + 500}"}, f"note-{n + 500}"),
        "write": lambda n: (
            "create_trace",
            {"title": f"New {n}", "body": rig.prose(rng, 120)},
            "new",
        ),
    }
    ours = partial(measure, os.environ, [*noema, "serve"], [*noema, "search"], calls)
    our_index = timed(output, [*noema, "sync"], os.environ)
    if not (program := options.basic_memory):
        return rig.spread([ours(run) | {"index_s": our_index} for run in range(rig.RUNS)])
    rig.write_notes(folder / "notes", NOTES)
    env = os.environ | OFFLINE | {"BASIC_MEMORY_HOME": str(folder / "notes")}
    calls = {
        "read": lambda n: ("read_note", {"identifier": f"note-{n}"}, f"mark{n}"),
        "search": lambda n: ("search_notes", {"query": f"mark{n + 500}"}, f"note-{n + 500}"),
        "write": lambda n: (
            "write_note",
            {"title": f"New {n}", "content": rig.prose(rng, 120), "directory": "new"},
            "new",
        ),
    }
    theirs = partial(measure, env, [program, "mcp"], [program, "tool", "search-notes"], calls)
    their_index, runs = timed(output, [program, "reindex", "--search"], env), []
    for run in range(rig.RUNS):
        both = ours(run) | {"index_s": our_index}, theirs(run) | {"index_s": their_index}
        runs.append({})
        for key in both[0]:
            a, b = (found[key] for found in both)
            runs[-1] |= {f"{key}, noema": a, f"{key}, theirs": b, f"{key}, ratio": b / a}
    return rig.spread(runs)


def recall_at_scale(folder, options):
    """Queries are three of the thirty commonest words, each of which is in 25 to 80% of notes."""
    found = {}
    for count in (10_000, 100_000):
        path, rng = rig.make(folder / str(count)), random.Random(5)
        rig.write_notes(path / "traces", count)
        with rig.Node(path) as node, Cortex(path) as cortex:
            node.wait_until_caught_up()
            queries = [" ".join(rng.sample(rig.WORDS[:30], 3)) for _ in range(CALLS)]
            assert cortex.recall(queries[0]).items
            found[f"{count:,}"] = {
                "recall_ms": median(timed(cortex.recall, q) for q in queries) * 1000
            }
    small, large = (column["recall_ms"] for column in found.values())
    return found | {"ratio": {"recall_ms": large / small}}


def hybrid_at_scale(folder, options, passages=100_000):
    """The model embeds 100 notes, and the other passages get those vectors with noise added."""
    import numpy as np

    from noema_node.recall import embedders, vector_index

    path, rng, noise = rig.make(folder), random.Random(6), np.random.default_rng(6)
    rig.write_notes(path / "traces", 100)
    rig.noema(path, "embeddings", "backfill", "--enable")
    rig.write_notes(path / "traces", -(-passages // 3))
    with Cortex(path) as cortex:
        cortex.sync()
        db, settings = cortex._engine.db, cortex._engine.settings.search
        real = np.array(
            [np.frombuffer(v, np.float32) for (v,) in db.execute("SELECT vector FROM vectors")]
        )
        waiting = vector_index.stale(cortex._engine)
        matrix = noise.choice(real, 3 * len(waiting))
        matrix += noise.normal(0, 0.02, matrix.shape).astype(np.float32)
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        rows = (
            (waiting[n // 3], n % 3 + 1, settings.model, n, v.tobytes())
            for n, v in enumerate(matrix)
        )
        db.execute("BEGIN")
        db.executemany("INSERT INTO vectors VALUES (NULL, ?, ?, ?, ?, ?)", rows)
        db.execute("REPLACE INTO embedded SELECT id, ?, digest FROM traces", [settings.model])
        db.commit()
        matrix = np.concatenate([real, matrix])

        def bare(query):
            np.argpartition(-(matrix @ embedders.embed(settings, [query], may_wait=False)[0]), 20)

        ways = {
            "bare_ms": bare,
            "search_ms": lambda q: cortex.search(q, mode="hybrid"),
            "recall_ms": cortex.recall,
        }
        with rig.Node(path) as node:
            node.wait_until_caught_up()
            assert cortex.search(rig.prose(rng, 5), mode="semantic") and not cortex.warnings()
            time.sleep(10)
            queries = [rig.prose(rng, 5) for _ in range(CALLS)]
            times = {
                name: median(timed(way, q) for q in queries) * 1000 for name, way in ways.items()
            }
    return {"noema": times, "/ bare": {name: ms / times["bare_ms"] for name, ms in times.items()}}
