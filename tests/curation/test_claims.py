"""Claims about a transcript whose facts are: F1 request, F2 grep, F3 failure, F4 edit, F5 pass."""

import json

import pytest
from clients import raw_stdio
from sessions import FAILURE, STEPS, TEST, session
from support import chat_reply, configure, data, run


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
    (result,) = a.submit_claims(session(a, home), [sent])["claims"]
    assert verdict == result.get("label", result.get("category"))


def test_a_later_failure_counts_against_a_pass_that_is_cited(a, home):
    observation = session(a, home, [*STEPS, (TEST, 1, FAILURE)])
    (result,) = a.submit_claims(observation, [claim("verification", "F5")])["claims"]
    assert result["category"] == "contradicted"


def test_the_configured_model_gets_redacted_facts_and_stays_local(a, home, model_server):
    observation = session(a, home)
    server = model_server(lambda _: chat_reply({"claims": [claim("problem", "F3"), 7]}))
    configure(a, "consolidation", local_llm_endpoint="https://model.invalid/v1")
    assert "--allow-remote" in run(a, "claims", observation, code=1).stderr
    configure(a, "consolidation", local_llm_endpoint=server.url)
    assert [c["admitted"] for c in data(a, "claims", observation)["claims"]] == [True, False]
    assert "F3 [test failed" in str(server.requests) and "q7Zx" not in str(server.requests)
