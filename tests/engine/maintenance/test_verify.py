"""`verify` on real cortexes, damaged in every layer."""

import random
import sqlite3
from contextlib import closing

import pytest
from support import agree, data, files, read, run, save, swap

from noema_node import Cortex
from noema_node.store.db.tracked_files import encode_stat


@pytest.fixture
def rich(a, b):
    """A cortex with history, a merge, a divergence, an archived trace and a purged one."""
    log, glaze, gone = a.add("Log", "0\n", tags=["x"]), a.add("Glaze", "blue"), a.add("Gone")
    save(a, "plain.md", "plain text")
    agree(a, b)
    for node in (a, b):
        node.append(log.id, node.name)
        node.update(glaze.id, body=f"from {node.name}")
    a.archive("plain.md")
    a.remove(gone.id)
    a.purge()
    found = agree(a, b)
    a.close()
    return found


def damage(cortex, sql):
    with closing(sqlite3.connect(cortex.path / "db/noema.db")) as db, db:
        assert db.execute(sql).rowcount


def test_a_sound_cortex_passes(a, rich):
    assert "All is well: 11 events and 4 traces" in run(a, "verify").stdout


@pytest.mark.parametrize(
    ("sql", "check", "words"),
    [
        ("UPDATE events SET header = replace(header, 'update', 'create')", "log", "hash"),
        ("UPDATE events SET header = 'junk' WHERE n = 2", "log", "not JSON"),
        ("UPDATE events SET signature = upper(signature) WHERE n = 5", "log", "signature"),
        ("DELETE FROM events WHERE n = 2", "log", ""),
        ("DELETE FROM events WHERE n = 11", "log", "last event"),
        ("UPDATE payloads SET data = x'00' WHERE n = 1", "log", "decompress"),
        ("DELETE FROM payloads", "log", "payload is missing"),
        ("UPDATE events SET head = 1", "index", "does not match"),
        ("UPDATE traces SET title = 'Other'", "index", "does not match"),
        ("UPDATE texts SET text = 'Other'", "index", "does not match"),
        ("DELETE FROM traces WHERE area = 'archive'", "index", "does not match"),
        ("UPDATE traces SET id = 'ghost' WHERE area = 'archive'", "index", "does not match"),
        ("DELETE FROM labels", "index", "does not match"),
        ("DELETE FROM passages", "index", "does not match"),
        ("DELETE FROM passages_content", "index", "word list"),
    ],
)
def test_damage_is_found_and_repaired(a, b, rich, sql, check, words):
    damage(a, sql)
    first = data(a, "verify", code=1)["findings"][0]
    assert first["check"] == check and words in first["problem"] and "--repair" in first["fix"]
    assert "--repair" in run(a, "backup", "unsound", code=1).stderr
    run(a, "verify", "--repair", code=0 if check == "index" else None)
    assert files(a).items() >= rich.items()
    after = agree(a, b)
    assert {p: t for p, t in after.items() if "divergence" not in p}.items() <= rich.items()
    assert after.keys() == rich.keys()
    assert a.verify()["ok"] and a.search("plain", area="all")


def test_a_change_that_stat_cannot_see_is_found(a, rich):
    path = "archive/traces/plain.md"
    swap(a, path, "text", "txet")
    stat = encode_stat(a._engine.disk.stat(path))
    damage(
        a,
        f"UPDATE files SET stamp = '{stat}' WHERE path = '{path}'",
    )
    assert [found["subject"] for found in data(a, "verify", code=1)["findings"]] == [path]
    run(a, "verify", "--repair")
    assert a.get(path).body == "plain txet"


def test_a_held_trace_is_a_finding(a, rich):
    save(a, "archive/traces/plain.md", b"\xff\xfe")
    assert "noema restore" in run(a, "verify", code=1).stderr
    run(a, "restore", "archive/traces/plain.md")
    run(a, "verify")
    assert files(a) == rich


def scramble(content, seed):
    rng, content = random.Random(seed), bytearray(content)
    for page in rng.sample(range(1, len(content) // 4096), 4):
        content[page * 4096 : (page + 1) * 4096] = rng.randbytes(4096)
    return content


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: b"garbage" * 1000,
        lambda content: content[: len(content) // 2],
        *(lambda content, seed=seed: scramble(content, seed) for seed in range(8)),
    ],
)
def test_a_damaged_database_is_rebuilt(a, b, rich, spoil):
    db = a.path / "db/noema.db"
    db.write_bytes(spoil(db.read_bytes()))
    swap(a, "archive/traces/plain.md", "text", "edited since")
    assert "verify --repair" in run(a, "verify", code=1).stderr
    assert "is kept as db/noema.damaged" in run(a, "verify", "--repair", code=None).stdout
    assert agree(a, b).keys() >= rich.keys()
    assert "edited since" in "".join(files(b).values())
    assert read(b, next(path for path in rich if path.endswith("log.md"))).endswith("0\na\nb\n")


def test_a_node_alone_keeps_its_sound_history_and_gains_no_divergence(tmp_path):
    with Cortex.init(tmp_path / "alone", "alone") as alone:
        trace = alone.add("Kiln", "one")
        for body in ("two", "three", "four"):
            alone.update(trace.id, body=body)
        before = files(alone)
        damage(alone, "UPDATE events SET header = 'junk' WHERE n = 3")
        assert alone.verify(repair=True)["ok"] and files(alone) == before
        history = [alone.get(trace.id, event["version"]).body for event in alone.events()]
        assert history == ["four", "two", "one"]
