"""An error from SQLite names its true cause, and a mixed-up database gives no wrong answer."""

import sqlite3
from contextlib import closing
from textwrap import dedent

import pytest
from release import Node
from support import is_caught_up, run, save, until

from noema_node import Cortex, NoemaError
from noema_node.store.db import database
from noema_node.store.db.failures import translating_errors


def test_a_filter_may_have_thousands_of_tags(a):
    tags = [f"t{number}" for number in range(1100)]
    trace = a.add("Kiln", tags=tags)
    a.add("Kiln too", tags=tags[1:])
    assert [found.id for found in a.list(tags=[*tags, "T0"])] == [trace.id]
    assert a.search("kiln", tags=[f"t{number}" for number in range(40_000)]) == []


@pytest.mark.parametrize(
    ("statement", "is_damage"),
    [
        ("SELECT " + " AND ".join(["random()"] * 20_000), False),
        ("SELECT FROM", False),
        ("INSERT INTO meta VALUES (NULL, NULL)", False),
        ("SELECT * FROM dropped", True),
    ],
    ids=["too deep", "syntax", "constraint", "lost table"],
)
def test_only_damage_is_called_damage(a, statement, is_damage):
    with (
        closing(database.connect(a.path)) as db,
        pytest.raises(NoemaError) as raised,
        translating_errors(),
    ):
        db.execute(statement)
    assert ("damaged" in str(raised.value)) == is_damage
    assert str(raised.value.__cause__) in str(raised.value)


def test_a_number_that_is_too_large_is_refused(a):
    with pytest.raises(NoemaError, match="too large"):
        a.list(limit=10**30)


def test_an_old_sqlite_is_named_before_anything_is_written(a, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    database.require_usable_sqlite.cache_clear()
    for attempt in (lambda: Cortex(a.path), lambda: Cortex.init(tmp_path / "new", "new")):
        with pytest.raises(NoemaError, match=r"needs SQLite 3\.35"):
            attempt()
    assert not (tmp_path / "new").exists()


@pytest.fixture
def moments(a):
    """The database file after each of three notes, and the WAL that held each note."""
    found = []
    for word in ("first", "second", "third"):
        a.add(word)
        wal = (a.path / "db/noema.db-wal").read_bytes()
        a.close()
        found.append(((a.path / "db/noema.db").read_bytes(), wal))
    return found


@pytest.mark.parametrize(
    ("file", "wal", "matches"), [(0, 2, False), (2, 1, False), (1, 2, True), (2, 2, True)]
)
def test_a_file_and_a_wal_of_different_times_are_refused_until_repaired(
    a, moments, file, wal, matches
):
    (a.path / "db/noema.db").write_bytes(moments[file][0])
    (a.path / "db/noema.db-wal").write_bytes(moments[wal][1])
    if not matches:
        for _ in range(2):
            assert "different times" in run(a, "search", "second", code=1).stderr
        run(a, "verify", "--repair")
    assert [len(a.search(word)) for word in ("first", "second", "third")] == [1, 1, 1]


def test_an_old_file_that_is_copied_under_a_running_node_is_noticed(a, moments, serve):
    node = serve(a)
    until(lambda: is_caught_up(a))
    save(a, "fourth.md", "fourth")
    until(lambda: run(a, "search", "fourth").stdout)
    (a.path / "db/noema.db").write_bytes(moments[0][0])
    until(lambda: "different times" in node.log)
    node.stop()
    assert "different times" in run(a, "search", "second", code=1).stderr


@pytest.mark.parametrize("older", [True, False], ids=["put back", "deleted"])
def test_an_idle_node_is_not_trusted_just_after_its_database_is_replaced(a, moments, serve, older):
    serve(a)
    until(lambda: is_caught_up(a))
    if older:
        (a.path / "db/noema.db").write_bytes(moments[0][0])
    else:
        for file in a.path.glob("db/noema.db*"):
            file.unlink()
    result = run(a, "search", "second", code=None)
    assert "second" in result.stdout or "different times" in result.stderr


def test_a_mixed_pair_from_the_first_release_is_refused(tmp_path):
    script = """
        import os, shutil, sys
        from noema_node import Cortex
        root = sys.argv[1]
        for round in range(3):
            cortex = Cortex(root)
            for number in range(30 if round < 2 else 1):
                cortex.add(f"Note {round} {number}", f"word{round} " * 100)
            if round < 2:
                cortex.close()
            if round == 0:
                shutil.copy(f"{root}/db/noema.db", f"{root}/older")
        os._exit(0)
    """
    with Node.released(tmp_path / "old") as old:
        old.init().python(dedent(script), old.path)
        (old.path / "older").replace(old.path / "db/noema.db")
        assert "damaged" in run(old, "search", "word1", code=1).stderr
        run(old, "verify", "--repair")
        assert len(old.upgrade().search("word1", limit=100)) == 30
