"""Who reaches what capture keeps on this machine, and who is told of what it did not."""

import pytest
from sessions import ANSWER, ASKED, CAUSE
from support import configure, run, traces_of
from teams import invite

from noema_node import Cortex, NoemaError, NotFoundError, Principal


@pytest.fixture
def agent(a, stack):
    return lambda **limits: stack.enter_context(
        Cortex(a.path, principal=Principal.agent("bot", **limits))
    )


def captured(cortex, home, session="s1", prompt=ASKED, answer=ANSWER):
    return cortex.capture(session, event="stop", folder=home, prompt=prompt, answer=answer)


def test_a_local_principal_reads_and_changes_a_private_handoff(a, agent, home):
    invite(a)
    made, bot, events = captured(agent(), home), agent(), len(a.events())
    assert CAUSE in a.recall("settlement").text and CAUSE in bot.get(made).body
    assert "1 trace private to this machine: `noema list --cortex" in run(a, "status").stdout
    bot.append(made, "More.")
    assert "More." in a.update(made, title="Mine").body
    assert bot.archive(made).area == "archive" and a.remove(made).area == "trash"
    assert a.purge() == [made] and len(a.events()) == events


def test_the_cortexs_rules_for_agents_hold_in_the_private_one(a, agent, home):
    invite(a)
    made = captured(agent(), home)
    configure(a, "review", agent_writes=True)
    proposal = agent().append(made, "More.")
    assert proposal.amends == made and "More." in a.accept(proposal.id).body
    configure(a, "access", max_sensitivity="public")
    with pytest.raises(NotFoundError):
        agent().append(made, "More.")


def test_nothing_private_is_reached_over_http(a, agent, home):
    invite(a)
    made, remote = captured(agent(), home), agent(over_http=True)
    assert remote.private_path is None
    assert remote.recall("settlement").text == remote.briefing().text == ""
    with Cortex(a.private_path) as private:
        for reach in (
            lambda: remote.get(made),
            lambda: remote.append(made, "More."),
            lambda: remote.get(made, also=[private]),
            lambda: remote.recall("settlement", also=[private]),
            lambda: Cortex(a.private_path, principal=remote.principal),
            lambda: captured(remote, home, "s2"),
        ):
            with pytest.raises(NoemaError):
                reach()


def test_a_handoff_in_both_cortexes_is_archived_and_forgotten_in_both(a, agent, home):
    made = captured(agent(), home)
    invite(a)
    captured(
        agent(),
        home,
        prompt="Now the okapi parser",
        answer="I fixed the okapi parser, in okapi.py today.",
    )
    assert "okapi" in a.get(made).body
    a.archive(made)
    assert a.recall("settlement").text == ""
    assert a.forget(made) == made
    assert traces_of(a, "okapi") == traces_of(a, "settlement") == []


def test_a_forgotten_handoff_does_not_come_back_as_a_private_one(a, agent, home):
    a.forget(captured(agent(), home))
    invite(a)
    assert captured(agent(), home) is None


def test_a_token_comes_with_a_warning_of_the_handoffs_that_it_gives_away(a, agent, home):
    for folder in ("Work", "Home"):
        (a.folder / folder).mkdir()
        captured(agent(folders=[folder]), home, folder)
    a.add("By hand", tags=["handoff"])
    said = run(a, "share", "Work", "--host", "127.0.0.1", "--port", "1").stderr
    assert "guest will also get 1 handoff " in said and "noema forget ID" in said
    said = run(a, "invite", "--host", "127.0.0.1", "--port", "2").stderr
    assert "member will also get 2 handoffs" in said


def test_an_agent_that_reads_only_public_traces_captures_nothing(a, agent, home):
    said = run(a, "connect", "claude-code", "--max-sensitivity", "public").stdout
    hooks = (home / ".claude/settings.json").read_text()
    assert (
        "hooks that save are left out" in said and "SessionStart" in hooks and "Stop" not in hooks
    )
    with pytest.raises(NoemaError, match="Nothing was captured"):
        captured(agent(max_sensitivity="public"), home)
    assert a.list() == []
