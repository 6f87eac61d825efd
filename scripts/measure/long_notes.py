"""What one more line costs in a note of 4 MB, and what hostile text costs the secret scan."""

import random
import time
from statistics import median

import rig

from noema_node import Cortex
from noema_node.engine import receive_events
from noema_node.model.text import secrets
from noema_node.store.db import streams
from noema_node.sync import lean_pages, protocol

SIZE = 4_000_000
# Each makes the scan or the index look closer, and none is a secret.
MARKUP = (
    "See [[{}]] for the task-list.",
    "It is at https://example.com/{}?page=2 now.",
    "Set `{} = 3` for the token count.",
    "Filed under #{} — “später”.",
)


def cpu(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def line(rng):
    markup = rng.choice(MARKUP).format(rng.choice(rig.WORDS[:300])) * (rng.random() < 0.2)
    return f"{rig.prose(rng, rng.randint(5, 50)).capitalize()}. {markup}".strip()


def note(rng, between):
    lines, size = [], 0
    while size < SIZE:
        lines.append(line(rng) + between)
        size += len(lines[-1].encode())
    return lines


def deliver(source, target):
    """The CPU seconds that `target` needs for the lean page with what it lacks."""
    ours, theirs = source._engine, target._engine
    with ours.reading():
        new = streams.beyond(ours.db, streams.vclock(theirs.db), 0)
        events, _, _ = protocol.fill(ours, new, protocol.PAGE_EVENTS, 8 * SIZE)
    page = lean_pages.pack(ours, events, b"{}", alone=False)

    def receive():
        rebuilt, _ = lean_pages.rebuild(theirs, lean_pages.split(page)[0], {})
        incoming, _ = receive_events.unpack(rebuilt, streams.keys(theirs.db), verify=True)
        assert receive_events.receive(theirs, incoming, "a").stored == len(events)

    return cpu(receive)


def one_line(folder, between, rounds=3):
    """`between` ends each line: with a blank line, each is a paragraph."""
    rng, costs = random.Random(6), {}
    lines = note(rng, between)
    with Cortex(rig.make(folder / "a")) as a, Cortex(rig.make(folder / "b")) as b:

        def save(cortex, place):
            lines.insert(place, line(rng) + between)
            (cortex.path / "traces/long.md").write_text("".join(lines))
            return cpu(cortex.sync)

        def append():
            lines.append(line(rng) + "\n")
            return cpu(a.append, "long.md", lines[-1])

        save(a, 0), deliver(a, b)
        for _ in range(rounds):
            for name, source, target, edit in (
                ("append", a, b, append),
                ("save_at_end", a, b, lambda: save(a, len(lines))),
                ("save_at_top", a, b, lambda: save(a, 0)),
                # What has arrived there makes it check whether the editor had reloaded.
                ("save_on_peer", b, a, lambda: save(b, len(lines) // 2)),
            ):
                costs.setdefault(f"{name}_s", []).append(edit())
                costs.setdefault(f"{name}_received_s", []).append(deliver(source, target))
        assert rig.folder_of(a.path) == rig.folder_of(b.path) == {"traces/long.md": "".join(lines)}
    query = "SELECT avg(length(data)) FROM payloads WHERE n > (SELECT min(n) FROM payloads)"
    return {name: median(runs) for name, runs in costs.items()} | {
        "mean_stored_bytes": rig.query(a.path, query)
    }


def one_run(folder):
    found = {"hostile_84_kb_s": cpu(lambda: [*secrets.find("token=" * 14_000)])}
    for shape, between in (("prose", "\n\n"), ("list", "\n")):
        found |= {f"{shape}_{k}": v for k, v in one_line(folder / shape, between).items()}
    return found


def measure(folder, options):
    return rig.spread([one_run(folder / str(run)) for run in range(rig.RUNS)])
