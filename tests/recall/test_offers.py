"""What an agent is given unasked."""

import pytest
from support import configure, ids, save

from noema_node import Cortex, Principal
from noema_node.api.vocabulary import project_of

HERE = "example.com/acme/kiln"


@pytest.fixture
def bot(a, stack):
    return stack.enter_context(Cortex(a.path, principal=Principal.agent("bot")))


@pytest.fixture
def memory(a):
    save(a, "Home/Wifi.md", "# Wifi password\n\nThe wifi password is on the fridge: hunter2.\n")
    save(a, "Home/Tests.md", "# Failing test\n\nThe blood test was failing to show anything.\n")
    a.add("Postgres everywhere", "We use Postgres.", type="decision", project="example.com/other")
    return {
        "database": a.add("SQLite over Postgres", "One file.", type="decision", project=HERE).id,
        "settle": a.add("Rounding", "Round last.", files=["src/settle.py"], project=HERE).id,
        "tests": a.add("Test data", "Each test adds its own rows.", project=HERE).id,
        "rebase": a.add("Rebase, never merge", "Keep it linear.", type="preference").id,
    }


def test_a_prompt_gets_this_projects_memory_and_general_preferences_only(bot, memory):
    for prompt, right in {
        "should we switch to postgres?": ["database"],
        "fix the bug in settle.py": ["settle"],
        "look at /home/me/kiln/src/settle.py:12": ["settle"],
        "rebase this on main": ["rebase"],
        "fix the failing test": [],
        "add a wifi password field": [],
        'NEAR( "x \0 * ' * 5000: [],
        "": [],
    }.items():
        assert ids(bot.offer(prompt, project=HERE)) == [memory[key] for key in right], prompt[:50]
    assert ids(bot.offer("should we switch to postgres?")) == []


def test_a_folder_or_cortex_that_the_user_names_is_offered_too(a, b, bot, memory):
    with Cortex(a.path, principal=Principal.agent(folders=["Home"])) as scoped:
        assert "hunter2" in scoped.offer("what is the wifi password?", project=HERE).text
        assert scoped.offer("should we switch to postgres?", project=HERE).text == ""
    teams = b.add("Kafka retention", "Seven days.").id
    assert ids(bot.offer("raise the kafka retention", project=HERE, also=[b])) == [teams]


def test_a_session_gets_a_trace_again_only_once_it_has_changed_or_was_cleared(a, bot, memory):
    def offered(session="one"):
        return ids(bot.offer("postgres, or rebase?", project=HERE, session=session))

    assert ids(bot.briefing(project=HERE, session="one")) == [memory["rebase"]]
    assert (offered(), offered()) == ([memory["database"]], [])
    assert len(offered("../two")) == 2
    a.append(memory["database"], "No server.")
    assert (offered(), offered()) == ([memory["database"]], [])
    assert ids(bot.briefing(project=HERE, session="one", resumed=True)) == []
    assert ids(bot.briefing(project=HERE, session="one")) == [memory["rebase"]]
    assert offered() == [memory["database"]]


def test_a_decision_that_was_replaced_leads_to_its_successor(a, bot, memory):
    new = a.add("LMDB", "Faster.", project=HERE, supersedes=[memory["database"]]).id
    assert ids(bot.offer("should we switch to postgres?", project=HERE)) == [new]


def handoff(cortex, day, branch, project=HERE):
    keys = f"id: 2026010{day}-h\ntags: [handoff]\nupdated: 2026-01-0{day}\nproject: {project}"
    save(
        cortex,
        f"{day}.md",
        f"---\n{keys}\nbranch: {branch}\n---\nDay {day}.\n\nThe rest of {day}.\n",
    )
    return f"2026010{day}-h"


def test_a_session_starts_with_its_branchs_handoff_and_a_line_on_the_others(a, bot):
    _, main, parser = handoff(a, 1, "main"), handoff(a, 2, "main"), handoff(a, 3, "parser")
    pack = bot.briefing(project=HERE, branch="main")
    assert ids(pack) == [main, parser]
    assert "rest of 2" in pack.text and "rest of 3" not in pack.text
    assert "branch parser" in pack.text
    assert ids(bot.briefing(project=HERE, branch="new")) == [parser, main]


def test_a_handoff_with_no_project_is_given_only_at_home_or_in_no_project(a, bot, home):
    loose = handoff(a, 1, "", project="")
    assert ids(bot.briefing(project=HERE)) == []
    assert ids(bot.briefing(project=project_of(home / "plain", or_folder=True))) == []
    assert ids(bot.briefing(project=project_of(home, or_folder=True))) == [loose]
    assert ids(bot.briefing()) == [loose]


def test_a_question_about_something_else_gets_no_handoff(a, bot):
    made = handoff(a, 1, "main")
    for question, wanted in (
        ("what am I doing wrong in this regex?", []),
        ("where are we downloading the fonts?", []),
        ("what have I done wrong here", []),
        ("where did I stop the server?", []),
        ("where were we?", [made]),
        ("what were we working on last week", [made]),
        ("continue where we left off", [made]),
    ):
        assert ids(bot.offer(question, project=HERE)) == wanted, question


@pytest.mark.parametrize("question", ["what was I working on", "Where did we leave off?"])
def test_asking_where_work_stands_gives_the_latest_handoffs(a, bot, question):
    older, newer = handoff(a, 1, "main"), handoff(a, 2, "main")
    handoff(a, 3, "main", "example.com/other")
    assert ids(bot.recall(question, project=HERE)) == [newer, older]
    assert ids(bot.offer(question, project=HERE)) == [newer]


def test_a_new_decision_names_the_one_that_it_may_replace(a, memory):
    def named(title, **more):
        return a.add(title, **{"type": "decision", "project": HERE, **more}).may_replace

    assert named("Log in JSON") == named("SQLite backups", project="example.com/other") == []
    assert named("We moved from SQLite to LMDB", type="note") == [memory["database"]]
    assert named("Leave SQLite", supersedes=[memory["database"]]) == []


def test_a_prompt_goes_to_the_model_only_when_that_is_asked_for(a, bot, memory, model_server):
    def embed(request):
        near = [any(w in text for w in ("Round", "a cent")) for text in request["input"]]
        return {"data": [{"embedding": [1, 3 * is_near]} for is_near in near]}

    server = model_server(embed)
    configure(a, "search", semantic_enabled=True, embedding_endpoint=server.url)
    assert (ids(bot.offer("off by a cent", project=HERE)), server.requests) == ([], [])
    configure(a, "search", in_hooks=True)
    assert ids(bot.offer("off by a cent", project=HERE)) == [memory["settle"]]
