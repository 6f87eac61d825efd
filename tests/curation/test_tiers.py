import pytest
from support import (
    agree,
    chat_reply,
    clock_off,
    configure,
    data,
    files,
    free_port,
    read,
    reasons,
    run,
    save,
    swap,
    until,
)

from noema_node import NoemaError
from noema_node.model.clock import DAY_MS


def use(cortex, ref, times=3):
    for _ in range(times):
        cortex.get(ref)


def tiers(cortex):
    return {trace.title: trace.tier for trace in cortex.list()}


def test_a_clock_runs_through_short_mid_and_long(a):
    edited = a.add("Edited", "one")
    for made in (
        a.add("Fact"),
        a.add("Taste", type="preference"),
        a.add("Hearsay", source="agent"),
        edited,
    ):
        use(a, made.id)
    a.add("Unused")
    before, plan = files(a), data(a, "consolidate", "--dry-run")
    assert files(a) == before and [c["reason"] for c in plan["changes"]] == ["reads: 3"] * 3
    a.consolidate()
    mid = {"Fact": "mid", "Taste": "mid", "Edited": "mid", "Hearsay": "short", "Unused": "short"}
    with clock_off(13 * DAY_MS):
        a.append(edited.id, "two")
        assert a.consolidate()["changes"] == [] and tiers(a) == mid
    with clock_off(15 * DAY_MS):
        a.consolidate()
        assert tiers(a) == mid | {"Fact": "long"}
    with clock_off(400 * DAY_MS):
        a.consolidate()
    assert tiers(a) == mid | {"Fact": "long", "Edited": "long"}
    assert data(a, "memory", "promote", a.list(type="preference")[0].id)["tier"] == "long"
    assert data(a, "memory", "stats").items() >= {"short": 2, "mid": 0, "long": 3}.items()


def test_recalls_edits_and_links_count_and_a_person_vouches(a):
    edited, told = a.add("Edited"), a.add("Told", source="agent")
    for title in ("Recalled", "Linked", "Puffed"):
        a.add(title)
    for number in range(6):
        a.recall("recalled")
        a.append(edited.id, str(number))
        a.add(
            f"From {number}",
            "[[Linked]]" if number < 2 else "[[Puffed]]",
            source=None if number < 2 else "agent",
        )
    use(a, told.id)
    assert len(a.consolidate()["changes"]) == 3 and tiers(a)["Puffed"] == "short"
    a.accept(told.id)
    assert [change["id"] for change in a.consolidate()["changes"]] == [told.id]


def test_a_run_is_undone_by_its_id_and_not_made_again(a):
    save(a, "plain.md", "no frontmatter\r\n")
    use(a, "plain.md")
    before, name = files(a), data(a, "consolidate")["run"]
    assert "tier: mid" in read(a, "plain.md")
    run(a, "consolidate", "--undo", name)
    assert files(a) == before and a.consolidate()["changes"] == []
    assert "no run" in run(a, "consolidate", "--undo", name, code=1).stderr


def test_the_body_of_a_long_trace_cannot_change(a):
    trace = a.add("Law", "old\n")
    a.append(trace.id, "more")
    long = a.promote(trace.id, "long")
    for change in (
        lambda: a.append(trace.id, "x"),
        lambda: a.update(trace.id, body="x", base=trace.version),
        lambda: a.restore(trace.id, trace.version),
        lambda: a.write(trace.id, long.text.replace("long", "mid") + "x", base=long.version),
    ):
        with pytest.raises(NoemaError, match="long tier"):
            change()
    a.update(trace.id, tags=["fine"])
    swap(a, trace.path, "old", "new")
    assert "memory demote" in reasons(a, "held")
    run(a, "memory", "demote", trace.id)
    assert reasons(a, "held") == "" and (a.get(trace.id).body, a.get(trace.id).tier) == (
        "new\nmore\n",
        "mid",
    )


@pytest.mark.parametrize("to", ["mid", "long"])
def test_nodes_that_promote_at_once_do_not_diverge(a, b, to):
    refs = [a.add("Made").id, save(a, "plain.md", "text").name]
    agree(a, b)
    for ref in refs:
        b.promote(ref, to)
        use(a, ref)
    a.consolidate()
    assert len(agree(a, b)) == 2 and set(tiers(a).values()) == {to}


def test_a_running_node_consolidates_on_its_schedule(a, serve):
    use(a, a.add("Fact").id)
    configure(a, "consolidation", enabled=True, interval="100ms")
    serve(a)
    until(lambda: tiers(a) == {"Fact": "mid"})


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


def test_notes_that_were_brought_along_do_not_rise_by_their_links_or_dates(a):
    save(a, "old.md", "---\ncreated: 2020-01-01\n---\ntext")
    for name in "xyz":
        save(a, f"{name}.md", "[[old]]")
    assert a.consolidate()["changes"] == []
    use(a, "old.md")
    assert [len(a.consolidate()["changes"]) for _ in range(2)] == [1, 0]
