"""What a node with one connected peer costs while nothing changes, beside Syncthing."""

import os
import time
from contextlib import ExitStack

import rig
from rig import Node, wait
from syncing import first_index, tuned
from syncthing_pair import FOLDER_ID

NOTES = 10_000
IDLE_SECONDS = 120


def noema(stack, folder):
    first_index(folder / "a", NOTES)
    first, path = stack.enter_context(Node(folder / "a")), rig.make(folder / "b")
    rig.add_peer(path, "a", first.port)
    second = stack.enter_context(Node(path))
    wait(lambda: rig.query(path, "SELECT count(*) FROM files") >= NOTES, poll=0.25)
    second.wait_until_caught_up()
    return [second.process.pid]


def syncthing(stack, folder, binary):
    """Both sides begin with the notes, which spares a catch-up of minutes."""
    for side in "ab":
        rig.write_notes(folder / side, NOTES)
    for note in folder.glob("?/*.md"):
        os.utime(note, (1e9, 1e9))
    pair = stack.enter_context(tuned(binary, folder / "a", folder / "b"))
    pair.b.start()
    pair.wait_connected()

    def is_done(side):
        status = side.api(f"/rest/db/status?folder={FOLDER_ID}")
        return side.idle() and status["localFiles"] >= NOTES and not status["needFiles"]

    wait(lambda: is_done(pair.a) and is_done(pair.b), poll=1)
    return pair.b.pids()


def beside_syncthing(folder, options):
    """Both idle at the same time, through several periods."""
    with ExitStack() as stack:
        pids = {}
        if options.syncthing:
            pids["syncthing"] = syncthing(stack, folder / "syncthing", options.syncthing)
        pids["noema"], runs = noema(stack, folder / "noema"), []

        def used():
            return {name: sum(map(rig.cpu_seconds, own)) for name, own in pids.items()}

        time.sleep(20)
        for _ in range(rig.RUNS):
            before = used()
            time.sleep(IDLE_SECONDS)
            shares = {name: 100 * (s - before[name]) / IDLE_SECONDS for name, s in used().items()}
            runs.append({f"{name}_cpu_percent": share for name, share in shares.items()})
            runs[-1] |= {f"{name}_mib": sum(map(rig.memory, own)) for name, own in pids.items()}
            if options.syncthing:
                runs[-1]["noema / syncthing"] = shares["noema"] / shares["syncthing"]
        return rig.spread(runs)
