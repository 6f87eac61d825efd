"""An old index is rebuilt in batches, and the cortex stays in use meanwhile."""

import signal
import subprocess
import sys

import pytest
from release import Node
from support import agree, files, read, save, traces_of, until

from noema_node import Cortex, NotFoundError, Principal
from noema_node.engine import write_path
from noema_node.store.index import batches, entries, outdated

INCOMPLETE = "The index is being rebuilt, so this may be incomplete."
KILLED = """
import os, sys
from noema_node import Cortex
from noema_node.store.index import batches
batches.TRACES = 2
Cortex(sys.argv[1], progress=lambda what, done, total: done >= 6 and os.kill(os.getpid(), 9)).sync()
"""


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "TRACES", 2)


@pytest.fixture
def old(a, monkeypatch):
    """Twelve notes, indexed by rules that cut other passages and spell words differently."""
    for number in range(12):
        save(
            a,
            f"n{number}.md",
            f"---\nid: 20260329-n{number:02}\n---\nKiln mark{number}x.\n\nGlaze.\n",
        )
    with monkeypatch.context() as rules:
        rules.setattr(outdated, "_rules", lambda: "6 stemmer 0")
        plain = entries.passage_rows
        rules.setattr(entries, "searchable", lambda row: (row[0], row[1].replace("Kiln", "Oven")))
        rules.setattr(entries, "passage_rows", lambda *of: [*plain(*of), ("", "odd")])
        a.sync()
    return a


@pytest.fixture
def hurried(old, stack):
    return stack.enter_context(Cortex(old.path, max_wait=5))


def found(cortex, word):
    return {hit.id[9:] for hit in cortex.search(word, limit=50)}


def progress(cortex):
    warnings = cortex.status(scan=False)["warnings"]
    return [warning["reason"] for warning in warnings if warning["path"] == "index"]


def test_a_read_that_may_not_wait_warns_and_one_that_may_finishes(old, hurried, stack):
    before = files(old)
    assert len(found(hurried, "glaze")) == 12 and len(found(hurried, "kiln")) == 2
    assert hurried.warnings() == [INCOMPLETE] and "Glaze" in hurried.recall("odd glaze").text
    assert progress(old) == ["it is being rebuilt, and 2 of 12 traces are done"]
    steps = []
    patient = stack.enter_context(Cortex(old.path, progress=lambda *step: steps.append(step)))
    assert len(found(patient, "kiln")) == 12 and not found(patient, "odd oven")
    assert steps == [("Indexing", done, 12) for done in (2, 4, 6, 8, 10)]
    assert not (patient.warnings() or progress(old)) and files(old) == before
    assert old.verify()["findings"] == []


def test_a_trace_that_is_written_before_its_turn_is_rebuilt_then(old, hurried, b):
    hurried.append("20260329-n00", "By a command.")
    save(old, "n1.md", read(old, "n1.md") + "\nBy an editor.\n")
    assert found(hurried, "kiln") == {"n00", "n01", "n10", "n11"}
    assert found(hurried, "odd") == {f"n{number:02}" for number in range(2, 10)}
    assert agree(old, b)["traces/n0.md"].endswith("By a command.\n")
    assert old.verify()["findings"] == []


def test_erasure_before_its_turn_leaves_nothing(old, hurried):
    assert traces_of(hurried, "mark3x")
    hurried.forget("20260329-n03")
    assert progress(old) and not traces_of(hurried, "mark3x")
    assert "n03" not in found(hurried, "odd") and old.verify()["findings"] == []


def test_other_writers_get_in_between_batches(old, hurried, stack):
    def write(*_):
        hurried.add("Between", "Written meanwhile.")

    with Cortex(old.path, progress=write) as patient:
        assert len(found(patient, "meanwhile")) == 5
    assert old.verify()["findings"] == []


def test_a_batch_is_bounded_by_bytes_too(old, monkeypatch):
    monkeypatch.setattr(batches, "BYTES", 1)
    write_path.finish_pending_work(old._engine)
    assert progress(old) == ["it is being rebuilt, and 1 of 12 traces are done"]


def test_it_goes_on_after_a_kill_in_a_node(old, serve):
    killed = subprocess.run([sys.executable, "-c", KILLED, old.path], timeout=60)
    assert killed.returncode == -signal.SIGKILL
    assert progress(old) == ["it is being rebuilt, and 6 of 12 traces are done"]
    serve(old)
    until(lambda: not progress(old))
    assert len(found(old, "kiln")) == 12 and old.verify()["findings"] == []


def test_another_stemmer_starts_it(a, monkeypatch):
    a.add("Kiln", "Fires at dawn.")
    assert not outdated.is_index_old(a._engine.db)
    monkeypatch.setattr("Stemmer.version", lambda: "99")
    monkeypatch.setattr(outdated, "_rules", outdated._rules.__wrapped__)
    assert outdated.is_index_old(a._engine.db)


def test_rows_of_the_first_release_are_closed_to_agents_until_they_are_rebuilt(tmp_path, stack):
    release = stack.enter_context(Node.released(tmp_path / "old")).init()
    save(release, "a.md", "---\nid: 20260329-a-closed\nagents: [other]\n---\nKiln.\n")
    for name in "bcdef":
        save(release, f"{name}.md", f"---\nid: 20260329-{name}-open\n---\nKiln.\n")
    release.run("sync")
    agent = stack.enter_context(Cortex(release.path, principal=Principal.agent(), max_wait=5))
    with pytest.raises(NotFoundError):
        agent.get("20260329-a-closed", peek=True)
    assert found(agent, "kiln") == {"e-open", "f-open"} and INCOMPLETE in agent.warnings()
    assert agent.get("20260329-b-open").body.strip() == "Kiln."
    with pytest.raises(NotFoundError):
        agent.get("20260329-a-closed")
    assert release.upgrade().verify()["findings"] == []
    assert found(agent, "kiln") == {f"{name}-open" for name in "bcdef"}
