"""What a principal may do is the same through every method of `Cortex`."""

import inspect

import pytest
from support import agree, configure, files, save, swap

from noema_node import Cortex, NoemaError, NotFoundError, Principal
from noema_node.engine.access import Right

METHODS = {
    name: method
    for name, method in inspect.getmembers(Cortex, inspect.isfunction)
    if not name.startswith("_") and name not in ("close", "notes", "warnings")
}
# A value for each required argument.
ARGUMENTS = {
    "query": "zebra",
    "type": "workspace",
    "target": "json",
    "title": "zebra stripes",
    "content": "more",
    "claims": [],
}


def needing(*rights):
    return [name for name, method in METHODS.items() if getattr(method, "right", None) in rights]


def call(cortex, name, trace_id):
    given = {"id": trace_id, "ids": [trace_id], **ARGUMENTS}
    parameters = inspect.signature(getattr(cortex, name)).parameters.values()
    arguments = {
        p.name: given.get(p.name, "x") for p in parameters if p.default is p.empty or p.name == "id"
    }
    return getattr(cortex, name)(
        **arguments, **{"resolve": {"body": "new"}, "update": {"body": "new"}}.get(name, {})
    )


@pytest.fixture
def agent(a, stack):
    return lambda **limits: stack.enter_context(
        Cortex(a.path, principal=Principal.agent("bot", **limits))
    )


@pytest.fixture
def hidden(a, b):
    """A diverged, confidential trace, and a plain one that it links to and supersedes."""
    plain = a.add("Plain zebra", "A zebra, see [[Other]].\n", type="fact")
    trace = a.add(
        "Other",
        "zebra Quagga okapi [[Plain zebra]]\n",
        type="fact",
        sensitivity="confidential",
        supersedes=[plain.id],
        derived_from=[plain.id],
    )
    agree(a, b)
    swap(a, trace.path, "okapi", "okapi one")
    swap(b, trace.path, "okapi", "okapi two")
    agree(a, b)
    return a.get(trace.id), plain


def test_every_method_says_which_right_it_needs():
    assert sorted(needing(*Right)) == sorted(METHODS)


def test_an_agent_may_call_only_these():
    assert set(needing(Right.WRITE)) == {
        "add",
        "update",
        "append",
        "archive",
        "unarchive",
        "remove",
        "recover",
        "resolve",
        "submit_claims",
        "capture",
        "capture_audience",
    }
    assert set(needing(Right.READ)) == {
        "get", "list", "search", "similar", "successors", "events", "diff", "divergence", "lineage",
        "neighbors", "browse", "recall", "card", "export", "briefing", "peers", "identity",
        "sync_events", "offer", "log",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("limits", "rights"),
    [
        ({"max_sensitivity": "restricted"}, [Right.MANAGE]),
        ({"read_only": True}, [Right.WRITE, Right.MANAGE]),
    ],
)
def test_what_needs_a_right_that_it_lacks_is_refused(a, agent, limits, rights):
    trace, bot = a.add("Kiln"), agent(**limits)
    before = files(a)
    for name in needing(*rights):
        with pytest.raises(NoemaError, match="is refused: bot"):
            call(bot, name, trace.id)
    assert files(a) == before and len(a.events()) == 1


def test_a_trace_above_the_ceiling_does_not_exist_for_any_method(a, agent, hidden):
    (trace, _), bot, before = hidden, agent(), files(a)
    names = [
        n
        for n in needing(Right.READ, Right.WRITE)
        if "id" in inspect.signature(METHODS[n]).parameters
    ]
    assert {"update", "append", "resolve", "diff"} < set(names)
    for name in names:
        for ref in (trace.id, trace.id[:-2], trace.path, f"divergence--{trace.id}"):
            with pytest.raises(NotFoundError, match="There is no trace"):
                call(bot, name, ref)
    assert files(a) == before


def test_no_read_shows_text_from_above_the_ceiling(agent, hidden):
    (trace, plain), limited, trusted = hidden, agent(), agent(max_sensitivity="confidential")

    def answers(bot):
        found = {n: str(call(bot, n, plain.id)) for n in needing(Right.READ) if n != "divergence"}
        found["raised"] = str(bot.recall("zebra", max_sensitivity="restricted"))
        found["sync_events"] = str([event["payload"] for event in bot.sync_events()["events"]])
        return {n for n, said in found.items() if trace.id in said or "Quagga" in said}

    assert answers(limited) == set()
    assert answers(trusted) >= {
        "list",
        "search",
        "similar",
        "successors",
        "lineage",
        "neighbors",
        "browse",
        "recall",
        "card",
        "export",
        "sync_events",
        "raised",
    }
    with pytest.raises(NoemaError, match="is refused"):
        limited.events()


def test_a_version_that_was_more_sensitive_stays_hidden(a, agent):
    old = a.add("Pay", "Quagga\n", sensitivity="restricted")
    a.update(old.id, body="nothing\n", sensitivity="")
    bot = agent()
    assert bot.get(old.id).body == "nothing\n"
    for read in (lambda: bot.get(old.id, old.version), lambda: bot.diff(old.id)):
        with pytest.raises(NotFoundError, match="too sensitive"):
            read()


def test_a_held_file_of_a_hidden_trace_is_not_named(a, agent):
    save(a, "pay.md", "---\nsensitivity: restricted\n---\ntext\n")
    a.sync()
    save(a, "pay.md", b"\xff\xfe")
    with pytest.raises(NotFoundError, match="There is no trace"):
        agent().get("pay.md")


def test_the_ceiling_follows_the_settings_and_holds_in_a_second_cortex(a, b, agent, stack):
    own = a.add("Pay", sensitivity="confidential")
    other = b.add("Wages", "zebra", sensitivity="confidential")
    bot = agent()
    second = stack.enter_context(
        Cortex(b.path, principal=Principal.agent(max_sensitivity="restricted"))
    )
    assert bot.list() == []
    configure(a, "access", max_sensitivity="confidential")
    assert [trace.id for trace in bot.list()] == [own.id]
    assert not bot.recall("zebra", also=[second]).items
    with pytest.raises(NotFoundError):
        bot.get(other.id, also=[second])
    configure(b, "access", max_sensitivity="confidential")
    assert bot.get(other.id, also=[second]).body == "zebra"
    assert bot.recall("zebra", also=[second]).items


def test_an_agent_signs_its_own_traces_and_has_no_overrides(agent):
    bot = agent()
    made = bot.add("Kiln", author="someone", source="a book")
    assert made.author == "bot" and "source: agent" in made.text
    with pytest.raises(NoemaError, match="is refused"):
        bot.append(made.id, "x", allow_secret=True)
    with pytest.raises(NoemaError, match="is refused"):
        bot.resolve(made.id, text="reviewed: true")


def test_under_review_an_agent_only_proposes(a, agent):
    trace, bot = a.add("Kiln", "one\n"), agent()
    configure(a, "review", agent_writes=True)
    assert bot.add("New").status == "pending"
    proposals = bot.update(trace.id, body="two\n"), bot.append(trace.id, "three")
    assert [(p.amends, p.status, p.body) for p in proposals] == [
        (trace.id, "pending", "two\n"),
        (trace.id, "pending", "one\nthree\n"),
    ]
    for refused in (bot.archive, bot.remove, lambda i: bot.update(i, sensitivity="public")):
        with pytest.raises(NoemaError, match="Ask the user"):
            refused(trace.id)
    assert a.get(trace.id).text == trace.text
    assert [found.id for found in bot.list()] == [trace.id] and bot.list(status="pending") == []


def test_quarantined_text_does_not_reach_an_agent_through_a_write(a, agent):
    save(a, "bad.md", "---\nstatus: quarantined\n---\nQuagga\n")
    bot = agent()
    for reviewed in (False, True):
        configure(a, "review", agent_writes=reviewed)
        for reach in (bot.get, bot.diff, lambda ref: bot.append(ref, "more")):
            with pytest.raises(NotFoundError, match="no trace"):
                reach("bad.md")


def test_in_publish_mode_an_agent_over_http_cannot_write(a, agent):
    local, remote = agent(), agent(over_http=True)
    assert remote.may_write
    a.set_mode("publish")
    assert local.add("Kiln") and not remote.may_write


def test_an_agent_cannot_build_on_a_hidden_version_or_lower_a_level(a, agent):
    old = a.add("Pay", "Quagga\n", sensitivity="confidential")
    now, bot = a.update(old.id, body="nothing\n", sensitivity="internal"), agent()
    for change in ({"sensitivity": "internal"}, {"body": "Quagga\n"}, {"body": "a wrong guess\n"}):
        with pytest.raises(NotFoundError, match="too sensitive"):
            bot.update(old.id, base=old.version, **change)
    save(a, "bare.md", "text\n")
    for ref, change in (
        (old.id, {"sensitivity": "public"}),
        ("bare.md", {"body": "---\nsensitivity: public\n---\n"}),
    ):
        with pytest.raises(NoemaError, match="Lowering"):
            bot.update(ref, **change)
    assert a.get(old.id).version == now.version
    assert bot.update(old.id, sensitivity="restricted").text == ""


def test_quarantined_text_is_not_in_the_log_or_a_second_cortex_for_an_agent(a, b, agent):
    for cortex in (a, b):
        save(cortex, f"{cortex.name}.md", "---\nstatus: quarantined\n---\nQuagga\n")
        cortex.sync()
    assert "Quagga" in str(a.sync_events()) and "Quagga" not in str(agent().sync_events())
    with pytest.raises(NotFoundError, match="no trace"):
        agent().get("b.md", also=[b])
