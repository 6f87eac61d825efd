"""How traces move between the short, mid and long tiers."""

import pytest
from support import (
    agree,
    clock_off,
    configure,
    data,
    files,
    read,
    reasons,
    run,
    save,
    swap,
    until,
    use,
)

from noema_node import NoemaError
from noema_node.model.clock import DAY_MS


def tiers(cortex):
    return {trace.title: trace.tier for trace in cortex.list()}


def test_use_and_age_promote_a_trace_from_short_through_mid_to_long(a):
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


def test_recalls_edits_and_links_promote_and_an_agents_trace_needs_approval(a):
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


def test_existing_notes_are_not_promoted_for_their_links_or_dates(a):
    save(a, "old.md", "---\ncreated: 2020-01-01\n---\ntext")
    for name in "xyz":
        save(a, f"{name}.md", "[[old]]")
    assert a.consolidate()["changes"] == []
    use(a, "old.md")
    assert [len(a.consolidate()["changes"]) for _ in range(2)] == [1, 0]
