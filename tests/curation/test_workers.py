"""Workers, which read new events and propose traces."""

import sys

from sessions import STEPS, TEST, session
from support import data, run

from noema_node.store.config import cortex_md

WORKER = """
import json, os, sys
for event in map(json.loads, sys.stdin):
    print(json.dumps({"title": "Saw " + event["title"], "derived_from": [event["trace_id"]]}))
print("noise")
sys.exit(os.path.exists("broken"))
"""


def test_a_worker_gets_each_event_at_least_once(a):
    with cortex_md.editing(a.path) as settings:
        settings["workers"] = [{"name": "echo", "command": [sys.executable, "-c", WORKER]}]
    a.add("One")
    a.add("Hidden", sensitivity="restricted")
    (a.path / "broken").touch()
    assert "same events again" in run(a, "worker", "echo", "--once", code=1).stderr
    (a.path / "broken").unlink()
    result = data(a, "worker", "echo", "--once")
    assert (result["events"], len(result["notes"])) == (1, 1)
    a.add("Two")
    assert data(a, "worker", "echo", "--once")["events"] == 1
    assert sorted(trace.title for trace in a.list(status="pending")) == ["Saw One", "Saw Two"]
    assert "scout" in run(a, "worker", "other", code=1).stderr


def test_the_scout_proposes_five_at_most_and_never_the_same(a, home):
    a.add("No chain here")
    assert data(a, "worker", "scout", "--once")["proposed"] == []
    session(
        a,
        home,
        [step for word in "abcdefg" for step in ((TEST, 1, f"KeyError: {word}"), *STEPS[2:])],
    )
    rounds = []
    for _ in range(3):
        rounds.append(data(a, "worker", "scout", "--once")["proposed"])
        for idea in rounds[-1]:
            a.reject(idea)
        a.add("Something new")
    assert [*map(len, rounds)] == [5, 2, 0]
    assert {item["state"] for item in a.evidence(rounds[0][0])} == {"verified"}
    a.forget(rounds[0][0])
    assert data(a, "worker", "scout", "--once")["proposed"] == []
