"""How fast notes are indexed and synced: beside Syncthing, at scale, and in a ring."""

import random
import time
from contextlib import ExitStack
from statistics import median

import floor
import rig
from rig import Node, Proxy, timed, wait
from syncthing_pair import FOLDER_ID, syncthing_pair

from noema_node import Cortex

SAVES = 40


def tuned(binary, a, b):
    options = {"pullerDelayS": "0", "copiers": "8"}
    return syncthing_pair(binary, a, b, 0.01, folder_options=options, start_b=False)


def save_latency(here, there):
    """Milliseconds from a save that replaces a note to its text being in the peer's file."""
    times = []
    for number in range(SAVES):
        name, mark = f"note-{number}.md", f"saved {time.time()}\n"
        (here / name).write_text((here / name).read_text() + mark)

        def arrived(name=name, mark=mark):
            try:
                return (there / name).read_text().endswith(mark)
            except FileNotFoundError:
                return False

        times.append(wait(arrived, poll=0.0005) * 1000)
        time.sleep(0.3)
    return median(times)


def first_index(path, count):
    rig.write_notes(rig.make(path) / "traces", count)
    return timed(rig.noema, path, "sync")


def first_scan(folder, binary, count):
    rig.write_notes(folder / "a", count)
    with tuned(binary, folder / "a", folder / "b") as pair:
        return pair.first_scan_s


def first_indexes(folder, options, runs=5):
    """The two take turns, since this time varies more between runs than between them."""
    found = []
    for run in range(runs):
        found.append({"noema_s": (ours := first_index(folder / f"noema{run}", 10_000))})
        if options.syncthing:
            theirs = first_scan(folder / str(run), options.syncthing, 10_000)
            found[-1] |= {"syncthing_s": theirs, "noema / syncthing": ours / theirs}
    return rig.spread(found)


def noema_pair(folder, count):
    a, b = folder / "a", rig.make(folder / "b")
    found = {"first_index_s": first_index(a, count)}
    with Node(a) as first:
        first.wait_until_caught_up()
        rig.add_peer(b, "a", first.port)
        with Node(b) as second, Cortex(a) as cortex:
            # A file is recorded only after it is indexed, written and flushed.
            recorded = "SELECT coalesce(max(rowid), 0) FROM files"
            found["catch_up_s"] = wait(lambda: rig.query(b, recorded) >= count, poll=0.05)
            found["peak_mib"] = rig.memory(second.process.pid, "VmHWM")
            second.wait_until_caught_up()
            assert rig.folder_of(a) == rig.folder_of(b)
            assert rig.noema(b, "search", f"mark{count - 1}")
            found["save_to_peer_ms"] = save_latency(a / "traces", b / "traces")
            rng, writes, searches = random.Random(2), [], []
            for number in range(SAVES):
                writes.append(timed(cortex.add, f"New {number}", rig.prose(rng, 120)))
                time.sleep(0.1)
                searches.append(timed(cortex.search, f"mark{rng.randrange(count)}"))
            return found | {"write_ms": median(writes) * 1000, "search_ms": median(searches) * 1000}


def syncthing(folder, binary, count):
    a, b = folder / "a", folder / "b"
    rig.write_notes(a, count)
    with tuned(binary, a, b) as pair:

        def has_all():
            return pair.b.api(f"/rest/db/status?folder={FOLDER_ID}")["localFiles"] >= count

        catch_up = timed(pair.b.start) + wait(has_all, poll=0.25)
        wait(pair.b.idle)
        return {
            "catch_up_s": catch_up,
            "save_to_peer_ms": save_latency(a, b),
        }


def beside_syncthing(folder, options):
    runs = []
    for place in (folder / str(run) for run in range(rig.RUNS)):
        ours = noema_pair(place / "noema", 10_000)
        texts = [note.read_text() for note in place.glob("noema/a/traces/note-*.md")]
        least = floor.seconds(place / "floor", texts)
        runs.append(ours | {"floor_s": least, "catch-up / floor": ours["catch_up_s"] / least})
        if options.syncthing:
            theirs = syncthing(place / "syncthing", options.syncthing, 10_000)
            runs[-1] |= {f"syncthing_{key}": value for key, value in theirs.items()}
            runs[-1]["catch-up, theirs / ours"] = theirs["catch_up_s"] / ours["catch_up_s"]
            runs[-1]["save, ours / theirs"] = ours["save_to_peer_ms"] / theirs["save_to_peer_ms"]
    return rig.spread(runs)


def scale(folder, options):
    small, large = (noema_pair(folder / str(n), n) for n in (10_000, 100_000))
    return {"10,000": small, "100,000": large, "ratio": {k: large[k] / small[k] for k in small}}


def appends(folder, options):
    with Cortex.init(folder, "log") as cortex:
        trace, rng = cortex.add("Log"), random.Random(3)
        times = [timed(cortex.append, trace.id, rig.prose(rng, 8)) * 1000 for _ in range(2000)]
        size = (folder / trace.path).stat().st_size
    first, last = median(times[:50]), median(times[-50:])
    stored = rig.query(folder, "SELECT sum(length(data)) FROM payloads")
    return {
        "noema": {
            "first_ms": first,
            "last_ms": last,
            "last / first": last / first,
            "file_kb": size / 1000,
            "stored / file": stored / size,
        }
    }


def ring(folder, options, size=20, rounds=10):
    with ExitStack() as stack:
        paths = [rig.make(folder / f"n{number}") for number in range(size)]
        nodes = [stack.enter_context(Node(path)) for path in paths]
        proxies = [Proxy(node) for node in nodes]
        for number, node in enumerate(nodes):
            node.wait_until_caught_up()
            rig.add_peer(node.path, "next", proxies[number - 1].port)
        wait(lambda: all(rig.query(path, "SELECT count(*) FROM peers") == 2 for path in paths))
        start = time.perf_counter()
        for turn in range(rounds):
            for path in paths:
                (path / f"traces/{path.name}-{turn}.md").write_text(f"{path.name} {turn}\n")
                time.sleep(0.05)
        events = size * rounds
        wait(
            lambda: all(rig.query(p, "SELECT count(*) FROM files") == events for p in paths),
            poll=0.5,
        )
        seconds = time.perf_counter() - start
        time.sleep(2)
        folders = [rig.folder_of(path) for path in paths]
        assert all(other == folders[0] for other in folders)
        crossings = sum(proxy.events for proxy in proxies) / events / size
    return {"noema": {"events": events, "agree_after_s": seconds, "crossings_per_link": crossings}}
