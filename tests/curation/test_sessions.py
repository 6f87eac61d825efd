"""Sessions of several turns: where their text goes, and what stays open."""

import pytest
from sessions import ANSWER, ASKED, CAUSE, agent, talk, tool, user, write
from support import files, repository, traces_of

from noema_node import Cortex, Principal
from noema_node.curation import handoff
from noema_node.recall import project

STEPS = "Implemented half of the rounding.\n\nNext steps: finish refunds, migrate old rows"
POST = "I wrote the post about quitting, in posts/quit.md, as a draft."


@pytest.fixture
def kiln(home):
    return repository(home / "kiln")


@pytest.fixture(params=["transcript", "no transcript"])
def turn(a, home, stack, request):
    bot, said = stack.enter_context(Cortex(a.path, principal=Principal.agent("bot"))), {}

    def turn(folder, prompt, answer, edit="", session="s1"):
        edits = [tool("Edit", {"file_path": f"{folder}/{edit}"})] * bool(edit)
        said.setdefault(session, []).extend(talk(user(prompt), *edits, agent(answer), cwd=folder))
        file = write(home / f"{session}.jsonl", said[session])
        given = {"transcript": file} if request.param == "transcript" else {"prompt": prompt}
        return bot.capture(session, event="stop", folder=folder, answer=answer, **given)

    return turn


def test_a_session_that_has_been_in_a_folder_that_opted_out_saves_no_more(a, turn, kiln, home):
    (secret := home / "deal").mkdir()
    (secret / ".noema-no-capture").touch()
    turn(secret, "Value the okapi deal please", ANSWER)
    assert turn(kiln, ASKED, ANSWER) is None
    assert a.capture("other", event="stop", folder=kiln, transcript=home / "s1.jsonl") is None
    assert a.import_from("transcript", home / "s1.jsonl", apply=True)["traces"] == []
    assert files(a) == {} and traces_of(a, "okapi") == []


def test_reading_a_file_in_a_folder_that_opted_out_is_touching_it(a, kiln, home):
    (home / "deal").mkdir()
    (home / "deal/.noema-no-capture").touch()
    read = tool("Read", {"file_path": str(home / "deal/terms.md")})
    file = write(home / "t.jsonl", talk(user(ASKED), read, agent(ANSWER), cwd=kiln))
    assert a.capture("s", event="stop", folder=kiln, transcript=file) is None


def test_each_project_of_a_session_gets_only_its_own_turns(a, turn, kiln, home):
    blog = repository(home / "blog", "https://example.com/blog")
    first, second = turn(kiln, ASKED, ANSWER), turn(blog, "Now write my post", POST, "quit.md")
    assert (
        turn(kiln / "src", "Round the fees too", "I changed the fees as well, in fees.py.") == first
    )
    assert (a.get(first).project, a.get(second).project) == (project.of(kiln), project.of(blog))
    assert CAUSE in a.get(first).body and "post" not in a.get(first).text
    assert POST in a.get(second).body and "ettlement" not in a.get(second).text
    found = a.import_from("transcript", home / "s1.jsonl", apply=True)["traces"]
    imported = {t.project: t.body for t in (a.get(one["id"]) for one in found)}
    assert {name: (CAUSE in body, POST in body) for name, body in imported.items()} == {
        project.of(kiln): (True, False),
        project.of(blog): (False, True),
    }


def open_in(trace):
    return trace.body.partition("## Open\n\n")[2].partition("\n\n")[0].strip()


def test_open_steps_stay_until_a_turn_does_or_replaces_them(a, turn, kiln):
    turn(kiln, "Look at the rounding first", "I added a test of the rounding, in test_jpy.py.")
    turn(kiln, "Implement the rounding", STEPS, "jpy.py")
    for n in range(7):
        turn(
            kiln, f"fix typo {n} in README", f"I fixed typo {n} in the README, under install.", "R"
        )
    trace = a.get(
        turn(kiln, "ok commit it please", "Committed as abc1234 on main with all the changes.")
    )
    assert open_in(trace) == "- finish refunds\n- migrate old rows"
    assert "## Concluded\n\nI fixed typo 6" in trace.body
    turn(
        kiln,
        "now the refunds please",
        "Refunds are rounded as the payments are, at last.",
        "jpy.py",
    )
    assert open_in(a.get(trace.id)) == "- migrate old rows"
    turn(kiln, "What is left to do?", "The rows can stay as they are.\n\nNext steps:\n- Release")
    assert open_in(a.get(trace.id)) == "- Release"


def test_sessions_that_changed_nothing_neither_hide_nor_retire_work(a, turn, kiln, monkeypatch):
    monkeypatch.setattr(handoff, "KEPT_FOR_A_BRANCH", 1)
    work = turn(kiln, "Implement the rounding", STEPS, "jpy.py")
    for name in ("one", "two"):
        last = turn(
            kiln,
            "What does git stash do?",
            "`git stash` puts your uncommitted changes away.",
            session=name,
        )
    here = {"project": project.of(kiln)}
    pack = a.briefing(**here, branch=project.branch_of(kiln))
    assert [item["id"] for item in pack.items] == [work, last] and "finish refunds" in pack.text
    assert [item["id"] for item in a.offer("where were we?", **here).items] == [work]


def body_of(cortex, home, *parts):
    file = write(home / "t.jsonl", talk(*parts))
    return cortex.get(cortex.capture("s", event="stop", folder=home, transcript=file)).body


EDIT = tool("Edit", {"file_path": "/nowhere/repo/settle.py"})
PASS = tool("Bash", {"command": "pytest"}, "3 passed")


def test_work_that_was_tested_is_not_called_unfinished(a, home):
    body = body_of(a, home, user(ASKED), agent("Let me write it."), EDIT, PASS)
    assert "Not finished" not in body and "## Passed\n\n- `pytest`: 3 passed" in body


def test_an_offer_is_open_and_so_is_one_that_was_just_accepted(a, home):
    said = user(ASKED), EDIT, agent("It was in /nowhere/repo/settle.py. Want me to commit the fix?")
    body = body_of(a, home, *said)
    assert "Offered, and not done: commit the fix" in body and "/nowhere" not in body
    assert "agreed to this: commit the fix" in body_of(a, home, *said, user("yes please"))


def test_a_request_at_the_end_of_a_paste_is_kept(a, home):
    assert ASKED in body_of(a, home, user("A line of the log. " * 200 + ASKED), agent(ANSWER))


def test_a_slip_that_the_next_edit_mends_is_no_gotcha(a, home):
    failed = tool("Bash", {"command": "pytest"}, "Exit code 1\nNameError: re\n1 failed", True)
    file = write(home / "t.jsonl", talk(user(ASKED), EDIT, failed, EDIT, PASS, agent(ANSWER)))
    assert [t["title"] for t in a.import_from("transcript", file)["traces"]] == [
        f"Session: {ASKED}"
    ]
