"""A model's summary of related traces."""

import pytest
from support import chat_reply, configure, free_port, use


@pytest.fixture
def related(a):
    use(a, a.add("Other").id)
    return [a.add(f"Kiln {n}", f"firing {n}", tags=["kiln"]).id for n in range(3)]


def with_model(cortex, url):
    configure(cortex, "consolidation", llm_enabled=True, local_llm_endpoint=url, model_name="m")


def test_related_traces_are_distilled_once_into_a_pending_one(a, related, model_server):
    a.add("Kiln secret", "hush", tags=["kiln"], sensitivity="restricted")
    server = model_server(
        lambda _: chat_reply({"title": "Firings", "body": "There were three firings."})
    )
    with_model(a, server.url)
    assert len(a.consolidate(dry_run=True)["changes"]) == 2 and server.requests == []
    sources = [a.get(trace_id).text for trace_id in related]
    result = a.consolidate()
    made = a.get(result["changes"][1]["id"])
    assert (made.status, made.tier, made.derived_from) == ("pending", "mid", related)
    assert [a.get(trace_id).text for trace_id in related] == sources
    a.undo_consolidation(result["run"])
    assert a.get(made.id).area == "trash" and a.consolidate()["changes"] == []
    (request,) = server.requests
    assert request["response_format"]["type"] == "json_schema" and "hush" not in str(request)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (chat_reply("Sure! Here it is"), "not the JSON"),
        (chat_reply({"title": "T", "body": 7}), "not a title and a body"),
        (chat_reply({"title": "Loop", "body": "It is running. " * 40}), "repeats itself"),
        ({"error": "x"}, "not the JSON"),
        ("dead", "does not answer"),
        ("remote", "--allow-remote"),
    ],
)
def test_a_bad_model_skips_only_distillation(a, related, model_server, answer, words):
    other = {"dead": f"http://127.0.0.1:{free_port()}", "remote": "http://model.invalid"}
    with_model(a, other.get(str(answer)) or model_server(lambda _: answer).url)
    result = a.consolidate()
    assert [change["action"] for change in result["changes"]] == ["promote"]
    assert words in result["notes"][0] and a.list(status="pending") == []
