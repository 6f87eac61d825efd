"""A first index and a catch-up hand work to another process, and get the same results."""

import os
import signal
import subprocess
import sys

import pytest
from support import Forger, place, save, sync, tree, until

from noema_node.engine import helper_process, receive_events
from noema_node.model import limits
from noema_node.store.index import entries, indexer

pytestmark = pytest.mark.skipif(os.cpu_count() == 1, reason="One core gets no helper.")
TEXTS = [
    "---\nid: 20260329-n{0}\ntitle: Kiln {0}\ntags: [clay]\nagents: [codex]\n---\nSee [[n1]].\n",
    "---\ntitle: [broken\n---\nDie Häuser sind nicht für uns, mark{0}.\n",
    "# 窯 {0}\r\n\r\n#glaze parseHeader\r\n",
]


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


def test_what_a_helper_analyses_is_what_verify_expects(a, b, monkeypatch):
    monkeypatch.setattr(limits, "WORTH_A_HELPER", 8)
    for number in range(12):
        save(a, f"n{number}.md", TEXTS[number % 3].format(number))
    with monkeypatch.context() as here:
        for module in (entries, indexer, receive_events):
            here.setattr(module, "analyse", None)
        a.sync()
        place(a, "n2.md").write_text("A second version.\n")
        a.sync()
        sync(b, a)
    assert tree(a.path / "traces") == tree(b.path / "traces")
    for cortex in (a, b):
        assert cortex.verify()["ok"]
        assert [hit.path for hit in cortex.search("Haus mark4")][:1] == ["traces/n4.md"]


def test_a_helper_lets_no_wrong_signature_through(a, monkeypatch):
    monkeypatch.setattr(limits, "WORTH_A_HELPER", 2)
    other = Forger()
    events = [other.event(name) for name in ("first", "second", "third")]
    events[1]["signature"] = events[0]["signature"]
    keys = {}
    incoming, _ = receive_events.unpack(events, keys, verify=True)
    receipt = receive_events.receive(a._engine, incoming, "a peer")
    assert (receipt.stored, [*receipt.refused.values()]) == (1, ["its signature is wrong"])
    assert [*keys] == [incoming[0].event.stream]


def test_work_goes_on_when_the_helper_dies_or_cannot_start(monkeypatch):
    first = helper_process.run(os.getpid)
    assert first != os.getpid()
    os.kill(first, signal.SIGKILL)
    until(lambda: helper_process.run(os.getpid) not in (first, os.getpid()))
    with pytest.raises(ValueError, match="invalid literal"):
        helper_process.run(int, "kiln")
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    assert helper_process.run(os.getpid) == os.getpid()


def test_a_helper_ends_when_it_is_idle(monkeypatch):
    monkeypatch.setattr(helper_process, "_IDLE_SECONDS", 0)
    pid = helper_process.run(os.getpid)
    until(lambda: has_ended(pid))


def test_a_helper_of_another_installation_is_not_used(monkeypatch):
    monkeypatch.setattr(helper_process, "_helper", None)
    monkeypatch.setattr(helper_process, "_INSTALLED", "earlier")
    assert helper_process.run(os.getpid) == os.getpid()


def test_a_helper_ends_with_a_parent_that_is_killed():
    script = (
        "import os; from noema_node.engine import helper_process as helper\n"
        "print(helper.run(os.getpid), flush=True); os.kill(os.getpid(), 9)"
    )
    pid = int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE).stdout)
    until(lambda: has_ended(pid))
