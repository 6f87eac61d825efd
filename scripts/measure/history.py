"""The log and an undo in a large cortex, with a node running."""

import time
from statistics import median

import rig

from noema_node import Cortex
from noema_node.model import clock

CHANGED = 1000


def in_cortex(path):
    with rig.Node(path) as node, Cortex(path) as cortex:
        node.wait_until_caught_up()
        notes = [path / f"traces/note-{number * 7}.md" for number in range(CHANGED)]
        before, start = [*map(type(path).read_bytes, notes)], clock.now_ms()
        time.sleep(0.01)
        for note, text in zip(notes, before, strict=True):
            note.write_bytes(text.replace(b" ", b"  ", 20) + b"\nA plugin was here.\n")
        since = clock.to_iso(start, "milliseconds")
        rig.wait(lambda: len(cortex.log(since=since)) >= CHANGED, poll=0.5)
        node.wait_until_caught_up()
        pages = {
            "log_50_rows_ms": lambda: cortex.log(limit=50),
            "log_grouped_ms": cortex.activity,
            "log_of_a_note_ms": lambda: cortex.log("note-7.md", limit=50),
        }
        found = {k: median(rig.timed(page) for _ in range(9)) * 1000 for k, page in pages.items()}
        found["undo_1000_s"] = rig.timed(cortex.undo, since=since, by="editor")
        assert [note.read_bytes() for note in notes] == before
    return found


def measure(folder, options):
    rig.write_notes((path := rig.make(folder)) / "traces", 100_000)
    return {"100,000": in_cortex(path)}
