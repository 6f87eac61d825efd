"""Claims and workers. The session's facts are: F1 request, F2 grep, F3 failure, F4 edit, F5 pass."""

import json
import sys

import pytest
from clients import raw_stdio
from sessions import FAILURE, STEPS, TEST, claude, write
from support import chat_reply, configure, data, run

from noema_node.curation import claims
from noema_node.store.config import cortex_md


def session(cortex, home, steps=STEPS):
    path = write(home / "s.jsonl", claude(steps))
    return cortex.import_from("transcript", path, apply=True)["traces"][0]["id"]


def claim(kind, facts, text="The expiry was compared without a time zone.", **more):
    return {"kind": kind, "text": text, "facts": facts.split(), **more}


def test_a_supported_claim_is_admitted_beside_an_unsupported_one(a, home):
    observation = session(a, home)
    sent = [
        claim("solution", "F3 F4 F5", outcome="passed"),
        claim("verification", "F4", "It works."),
    ]
    with raw_stdio(a) as tools:
        good, bad = tools("submit_claims", id=observation, claims=json.dumps(sent))["claims"]
        assert (
            tools("submit_claims", id=observation, claims=sent[:1])["claims"][0]["category"]
            == "duplicate"
        )
        assert "no facts" in tools.refused("submit_claims", id=good["id"], claims=sent)
    assert bad == {"admitted": False, "category": "unsupported_outcome"}
    made = a.get(good["id"])
    assert (made.status, made.derived_from, good["label"]) == ("pending", [observation], "inferred")
    assert {item["state"] for item in a.evidence(made.id)} == {"verified"}


@pytest.mark.parametrize(
    ("sent", "verdict"),
    [
        (claim("problem", "F3"), "observed"),
        (claim("verification", "F5"), "observed"),
        (claim("Root cause", "F3 F4"), "inferred"),
        (claim("lesson", "F1"), "uncertain"),
        (claim("lesson", ""), "no_evidence"),
        (claim("lesson", "F3 F99"), "unknown_fact"),
        (claim("verification", "F3"), "contradicted"),
        (claim("solution", "F4", "Now all tests pass."), "unsupported_outcome"),
        (claim("failed_attempt", "F5"), "contradicted"),
        (claim("solution", "F3 F4", "Editing auth.py fixed it."), "contradicted"),
        (claim("problem", "F3", "The value passed to it is naive."), "observed"),
        (claim("rumour", "F3"), "malformed"),
        ("text", "malformed"),
    ],
)
def test_each_claim_gets_a_label_or_a_category(a, home, sent, verdict):
    (result,) = claims.submit(a._engine, session(a, home), [sent], "test")["claims"]
    assert verdict == result.get("label", result.get("category"))


def test_a_later_failure_counts_against_a_pass_that_is_cited(a, home):
    observation = session(a, home, [*STEPS, (TEST, 1, FAILURE)])
    assert (
        claims.submit(a._engine, observation, [claim("verification", "F5")], "t")["claims"][0][
            "category"
        ]
        == "contradicted"
    )


def test_the_configured_model_gets_redacted_facts_and_stays_local(a, home, model_server):
    observation = session(a, home)
    server = model_server(lambda _: chat_reply({"claims": [claim("problem", "F3"), 7]}))
    configure(a, "consolidation", local_llm_endpoint="https://model.invalid/v1")
    assert "--allow-remote" in run(a, "claims", observation, code=1).stderr
    configure(a, "consolidation", local_llm_endpoint=server.url)
    assert [c["admitted"] for c in data(a, "claims", observation)["claims"]] == [True, False]
    assert "F3 [test failed" in str(server.requests) and "q7Zx" not in str(server.requests)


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
