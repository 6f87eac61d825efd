"""The TUI on a large cortex, and the import of a large transcript."""

import asyncio
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import rig

sys.path.append(str(Path(__file__).parents[2] / "tests/importers"))
import sessions


async def browse(path):
    from textual.widgets import Input

    from noema_node.frontends.tui.app import NoemaApp

    found, start = {}, time.perf_counter()
    async with (app := NoemaApp(path)).run_test(size=(80, 24)):

        async def until(condition):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.005)
            return (time.perf_counter() - start) * 1000

        found["first_list_ms"] = await until(lambda: app.browser.traces)
        await until(lambda: rig.is_caught_up(path))
        searches = {
            "rare_word_ms": "mark77777",
            "two_letters_ms": rig.WORDS[0][:2],
            "commonest_word_ms": rig.WORDS[0],
            "three_common_words_ms": " ".join(rig.WORDS[1:4]),
            "common_and_rare_ms": f"{rig.WORDS[0]} {rig.WORDS[5000]}",
            "tag_ms": f"tag:{rig.WORDS[500]}",
        }
        for name, typed in searches.items():
            before, start = app.browser.traces, time.perf_counter()
            app.browser.query_one(Input).value = typed
            found[name] = await until(lambda before=before: app.browser.traces is not before)
            assert app.browser.traces
    return found


def tui(folder, options):
    rig.write_notes(rig.make(folder) / "traces", 100_000)
    rig.noema(folder, "sync")
    return {"noema": asyncio.run(browse(folder))}


def write_transcript(file, size):
    """Commands with 4 KB of output each, and now and then a test that fails and is fixed."""
    rng, number = random.Random(7), 0
    with file.open("w") as out:
        while out.tell() < size:
            steps = [(f"cat {rig.prose(rng, 1)}.py", 0, rig.prose(rng, 600)) for _ in range(50)]
            for record in sessions.claude(steps + sessions.STEPS):
                number += 1
                out.write(json.dumps(record | {"uuid": f"u{number}"}) + "\n")


def transcript(folder, options):
    found = {}
    for megabytes in (5, 500):
        path, file = rig.make(folder / str(megabytes)), folder / "session.jsonl"
        write_transcript(file, megabytes * 10**6)
        command = [*rig.NOEMA, "--cortex", path, "import", "transcript", file, "--apply"]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = 0
        while process.poll() is None:
            peak = max(peak, rig.memory(process.pid, "VmHWM"))
            time.sleep(0.02)
        assert not process.returncode and len(rig.folder_of(path)) == 2
        found[f"{megabytes} MB"] = {"seconds": time.perf_counter() - start, "peak_mib": peak}
    return found
