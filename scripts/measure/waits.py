"""How long a writer waits while another process runs a long job, and that job's peak memory.

python scripts/measure/waits.py CORTEX JOB...    runs some jobs on a cortex that you have made
"""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import rig

from noema_node import Cortex
from noema_node.curation import review
from noema_node.store.db import consolidation_runs
from noema_node.store.fs.write_lock import WriteLock

NOTES, MANY, LARGE_NOTES = 100_000, 5_000, 150

# Each job sets its scene, and returns the work that is measured.


def some_notes(cortex, count):
    return sorted((cortex.path / "traces").glob("note-*.md"))[:count]


def change_database(cortex, sql):
    with closing(sqlite3.connect(cortex.path / "db/noema.db", timeout=60)) as db, db:
        db.execute(sql)


def forget(cortex):
    return partial(cortex.forget, cortex.get(some_notes(cortex, 1)[0].name).id)


def accept(cortex):
    note = cortex.get(some_notes(cortex, 1)[0].name)
    return partial(cortex.accept, review.propose(cortex._engine, note, {}, "Fires at dusk."))


def delete(cortex):
    for file in some_notes(cortex, MANY):
        file.unlink()
    return cortex.sync


def undo(cortex):
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    delete(cortex)()
    return partial(cortex.undo, since=since, by="editor")


def purge(cortex):
    cortex.sync()
    if not any((cortex.path / "trash/traces").iterdir()):
        delete(cortex)()
    return cortex.purge


def rename(cortex):
    (folder := cortex.path / f"traces/moved-{time.time_ns()}").mkdir()
    for file in some_notes(cortex, MANY):
        file.rename(folder / file.name)
    return cortex.sync


def unignore(cortex):
    """Notes that were ignored, and then deleted, are written again."""
    files, rules = some_notes(cortex, MANY), cortex.path / "traces/.noemaignore"
    rules.write_text("note-*\n")
    cortex.sync()
    for file in files:
        file.unlink()
    cortex.sync()
    rules.write_text("# Nothing is ignored.\n")
    return cortex.sync


def verify(cortex):
    return cortex.verify


def repair(cortex):
    change_database(cortex, "UPDATE traces SET title = 'Damaged' WHERE n % 1000 = 1")
    return partial(cortex.verify, repair=True)


def backup(cortex):
    return partial(cortex.backup, cortex.path.with_suffix(".tar.gz"))


def reindex(cortex):
    def work():
        change_database(cortex, "UPDATE meta SET value = '5' WHERE key = 'rules'")
        cortex.sync()

    return work


def import_files(cortex, folder):
    def work():
        for file in folder.iterdir():
            assert cortex.import_from("markdown", file, apply=True)["traces"]

    return work


def importing(cortex):
    """One file with 500 sections, each of which becomes a note."""
    rng, folder = random.Random(), cortex.path.with_name("outside")
    folder.mkdir(exist_ok=True)
    sections = (f"# {rig.prose(rng, 4)}\n\n{rig.prose(rng, 120)}\n\n" for _ in range(500))
    (folder / "memory.md").write_text("".join(sections))
    return import_files(cortex, folder)


def consolidate(cortex):
    """The undoing of a run that promoted 500 notes, and then a run."""
    for file in some_notes(cortex, 500):
        trace = cortex.promote(file.name)
        with cortex._engine.locked():
            consolidation_runs.add_step(cortex._engine.db, "bench", trace.id, "short", "mid")
    return lambda: (cortex.undo_consolidation("bench"), cortex.consolidate())


def with_bucket(cortex):
    if not cortex.peers():
        (folder := cortex.path.with_suffix(".bucket")).mkdir()
        cortex.add_bucket("store", folder.as_uri())


def offload(cortex):
    with_bucket(cortex)
    for file in some_notes(cortex, MANY):
        file.write_text(file.read_text() + "More.\n")
    cortex.sync()
    cortex.sync_peers()
    return lambda: (cortex.offload(), cortex.offload(undo=True))


def team(cortex):
    with_bucket(cortex)
    return lambda: (cortex.invite(bucket="store"), cortex.keygen(rotate=True))


def write_large_notes(folder, count):
    rng = random.Random(2)
    paragraphs = [rig.prose(rng, 100) + ".\n\n" for _ in range(6000)]
    folder.mkdir(exist_ok=True)
    for number in range(count):
        rng.shuffle(paragraphs)
        (folder / f"note-{number}.md").write_text("".join(paragraphs)[: (4 << 20) - 2000])


def scan(cortex):
    write_large_notes(cortex.path / "traces", int(os.environ.get("LARGE_NOTES", LARGE_NOTES)))
    return cortex.sync


def receive(cortex):
    """The writer is on the cortex that receives, so the notes come from a second one."""
    with Cortex(rig.make(cortex.path.with_name("sender"))) as sender:
        scan(sender)()
    node = rig.Node(sender.path)
    cortex.add_peer("sender", f"http://{rig.HOST}:{node.port}")

    def work():
        with node:
            cortex.sync_peers()
        cortex.remove_peer("sender")

    return work


def rewrite(cortex):
    """All files are written from the log."""
    for file in some_notes(cortex, MANY):
        file.unlink()
    return partial(cortex.sync, restore_deleted=True)


def import_large(cortex):
    write_large_notes(folder := cortex.path.with_name("outside-large"), 5)
    return import_files(cortex, folder)


WITH_MANY = (
    *(forget, accept, delete, purge, undo, rename, unignore, verify, repair, backup, reindex),
    *(importing, consolidate, offload, team),
)
WITH_LARGE = (rewrite, verify, backup, reindex, import_large, delete, purge)
JOBS = {job.__name__: job for job in (*WITH_MANY, *WITH_LARGE, scan, receive)}


def watch_holds(seconds):
    """Note the processor time of each hold of the lock, which other work does not lengthen."""
    held = WriteLock.held

    @contextmanager
    def timing(lock):
        with held(lock):
            start = time.thread_time()
            yield
            seconds.append(time.thread_time() - start)

    WriteLock.held = timing


def run_job(path, name):
    with Cortex(path) as cortex:
        work = JOBS[name](cortex)
        Path("/proc/self/clear_refs").write_text("5")
        watch_holds(holds := [0])
        print("ready", flush=True)
        print(rig.timed(work), max(holds), rig.memory(os.getpid(), "VmHWM"))


def beside_writer(path, name):
    """The writer adds up to ten notes a second."""
    command = [sys.executable, __file__, "--job", path, name]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job,
        Cortex(path) as cortex,
    ):
        job.stdout.readline()
        longest = 0
        while job.poll() is None:
            longest = max(longest, rig.timed(cortex.add, f"Write {time.time_ns()}", "At dawn."))
            time.sleep(0.1)
        seconds, hold, memory = map(float, job.stdout.read().split())
    return {"longest_write_s": longest, "hold_cpu_s": hold, "job_s": seconds, "peak_MiB": memory}


def one_run(folder):
    many, scanned, received = (rig.make(folder / name) for name in ("many", "scan", "receive"))
    rig.write_notes(many / "traces", NOTES)
    rig.noema(many, "sync")
    found = {job.__name__: beside_writer(many, job.__name__) for job in WITH_MANY}
    found["4 MiB: receive"] = beside_writer(received, "receive")
    for job in (scan, *WITH_LARGE):
        found[f"4 MiB: {job.__name__}"] = beside_writer(scanned, job.__name__)
    shutil.rmtree(folder)
    return found


def measure(folder, options):
    runs = [one_run(folder) for _ in range(rig.RUNS)]
    waits, holds, memory = (
        rig.spread([{job: found[key] for job, found in run.items()} for run in runs])
        for key in ("longest_write_s", "hold_cpu_s", "peak_MiB")
    )
    columns = {f"{name} wait, s": waits[name] for name in waits}
    return columns | {"hold, CPU s": holds["median"], "peak, MiB": memory["most"]}


if __name__ == "__main__":
    if sys.argv[1] == "--job":
        run_job(*sys.argv[2:])
    else:
        for name in sys.argv[2:]:
            found = beside_writer(Path(sys.argv[1]), name)
            print(f"{name:14}", *(f"{key} {value:.2f}" for key, value in found.items()), flush=True)
