"""How fast a vault with attachments reaches a new node, and what later changes cost to send."""

import filecmp
import os
import random
import shutil
import time
from statistics import median

import rig
import syncing
from rig import Node, Proxy, timed, wait
from syncthing_pair import FOLDER_ID

from noema_node import Cortex

NOTES, IMAGES, MIB = 2000, 1000, 1024 * 1024
FILES, LARGE = NOTES + IMAGES + 1, 1024 * MIB


def write_large(file, seed):
    rng = random.Random(seed)
    with file.open("wb") as opened:
        for _ in range(LARGE // MIB):
            opened.write(rng.randbytes(MIB))
    os.sync()


def write_vault(folder):
    rig.write_notes(folder, NOTES)
    (folder / "img").mkdir()
    rng = random.Random(4)
    for number in range(IMAGES):
        (folder / f"img/{number}.png").write_bytes(rng.randbytes(300_000))
    write_large(folder / "film.mp4", 5)


def has_files(path, count):
    return rig.query(path, "SELECT count(*) FROM files") >= count


def downloaded(path):
    try:
        return sum(f.stat().st_blocks * 512 for f in (path / "traces/.noema-partial").iterdir())
    except FileNotFoundError:
        return 0


def saves_during_a_transfer(a, b):
    """Milliseconds for each save, from when a large file starts to arrive until it is there."""
    write_large(a / "traces/second.mp4", 6)
    wait(lambda: downloaded(b))
    times = []
    while not (b / "traces/second.mp4").exists():
        name, mark = f"traces/note-{len(times)}.md", f"saved {time.time()}\n"
        (a / name).write_text((a / name).read_text() + mark)
        times.append(wait(lambda n=name, m=mark: (b / n).read_text().endswith(m), poll=0.002) * 1e3)
        time.sleep(0.1)
    return {"save_median_ms": median(times), "save_slowest_ms": max(times), "saves": len(times)}


def later_changes(a, b, node, proxy):
    """The share of the large file that crosses the link for each change."""

    def percent_sent(until):
        before = proxy.bytes
        wait(until, poll=0.05)
        return 100 * (proxy.bytes - before) / LARGE

    def has_mark():
        with (b / "traces/film.mp4").open("rb") as file:
            return os.pread(file.fileno(), 1000, LARGE // 2) == b"x" * 1000

    with (a / "traces/film.mp4").open("r+b") as file:
        os.pwrite(file.fileno(), b"x" * 1000, LARGE // 2)
    found = {"edit_sent_percent": percent_sent(has_mark)}
    (a / "traces/film.mp4").rename(a / "traces/img/film.mp4")
    found["rename_sent_percent"] = percent_sent((b / "traces/img/film.mp4").exists)
    write_large(a / "traces/third.mp4", 7)
    wait(lambda: downloaded(b) > 0.9 * LARGE, poll=0.005)
    node.kill()
    found["killed_at_percent"] = 100 * downloaded(b) / LARGE
    node.start()
    found["resume_sent_percent"] = percent_sent((b / "traces/third.mp4").exists)
    for name in ("traces/img/film.mp4", "traces/third.mp4"):
        assert filecmp.cmp(a / name, b / name, shallow=False)
    return found


def noema_pair(folder):
    a, b = rig.make(folder / "a"), rig.make(folder / "b")
    write_vault(a / "traces")
    found = {"first_index_s": timed(rig.noema, a, "sync")}
    os.sync()
    with Node(a) as first:
        first.wait_until_caught_up()
        rig.add_peer(b, "a", first.port)
        with Node(b) as second:
            found["catch_up_s"] = wait(lambda: has_files(b, FILES), poll=0.05)
            assert filecmp.cmp(a / "traces/film.mp4", b / "traces/film.mp4", shallow=False)
            found |= saves_during_a_transfer(a, b)
            found["sender_peak_mib"] = rig.memory(first.process.pid, "VmHWM")
            found["receiver_peak_mib"] = rig.memory(second.process.pid, "VmHWM")
            second.kill()
            with Cortex(b) as cortex:
                cortex.remove_peer("a")
            rig.add_peer(b, "a", (proxy := Proxy(first)).port)
            second.start()
            second.wait_until_caught_up()
            return found | later_changes(a, b, second, proxy)


def syncthing(folder, binary):
    write_vault(folder / "a")
    with syncing.tuned(binary, folder / "a", folder / "b") as pair:

        def has_all():
            return pair.b.api(f"/rest/db/status?folder={FOLDER_ID}")["localFiles"] >= FILES

        return {
            "first_index_s": pair.first_scan_s,
            "catch_up_s": timed(pair.b.start) + wait(has_all, poll=0.25),
            "sender_peak_mib": sum(rig.memory(pid, "VmHWM") for pid in pair.a.pids()),
            "receiver_peak_mib": sum(rig.memory(pid, "VmHWM") for pid in pair.b.pids()),
        }


def beside_syncthing(folder, options):
    ours = noema_pair(folder / "noema")
    if not options.syncthing:
        return {"noema": ours}
    shutil.rmtree(folder / "noema")
    theirs = syncthing(folder / "syncthing", options.syncthing)
    ratios = {key: theirs[key] / ours[key] for key in theirs}
    return {"noema": ours, "syncthing": theirs, "syncthing / noema": ratios}
