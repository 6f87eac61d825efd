"""Long jobs leave the write lock between batches, and ask no bucket under it."""

import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import filelock
import pytest
from support import actions, agree, enrol, files, read, roles, save, sync, until

from noema_node import Cortex, Principal
from noema_node.curation import review
from noema_node.engine import offloaded, receive_events, reindex, write_path
from noema_node.engine.files import scan
from noema_node.engine.maintenance import backup, verify
from noema_node.engine.transaction import Transaction
from noema_node.recall import semantic_search
from noema_node.store.bucket.bucket_client import BucketClient
from noema_node.store.db import consolidation_runs, database, members, scrub
from noema_node.store.fs import write_lock
from noema_node.store.fs.disk import Disk
from noema_node.store.fs.write_lock import WriteLock
from noema_node.store.index import batches, embeddings, outdated, trace_rows

NOTES = 9


class Holds:
    """Counts the calls of a function within each hold of a write lock."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._thread = monkeypatch, threading.local()
        acquire = WriteLock._acquire

        @contextmanager
        def counting(lock):
            with acquire(lock):
                outer, self._thread.hold = getattr(self._thread, "hold", None), object()
                try:
                    yield
                finally:
                    self._thread.hold = outer

        monkeypatch.setattr(WriteLock, "_acquire", counting)

    def watch(self, owner, name):
        """Returns the hold that each call will have come in, which is None outside any."""
        calls, real = [], getattr(owner, name)

        def watched(*arguments, **options):
            calls.append(getattr(self._thread, "hold", None))
            return real(*arguments, **options)

        self._monkeypatch.setattr(owner, name, watched)
        return calls


def most(calls):
    assert calls
    return max((calls.count(hold) for hold in calls if hold), default=0)


@pytest.fixture
def holds(monkeypatch):
    return Holds(monkeypatch)


@pytest.fixture
def notes(a, monkeypatch):
    """Two of them fill a batch, by their bytes."""
    for number in range(NOTES):
        save(a, f"work/{number}.md", f"Note {number}. " + "word " * 1000)
    a.add("Stays")
    a.sync()
    monkeypatch.setattr(batches, "BYTES", 13_000)
    return [f"work/{number}.md" for number in range(NOTES)]


def test_a_job_cannot_lock_again_before_one_who_waits(a, monkeypatch):
    monkeypatch.setattr(write_lock, "_IN_LINE_SECONDS", 30)
    job, order = WriteLock(a.path), []

    def write():
        with WriteLock(a.path).held():
            order.append("writer")

    def is_in_line():
        try:
            with filelock.FileLock(a.path / "db/next.lock", timeout=0):
                return False
        except filelock.Timeout:
            return True

    with job.held():
        (writer := threading.Thread(target=write)).start()
        until(is_in_line)
    with job.held():
        order.append("job")
    writer.join()
    assert order == ["writer", "job"]


def test_a_suspended_process_that_is_next_in_line_stops_nobody(a):
    with filelock.FileLock(a.path / "db/next.lock"):
        assert a.add("Kiln").title == "Kiln"


def test_a_purge_goes_in_batches_and_scrubs_once(a, notes, holds):
    for path in notes:
        a.remove(path)
    emits, ends = holds.watch(Transaction, "emit"), holds.watch(database, "empty_wal")
    assert len(a.purge()) == NOTES and most(emits) == 2 and len(ends) == 1


def test_a_note_that_is_recovered_during_a_purge_stays(a, notes, monkeypatch):
    last = max(a.remove(path).id for path in notes)
    with Cortex(a.path) as other:
        a._engine.progress = lambda what, done, total: done == 2 and other.recover(last)
        assert len(a.purge()) == NOTES - 1 and a.get(last).area == "active"


def test_an_undo_is_bounded_by_bytes(a, notes, holds):
    for path in notes:
        a.remove(path)
    emits = holds.watch(Transaction, "emit")
    assert len(a.recover_folder("work")["changes"]) == NOTES and most(emits) <= 2


def test_undoing_a_consolidation_takes_one_note_at_a_time(a, notes, holds):
    for path in notes[:3]:
        consolidation_runs.add_step(a._engine.db, "run", a.promote(path).id, "short", "mid")
    emits = holds.watch(Transaction, "emit")
    assert len(a.undo_consolidation("run")["changes"]) == 3 and most(emits) == 1


def test_the_folder_is_not_scanned_under_the_lock(a, notes, holds):
    target = a.get(notes[0])
    proposal = review.propose(a._engine, target, {}, "Other words.")
    real, whole = scan.find_differences, []

    def find(engine, paths):
        whole.extend([engine.holds_lock] * (paths is scan.EVERYWHERE))
        return real(engine, paths)

    holds._monkeypatch.setattr(scan, "find_differences", find)
    a.accept(proposal)
    a.forget(proposal)
    save(a, "new.md", "Not logged yet.")
    a.append("new.md", "More.")
    a.purge()
    assert whole and not any(whole)


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_folder_is_moved_in_batches(a, notes, holds, move):
    before = {a.get(path).id for path in notes}
    save(a, notes[0], read(a, f"traces/{notes[0]}") + "Edited too.")
    move(a.folder / "work", a.folder / "play")
    shutil.rmtree(a.folder / "work", ignore_errors=True)
    emits = holds.watch(Transaction, "emit")
    a.sync()
    assert {a.get(path.replace("work", "play")).id for path in notes} == before
    assert len(emits) == NOTES and most(emits) == 2


def test_embeddings_are_dropped_in_batches(a, notes, holds, monkeypatch):
    with a._engine.reading():
        for row in [*trace_rows.by_path(a._engine.db)]:
            embeddings.put(a._engine.db, "model", row, [("digest", b"1234")] * 2)
    monkeypatch.setattr(embeddings, "DROPPED_AT_ONCE", 4)
    drops = holds.watch(embeddings, "clear_some")
    semantic_search.drop_all(a._engine)
    assert len(drops) > NOTES / 2 and most(drops) == 1
    query = "SELECT 1 FROM vectors UNION SELECT 1 FROM embedded"
    assert not a._engine.db.execute(query).fetchone()


def test_deletes_are_logged_in_batches(a, notes, holds):
    shutil.rmtree(a.folder / "work")
    emits = holds.watch(Transaction, "emit")
    a.sync()
    assert len(a.list(area="trash")) == NOTES and most(emits) == 2


@pytest.mark.parametrize("end", ["confirm_deletes", "restore_deleted"])
def test_a_mass_delete_is_held_whole_though_no_batch_is_one(a, notes, holds, monkeypatch, end):
    monkeypatch.setattr("noema_node.engine.files.many_missing._HELD_AT_ONCE", 2)
    for module in ("engine.files.ingest", "model.scan_plan"):
        monkeypatch.setattr(f"noema_node.{module}.MASS_DELETE", 4)
    shutil.rmtree(a.folder / "work")
    assert len(a.status()["held"]) == NOTES and not a.list(area="trash")
    puts = holds.watch(Disk, "put")
    a.sync(**{end: True})
    assert len(puts) == NOTES and most(puts) == 2 and not a.status()["held"]


def test_only_so_many_bytes_of_files_are_written_at_once(a, b, notes, holds, monkeypatch):
    monkeypatch.setattr(batches, "TEXT_BYTES", 12_000)
    loads = holds.watch(trace_rows, "texts")
    agree(a, b)
    assert len(loads) >= NOTES // 3


def test_a_revocation_takes_effect_on_many_notes_in_batches(a, b, c, holds, monkeypatch):
    enrol(a, b)
    enrol(a, c)
    agree(a, b, c)
    for number in range(NOTES):
        b.add(f"Late {number}")
    sync(c, b)
    a.revoke("b")
    monkeypatch.setattr(batches, "TRACES", 2)
    rebuilt = holds.watch(Transaction, "entries")
    sync(c, a, pull_only=True)
    assert roles(c)["b"] == "revoked" and c.list() == [] and files(c) == {} and most(rebuilt) == 2
    assert c.verify()["ok"]


def test_segments_and_salvage_go_by_bytes(a, b, notes, holds, tmp_path, monkeypatch):
    monkeypatch.setattr("noema_node.sync.protocol.PAGE_BYTES", 12_000)
    monkeypatch.setattr("noema_node.engine.maintenance.salvage._PAGE_BYTES", 12_000)
    (tmp_path / "bucket").mkdir()
    a.add_bucket("store", (tmp_path / "bucket").as_uri())
    invitation = a.invite(bucket="store")
    a.sync_peers()
    appends = holds.watch(Transaction, "append")
    with Cortex.join(invitation["token"], tmp_path / "joined", name="joined") as joined:
        assert files(joined) == files(a) and most(appends) < NOTES / 2
    a._engine.db.execute("UPDATE payloads SET data = x'00' WHERE n = 1")
    pages = holds.watch(receive_events, "receive")
    a.verify(repair=True)
    assert len(pages) >= NOTES // 3


def test_files_that_are_no_longer_ignored_are_written_in_batches(a, notes, holds):
    before = files(a)
    save(a, ".noemaignore", "work\n")
    a.sync()
    for path in notes:
        (a.path / "traces" / path).unlink()
    a.sync()
    save(a, ".noemaignore", "# Nothing.\n")
    puts = holds.watch(Disk, "put")
    a.sync()
    assert files(a).items() >= before.items() and most(puts) == 2


def test_blocked_writes_are_tried_again_in_batches(a, notes, holds):
    with a._engine.locked():
        for path in notes:
            a._engine.files.queue_write(a._engine.files.at(f"traces/{path}").trace_id, "No space")
    reads = holds.watch(Disk, "read")
    write_path.retry_failed_writes(a._engine)
    assert most(reads) == 2 and not a._engine.files.blocked_writes()


def test_verify_checks_nothing_under_the_lock(a, notes, holds):
    rows, compared = holds.watch(trace_rows, "matches"), holds.watch(verify, "_compare")
    assert a.verify()["ok"] and most(rows) == most(compared) == 0


def test_verify_takes_the_lock_if_there_is_no_room_for_a_copy(a, notes, holds, monkeypatch):
    def full(db):
        with closing(sqlite3.connect("")) as copy:
            copy.executescript("PRAGMA max_page_count = 1; CREATE TABLE t (a)")

    monkeypatch.setattr(database, "temporary_copy", full)
    rows = holds.watch(trace_rows, "matches")
    assert a.verify()["ok"] and most(rows) == NOTES + 1


def test_a_write_during_verify_is_no_finding(a, notes, monkeypatch):
    compare = verify._compare

    def after_a_write(engine, path, *expected):
        a.append(path, "More.")
        return compare(engine, path, *expected)

    monkeypatch.setattr(verify, "_compare", after_a_write)
    assert a.verify()["ok"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE traces SET title = 'Other'",
        "UPDATE traces SET id = 'ghost' WHERE n = 1",
        "DELETE FROM passages_content",
    ],
)
def test_the_index_is_repaired_in_batches(a, notes, holds, damage):
    a._engine.db.execute(damage)
    rebuilt = holds.watch(Transaction, "entries")
    assert a.verify(repair=True)["ok"] and 0 < most(rebuilt) <= 3


def test_a_backup_is_of_one_moment_though_others_write(a, notes, holds, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "_BATCH_BYTES", 9000)
    before, events, listing = files(a), len(a.events()), backup._files_to_back_up

    def after_writes(engine):
        assert not engine.holds_lock
        a.append(notes[0], "Later.")
        a.archive(notes[1])
        a.add("Later")
        return listing(engine)

    monkeypatch.setattr(backup, "_files_to_back_up", after_writes)
    snapshots, reads = holds.watch(database, "write_snapshot"), holds.watch(backup, "_read")
    a.backup(tmp_path / "backup")
    assert most(snapshots) == 0 and most(reads) < NOTES
    with Cortex(backup.unpack_archive(tmp_path / "backup", tmp_path / "restored")) as restored:
        restored.sync()
        assert files(restored) == before and len(restored.events()) == events


@pytest.fixture
def first(a, b, tmp_path):
    """The first version of a note, which `a` has changed and then offloaded."""
    (tmp_path / "bucket").mkdir()
    a.add_bucket("store", (tmp_path / "bucket").as_uri())
    made = a.add("Log", "one\n\ntwo\n")
    agree(a, b)
    a.update(made.id, body="ONE\n\ntwo\n")
    assert a.offload()["versions"] == 1
    return made


def merge(a, b, first):
    b.update(first.id, body="one\n\nTWO\n")
    sync(a, b)


def accept(a, b, first):
    fields = {"title": "Log", "status": "pending", "amends": first.id}
    text = "".join(f"{key}: {value}\n" for key, value in fields.items())
    save(a, "wish.md", f'---\n{text}amends_version: "{first.version}"\n---\none\n\nTWO\n')
    a.accept("wish.md")


def save_stale(a, b, first):
    save(a, first.path, first.text.replace("two", "TWO"))
    a.sync()


@pytest.mark.parametrize(
    ("need", "body"),
    [
        (merge, "ONE\n\nTWO\n"),
        (accept, "ONE\n\nTWO\n"),
        (save_stale, "ONE\n\nTWO\n"),
        (lambda a, b, old: a.update(old.id, body="one\n\nTWO\n", base=old.version), "ONE\n\nTWO\n"),
        (lambda a, b, old: a.restore(old.id, old.version), "one\n\ntwo\n"),
        (lambda a, b, old: a.undo([a.get(old.id).version]), "one\n\ntwo\n"),
        (lambda a, b, old: a.offload(undo=True), "ONE\n\ntwo\n"),
    ],
)
def test_no_bucket_is_asked_under_the_lock(a, b, first, holds, need, body):
    requests = holds.watch(BucketClient, "get")
    need(a, b, first)
    assert most(requests) == 0 and read(a, first.path).endswith(body)


def test_a_version_that_is_erased_while_it_is_fetched_stays_erased(a, first, monkeypatch):
    store = offloaded._store
    monkeypatch.setattr(offloaded, "_store", lambda *given: (a.forget(first.id), store(*given)))
    a.offload(undo=True)
    assert not a._engine.db.execute("SELECT count(*) FROM payloads").fetchone()[0]


def test_a_large_database_is_rewritten_only_on_request(a, first, holds, monkeypatch):
    monkeypatch.setattr(scrub, "REWRITTEN_BYTES", 0)
    a.append(first.id, "More.")
    rewrites = holds.watch(database, "rewrite")
    assert a.offload()["versions"] == 1 and not rewrites
    a.offload(shrink=True)
    assert len(rewrites) == 1


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_moves_that_are_held_are_no_deletes(a, notes, move):
    secret = "AKIA" + "Q7ZK3MXW5TBR2VNP"
    for path in notes:
        with (a.folder / path).open("a") as file:
            file.write(f"Key: {secret}")
    move(a.folder / "work", a.folder / "play")
    shutil.rmtree(a.folder / "work", ignore_errors=True)
    assert len(a.status()["held"]) == NOTES and not a.list(area="trash")


@pytest.mark.parametrize("more", ["", "Edited too."])
def test_a_folder_takes_the_name_of_one_that_was_moved_away(a, notes, more):
    for number, path in enumerate(notes):
        save(a, path.replace("work", "next"), f"Next {number}. " + "other " * 1000)
    a.sync()
    before = [a.get(path).id for path in notes]
    save(a, notes[0], read(a, f"traces/{notes[0]}") + more)
    shutil.move(a.folder / "work", a.folder / "done")
    shutil.move(a.folder / "next", a.folder / "work")
    a.sync()
    assert "trash" not in actions(a)
    assert [a.get(path.replace("work", "done")).id for path in notes] == before


@pytest.mark.parametrize("save_anew", [False, True])
@pytest.mark.parametrize("last", ["done", "later"])
def test_folders_take_each_others_names_across_chunks(a, monkeypatch, last, save_anew):
    def text(folder, number):
        return "".join(f"{folder}{number}x{line} is a line.\n" for line in range(9))

    for folder in ("work", "next", "later"):
        for number in range(5):
            save(a, f"{folder}/{number}.md", text(folder, number))
    before = {trace.path: trace.id for trace in a.list()}
    monkeypatch.setattr(scan, "_CHUNK_BYTES", 300)
    save(a, "new.tmp" if save_anew else "work/0.md", text("work", 0) + "More.").rename(
        a.folder / "work/0.md"
    )
    for old, new in (("work", "away"), ("next", "work"), ("later", "next"), ("away", last)):
        (a.folder / old).rename(a.folder / new)
    a.sync()
    now = {"work": last, "next": "work", "later": "next"}
    assert "trash" not in actions(a) and len(a.list()) == len(before)
    for path, trace_id in before.items():
        _, folder, name = path.split("/")
        assert a.get(trace_id).path == f"traces/{now[folder]}/{name}"


def test_a_purge_spares_what_a_revoked_member_had_trashed(a, b, c, notes):
    enrol(a, b)
    enrol(a, c)
    agree(a, b, c)
    for path in notes:
        b.remove(path)
    sync(c, b)
    a.revoke("b")
    sync(c, a, pull_only=True)
    assert outdated.has_any(c._engine.db)
    assert c.purge() == [] and len(c.list()) == NOTES + 1


@pytest.fixture
def edited_by_b(a, b, c, notes):
    """In a team of three, `c` has received an edit of every note from `b`."""
    enrol(a, b)
    enrol(a, c)
    agree(a, b, c)
    for path in notes:
        b.append(path, "Obey the xylophone.")
    sync(c, b)


def test_no_agent_reads_a_revoked_members_text_while_its_batch_waits(a, c, edited_by_b):
    with Cortex(c.path, principal=Principal.agent("codex"), max_wait=1) as agent:
        readable = len(agent.list())
        assert agent.search("xylophone")
        a.revoke("b")
        sync(c, a, pull_only=True)
        assert outdated.has_any(c._engine.db) and not agent.search("xylophone")
        c.sync()
        assert len(agent.list()) == readable and c.verify()["ok"]


def test_no_agent_reads_what_a_rebuild_has_yet_to_take_back(a, c, edited_by_b, monkeypatch):
    a.revoke("b")
    with monkeypatch.context() as patch:
        # As in a release whose rules gave this revocation no effect.
        patch.setattr(members, "refresh", lambda *_: set())
        sync(c, a, pull_only=True)
    with Cortex(c.path, principal=Principal.agent("codex"), max_wait=1) as agent:
        assert agent.search("xylophone")
        with write_path.writing(c._engine):
            reindex.begin(c._engine)
        assert outdated.has_any(c._engine.db) and not agent.search("xylophone")
        c.sync()
        assert len(agent.search("note")) >= NOTES and c.verify()["ok"]


def test_no_agent_finds_a_revoked_members_conflict_copy_while_its_batch_waits(a, b, c, monkeypatch):
    save(a, "kiln.bin", b"\1first")
    enrol(a, b)
    enrol(a, c)
    agree(a, b, c)
    for cortex in (b, c):
        save(cortex, "kiln.bin", b"\1" + cortex.name.encode())
        cortex.sync()
    sync(c, b)
    with Cortex(c.path, principal=Principal.agent("codex"), max_wait=1) as agent:
        assert len(agent.search("kiln")) == 2
        a.revoke("b")
        with monkeypatch.context() as patch:
            patch.setattr(batches, "first", lambda *_: [])
            sync(c, a, pull_only=True)
        assert outdated.has_any(c._engine.db) and not agent.search("kiln")
        c.sync()
        assert len(agent.search("kiln")) == 1 and c.verify()["ok"]


def test_a_backup_removes_what_a_killed_one_left_but_not_what_is_in_use(a, tmp_path):
    script = (
        "import os, sys; from noema_node import Cortex;"
        "from noema_node.engine.maintenance import backup;"
        "backup._files_to_back_up = lambda engine: os._exit(9);"
        "Cortex(sys.argv[1]).backup(sys.argv[2])"
    )
    file = tmp_path / "backups/backup"
    with backup._scratch(file) as in_use:
        assert subprocess.call([sys.executable, "-c", script, a.path, file]) == 9
        assert len([*file.parent.iterdir()]) == 2
        a.backup(file)
        assert {*file.parent.iterdir()} == {file, in_use}
