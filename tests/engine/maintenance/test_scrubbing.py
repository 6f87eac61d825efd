"""Erasure in a database that counts as large: in steps, between other writes, and after a crash."""

import gzip
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import agree, is_caught_up, peek, reasons, save, sync, traces_of, until

from noema_node import Cortex
from noema_node.engine import scrubbing
from noema_node.store.db import database, scrub, unused_space, word_segments
from noema_node.store.db.database import DamagedError

# The word list stores only what a word does not share with the one before it.
WORD, TAIL = "zqxjkwvbnm", "xjkwvbnm"


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr(scrub, "REWRITTEN_BYTES", 0)
    monkeypatch.setattr(scrub, "WIPED_BYTES", 40 * 8192)
    monkeypatch.setattr(word_segments, "REBUILT_PAGES", 5)
    monkeypatch.setattr(word_segments, "MERGED_PAGES", 2)
    monkeypatch.setattr(word_segments, "STEP_SECONDS", 0)
    monkeypatch.setattr(database, "rewrite", None)


def words(rng, number):
    return " ".join("".join(rng.choices("abcdefgh", k=6)) for _ in range(number))


def plant(cortex):
    """Leave copies of a row as SQLite does where `secure_delete` is off, or does not reach."""
    cortex.close()
    with closing(sqlite3.connect(cortex.path / "db/noema.db", isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        for table in ("stale_saves", "notices"):
            rest = ", ''" * (table == "notices")
            for size in (1, 5000, 1):
                db.execute(f"INSERT INTO {table} VALUES (random(), ?{rest}, 0)", (WORD * size,))
        db.execute("INSERT INTO notices VALUES ('stays', '', '', 0)")
        db.execute("DELETE FROM notices WHERE key != 'stays'")
        db.execute("DELETE FROM stale_saves")


@pytest.fixture
def secret(a):
    rng = random.Random(0)
    trace = a.add("Kiln", f"It opens with {WORD}.", tags=[WORD])
    for number in range(40):
        save(a, f"{number}.md", words(rng, 100))
    a.sync()
    return trace.id


def after_each_step(monkeypatch, action):
    """It runs where the lock is free between two steps."""
    run = scrubbing.run

    def with_action(*arguments, **options):
        return run(*arguments, **options | {"go_on": lambda: action() or True})

    monkeypatch.setattr(scrubbing, "run", with_action)


def stage(cortex):
    with cortex._engine.reading():
        return database.get_meta(cortex._engine.db, "scrub")


def test_others_write_between_the_steps_and_bring_nothing_back(a, secret, monkeypatch):
    plant(a)
    stages, added = [], []
    with Cortex(a.path) as other:
        # Its cache now has the pages as they were.
        other.status()

        def write():
            assert not a._engine.holds_lock
            stages.append(stage(other))
            added.append(other.add(f"Note {len(added)}", "Between two steps.").id)
            with other._engine.locked():
                other._engine.db.execute("UPDATE notices SET until = until - 1")

        after_each_step(monkeypatch, write)
        a.forget(secret)
    assert stages.count("pages merge") > 1 and {"pages 1", "pages 41", "wal"} <= {*stages}
    assert not stage(a) and traces_of(a, TAIL) == []
    assert len(a.search("steps", limit=100)) == len(added) and a.verify()["ok"]


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("at", ["pages begin", "pages merge", "pages 41", "wal"])
def test_the_next_command_finishes_after_a_crash(a, secret, monkeypatch, at):
    def die():
        if stage(a) == at:
            raise KilledError

    plant(a)
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        after_each_step(patch, die)
        a.forget(secret)
    with Cortex(a.path) as later:
        assert scrubbing.UNFINISHED in str(later.status(scan=False)["warnings"])
        later.list()
        assert not stage(later) and traces_of(later, TAIL) == []


def test_a_purge_in_the_midst_of_a_forget_does_not_cut_it_short(a, secret, monkeypatch):
    plant(a)
    a.remove("0.md")

    def purge():
        if stage(a) == "pages 1":
            with Cortex(a.path) as other:
                monkeypatch.setattr(scrubbing, "run", lambda *_, **__: True)
                other.purge()

    after_each_step(monkeypatch, purge)
    a.forget(secret)
    assert a.list(area="trash") == [] and traces_of(a, TAIL) == []


@pytest.mark.parametrize("rebuilt", [5, 250])
def test_no_word_stays_when_all_segments_are_on_one_level(a, monkeypatch, rebuilt):
    """A segment that is larger than all others draws them down to its own level."""
    monkeypatch.setattr(word_segments, "REBUILT_PAGES", rebuilt)
    db, insert = a._engine.db, "INSERT INTO passages (rowid, body) VALUES (?, ?)"
    for rowid, text in enumerate((f"{WORD} {words(random.Random(0), 1000)}", "one", "two"), 1):
        db.execute(insert, (rowid, text))
        db.execute("INSERT INTO passages (passages) VALUES ('optimize')")
    with database.transaction(db):
        db.execute("DELETE FROM passages WHERE rowid = 1")
        db.execute(insert, (5, words(random.Random(1), 4000)))
        database.demand_scrub(db, "words")
    a.sync()
    query = "SELECT 1 FROM passages_data WHERE instr(block, ?)"
    assert not stage(a) and not db.execute(query, (TAIL.encode(),)).fetchone()
    # SQLite 3.40 drops the word on any level, and newer ones only on the last.
    assert [*word_segments._levels(db)][-1] == (0, 1)


def test_a_long_read_holds_up_the_scrub_and_no_write(a, secret, monkeypatch):
    monkeypatch.setattr("noema_node.engine.write_path._READER_SECONDS", 0)
    with Cortex(a.path) as reader, reader._engine.reading():
        stage(reader)
        a.forget(secret)
        assert "long read" in str(a._engine.take_warnings())
        a.add("Meanwhile")
        assert stage(a) == "pages 1"
    assert not reasons(a) and traces_of(a, TAIL) == []


def test_a_node_scrubs_on_a_thread_of_its_own(a, b, secret, serve, monkeypatch):
    agree(a, b)
    a.forget(secret)
    serve(b)
    until(lambda: is_caught_up(b))
    monkeypatch.setattr(scrubbing, "run_after_write", None)
    sync(b, a)
    until(lambda: not stage(b))
    assert traces_of(b, TAIL) == []


def churned(root):
    """Rows of many sizes, moved about by SQLite. Returns the connection."""
    (root / "db").mkdir()
    database.migrate(root)
    db, rng = database.connect(root), random.Random(3)
    db.execute("CREATE TABLE t (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
    with database.transaction(db):
        for _ in range(3000):
            value = rng.choice([WORD, "stays"]) * rng.choice([1, 5, 30, 30, 400])
            db.execute("REPLACE INTO t VALUES (?, ?)", (str(rng.randrange(2000)), value))
    db.execute("DELETE FROM t WHERE value LIKE 'z%'")
    assert database.empty_wal(db)
    return db


def test_wiping_removes_what_secure_delete_leaves_and_changes_no_row(tmp_path):
    with closing(churned(tmp_path)) as db:
        rows, file = db.execute("SELECT * FROM t").fetchall(), tmp_path / database.PATH
        pages = range(1, database.pragma(db, "page_count") + 1)
        assert WORD.encode() in peek(file)
        database.set_meta(db, "wiped", "")
        assert not unused_space.wipe(tmp_path, pages)
        assert database.empty_wal(db) and unused_space.wipe(tmp_path, pages)
        assert WORD.encode() not in peek(file)
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        assert db.execute("SELECT * FROM t").fetchall() == rows


@pytest.mark.parametrize("meanwhile", ["nothing", "a read", "a checkpoint"])
def test_old_bytes_that_a_write_moves_to_a_wiped_page_are_wiped(tmp_path, monkeypatch, meanwhile):
    monkeypatch.setattr(scrub, "WIPED_BYTES", 140 * 8192)
    (tmp_path / "db").mkdir()
    database.migrate(tmp_path)
    rng, put = random.Random(10), "REPLACE INTO t VALUES (?, ?)"
    with closing(database.connect(tmp_path)) as db, closing(database.connect(tmp_path)) as reader:
        with database.transaction(db):
            db.execute("CREATE TABLE early AS SELECT zeroblob(300000)")
            db.execute("CREATE TABLE t (key INTEGER PRIMARY KEY, value TEXT)")
            for _ in range(3000):
                key, word = rng.randrange(2000), rng.choice([WORD, "stays"])
                db.execute(put, (key, word * rng.choice([5, 30, 150])))
            db.execute("DELETE FROM t WHERE value LIKE 'z%'")
            # Splits take these free pages, and give their low numbers to pages that exist.
            db.execute("DELETE FROM early")
            database.set_meta(db, "scrub", "pages 1")
        assert scrub.step(db, tmp_path)
        with database.transaction(db):
            db.executemany(put, [(rng.randrange(2000), "stays" * 900) for _ in range(150)])
        if meanwhile == "a read":
            with database.transaction(reader, "DEFERRED"):
                database.get_meta(reader, "scrub")
                assert not scrub.step(db, tmp_path)
        elif meanwhile == "a checkpoint":
            assert database.empty_wal(db)
        while scrub.is_due(db):
            assert scrub.step(db, tmp_path)
        assert WORD.encode() not in peek(tmp_path / database.PATH)
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"


def test_a_page_with_a_damaged_header_is_not_wiped():
    page = bytearray(b"\x0d\0\0\0\x01\x01\0\0\x01\0".ljust(512, b"x"))
    assert [*unused_space._gaps(page, 512)] == [(10, 256)]
    for place, value in ((6, 1), (5, 3), (1, 1), (2, 9)):
        with pytest.raises(DamagedError):
            [*unused_space._gaps(page[:place] + bytes([value]) + page[place + 1 :], 512)]


def test_a_database_of_the_first_release_is_wiped_too(tmp_path):
    archive = Path(__file__).parents[2] / "format-1/cortex.tar.gz"
    with Cortex.restore_backup(archive, tmp_path / "old") as old:
        assert traces_of(old, "温室")
        old.forget(old.search("温室")[0].id)
        assert traces_of(old, "温室") == [] and old.verify()["ok"]


def test_a_backup_in_the_midst_of_a_scrub_has_no_erased_word(a, secret, tmp_path, monkeypatch):
    # As when a node is at it.
    monkeypatch.setattr(scrubbing, "run", lambda engine, lock, *_, **__: lock.close() or True)
    a.forget(secret)
    a.backup(tmp_path / "backup")
    assert TAIL.encode() not in gzip.decompress((tmp_path / "backup").read_bytes())
    monkeypatch.undo()
    with Cortex.restore_backup(tmp_path / "backup", tmp_path / "restored") as restored:
        assert restored.verify()["ok"]
