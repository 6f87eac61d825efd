"""What the hooks save of a session, and who gets it."""

import os
import subprocess
import tracemalloc

import pytest
from sessions import ANSWER, ASKED, CAUSE, TOKEN, agent, talk, tool, user, worked, write
from support import agree, configure, data, files, run, swap, traces_of
from teams import invite

from noema_node import Cortex, Principal
from noema_node.curation import handoff
from noema_node.importers import records
from noema_node.model import clock
from noema_node.recall import project

LATER = "The March invoices are backfilled, and their totals match the ledger."


@pytest.fixture
def repo(home):
    subprocess.run(["git", "init", "-q", "-b", "rounding", home / "shop"], check=True)
    return home / "shop"


@pytest.fixture
def hook(a, repo):
    """Capture as a hook does: for an agent, with the cortex opened anew."""

    def hook(session="s1", event="stop", said=None, principal=None, **given):
        given |= {"transcript": write(repo.parent / "t.jsonl", said)} if said else {}
        with Cortex(a.path, principal=principal or Principal.agent("bot")) as cortex:
            return cortex.capture(session, event=event, folder=repo, **given)

    return hook


@pytest.mark.parametrize("host", worked())
def test_a_peer_starts_with_the_handoff_of_each_hosts_transcript(a, b, hook, repo, host):
    trace = a.get(hook(said=worked(repo)[host]))
    assert trace.body == (
        f"## Asked\n\n- {ASKED}\n\n## Concluded\n\n{CAUSE}\n\n"
        "## Open\n\n- Backfill the March invoices\n\n## Files changed\n\nsettle.py\n"
    )
    assert (trace.type, trace.tags, trace.author) == ("observation", ["handoff"], "bot")
    assert "branch: rounding" in trace.text and "shop" in trace.project and len(files(a)) == 1
    agree(a, b)
    assert CAUSE in b.briefing(project=trace.project).text


def test_one_handoff_is_updated_in_place_and_only_when_something_changed(a, hook, repo):
    said = worked(repo)["claude"]
    first = hook(said=said[:-1], answer=ANSWER)
    for event, flushed in (
        ("pre-compact", said[:-1]),
        ("session-end", said),
        ("session-end", None),
    ):
        hook(event=event, said=flushed)
    assert len(a.events()) == 1 and CAUSE in a.get(first).body
    assert hook(said=said + talk(user("Now backfill the invoices")), answer=LATER) == first
    body = a.get(first).body
    assert LATER in body and CAUSE in body and "## Open" not in body and len(files(a)) == 1


def test_with_no_transcript_the_turns_and_the_summary_add_up(a, hook, home):
    (unknown := home / "unknown.jsonl").write_text('{"some": "other host"}\n')
    hook(prompt=f"{ASKED} My token is {TOKEN}", answer=ANSWER, transcript=unknown)
    hook(
        event="post-compact",
        summary="<summary>Cents everywhere.\nPending tasks:\n- Audit</summary>",
    )
    assert "## Open\n\n- Audit" in a.get(a.list()[0].id).body
    body = a.get(
        hook(prompt="Now backfill the invoices", answer=LATER, transcript=home / "no")
    ).body
    assert all(text in body for text in (ASKED, "[redacted]", LATER, "Cents everywhere."))
    assert traces_of(a, "q7zx") == []


def test_a_failing_test_and_an_unfinished_list_are_open(a, hook):
    todos = [
        {"content": "Round once", "status": "completed"},
        {"content": "Docs", "status": "pending"},
    ]
    said = talk(
        user(ASKED),
        tool("Write", {"file_path": "/home/me/.claude/plans/x.md"}),
        tool("TodoWrite", {"todos": todos}),
        agent("The total looks wrong."),
        tool("Bash", {"command": "pytest"}, "Exit code 1\nE   KeyError: 'fee'\n1 failed", True),
    )
    assert a.get(hook(event="session-end", said=said)).body.partition("## Open\n\n")[2] == (
        "- Still fails: `pytest`: KeyError: 'fee'\n"
        f"- Not finished: {ASKED} The agent last said: The total looks wrong.\n- Docs\n"
    )


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("hi", "Hello! What would you like to work on in this project today?"),
        ("what is 2 + 2", "4"),
        ("hi there how are you", "Hello! I am doing well. What would you like to work on today?"),
        ("say hello to me", "Hello! How can I help you with your project today?"),
        ("what time is it in Tokyo?", "It is about half past two in the afternoon in Tokyo."),
        ("what was I working on?", ANSWER),
    ],
)
def test_a_trivial_session_saves_nothing(a, hook, prompt, answer):
    assert hook(said=talk(user(prompt), agent(answer))) is None and files(a) == {}


def test_the_users_edits_outlast_later_updates(a, hook):
    trace = a.get(hook(prompt=ASKED, answer=ANSWER))
    swap(a, trace.path, CAUSE, "It was the tax table.")
    hook(prompt="Now backfill the invoices", answer=LATER)
    hook(
        prompt="And tell the accountants", answer="The accountants have a message about the totals."
    )
    body = a.get(trace.id).body
    assert body.count("It was the tax table.") == 1 and "accountants have" in body
    assert CAUSE not in body


@pytest.mark.parametrize("how", ["archive", "remove", "forget"])
def test_a_handoff_that_the_user_put_away_stays_away(a, hook, how):
    getattr(a, how)(hook(prompt=ASKED, answer=ANSWER))
    hook(prompt="Now backfill the invoices", answer=LATER)
    assert a.list() == []


def test_a_rule_is_proposed_once_and_not_again_after_it_is_rejected(a, hook):
    hook(prompt="Always use uv for installs.", answer="OK.")
    (rule,) = a.list(status="pending")
    assert (rule.type, rule.title) == ("preference", "Always use uv for installs.")
    a.reject(rule.id)
    hook("s2", prompt="From now on, use uv for installs!")
    assert a.list(status="pending") == []
    hook("s3", prompt="Never use uv for installs.")
    assert len(a.list(status="pending")) == 1


def test_old_handoffs_retire_and_one_comes_back_with_its_session(a, hook, monkeypatch):
    monkeypatch.setattr(handoff, "KEPT_FOR_A_BRANCH", 2)
    own = a.add("Mine", "By hand.", tags=["handoff"]).id
    first, *rest = (hook(f"s{n}", prompt=ASKED, answer=ANSWER) for n in range(3))
    assert {trace.id for trace in a.list()} == {own, *rest}
    assert a.get(hook("s0", prompt="Now backfill the invoices", answer=LATER)).area == "active"
    now = clock.now_ms()
    monkeypatch.setattr(clock, "now_ms", lambda: now + (handoff.DAYS + 2) * clock.DAY_MS)
    assert CAUSE not in a.briefing(project=a.get(first).project).text
    last = hook("s9", prompt=ASKED, answer=ANSWER)
    assert {trace.id for trace in a.list()} == {own, last}


def test_a_project_or_the_environment_can_opt_out(a, hook, repo, monkeypatch):
    (marker := repo / ".noema-no-capture").touch()
    hook(prompt=f"{ASKED} Always use cents.", answer=ANSWER)
    marker.unlink()
    monkeypatch.setenv("NOEMA_CAPTURE", "off")
    hook("s2", prompt=f"{ASKED} Always use cents.", answer=ANSWER)
    assert files(a) == {} and traces_of(a, "settlement") == []


def test_a_handoff_waits_where_agents_writes_are_reviewed(a, hook):
    configure(a, "review", agent_writes=True)
    trace = a.get(hook(prompt=ASKED, answer=ANSWER))
    assert trace.status == "pending"
    a.accept(trace.id)
    hook(prompt="Now backfill the invoices", answer=LATER)
    assert a.get(trace.id).body == trace.body


def test_once_there_is_a_team_new_text_stays_private_and_is_reviewed_there(a, hook):
    hook(prompt=ASKED, answer=ANSWER)
    assert a.private_path is None and "no peers" in a.capture_audience()
    invite(a)
    events = len(a.events())
    hook(prompt="Backfill the invoices. Always use cents.", answer=LATER)
    assert len(a.events()) == events and "cents" not in str(files(a))
    assert "only with --share-capture" in a.capture_audience()
    (rule,) = data(a, "review", "list")
    run(a, "review", "accept", rule["id"])
    text = a.briefing(project=rule["project"]).text
    assert LATER in text and "Always use cents." in text
    assert CAUSE in a.get(hook("s2", prompt="Always use cents.", answer=ANSWER, share=True)).body
    assert data(a, "review", "list") == []


def test_a_guest_gets_no_captured_text_and_a_peer_is_named(a, hook):
    (a.folder / "client").mkdir()
    (a.folder / "client/brief.md").write_text("A brief.\n")
    run(a, "share", "client", "--host", "127.0.0.1", "--port", "1")
    run(a, "federation", "add-peer", "desk", "http://127.0.0.1:1")
    limited = Principal.agent("bot", folders=["client"])
    hook(prompt=ASKED, answer=ANSWER, principal=limited)
    assert CAUSE not in str(files(a)) and a.private_path
    with Cortex(a.path, principal=limited) as cortex:
        assert "syncs to desk, the guests of the folder client" in cortex.capture_audience(True)


@pytest.mark.parametrize("filler", [b"x" * 1000, b'{"type": "progress"}\n' * 50])
def test_only_the_ends_of_a_long_transcript_are_read(a, hook, repo, monkeypatch, filler):
    monkeypatch.setattr(records, "HEAD_BYTES", 5000)
    monkeypatch.setattr(records, "TAIL_BYTES", 5000)
    failed = talk(tool("Bash", {"command": "pytest"}, "Exit code 1\n1 failed", True))
    start = write(repo / "t.jsonl", worked(repo)["claude"] + failed).read_bytes()
    hook(transcript=repo / "t.jsonl")
    end = write(
        repo / "t.jsonl", talk(user("Now backfill the invoices"), agent(LATER))
    ).read_bytes()
    (repo / "t.jsonl").write_bytes(start + filler * 10_000 + b"\n" + end)
    tracemalloc.start()
    found = hook(transcript=repo / "t.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(text in a.get(found).body for text in (ASKED, LATER, "settle.py")) and peak < 2e6
    assert "Still fails" not in a.get(found).body


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs FIFOs")
def test_a_transcript_that_is_no_file_is_not_opened(a, hook, home):
    os.mkfifo(home / "pipe")
    for path in (home / "pipe", home, os.devnull, "nul\0"):
        assert CAUSE in a.get(hook(transcript=path, prompt=ASKED, answer=ANSWER)).body


def test_a_restored_backup_has_the_private_handoffs_and_keeps_them_private(a, hook, tmp_path):
    invite(a)
    found = hook(prompt=ASKED, answer=ANSWER)
    a.backup(tmp_path / "backup.tar.gz")
    with Cortex.restore_backup(tmp_path / "backup.tar.gz", tmp_path / "restored") as restored:
        assert restored.list() == []
        with Cortex(restored.private_path) as private:
            assert CAUSE in private.get(found).body


def test_forgetting_a_handoff_erases_the_turns_that_it_was_made_from(a, hook):
    made = hook(prompt="Why does the okapi parser fail?", answer=ANSWER)
    assert traces_of(a, "okapi")
    a.forget(made)
    assert not traces_of(a, "okapi")


def test_an_agents_folders_hold_in_the_private_cortex_too(a, repo, stack):
    def agent(path, folder):
        return stack.enter_context(Cortex(path, principal=Principal.agent(folders=[folder])))

    invite(a)
    turn = {"prompt": "Why does the parser fail?", "answer": ANSWER}
    agent(a.path, "Work").capture("one", event="stop", folder=repo, **turn)
    for folder, count in (("Work", 1), ("Home", 0)):
        assert len(agent(a.path, folder).briefing(project=project.of(repo)).items) == count


def test_what_a_host_writes_in_the_users_place_is_no_request_and_no_rule(a, hook):
    plan = "Implement the following plan:\n\n# Fix the rounding\n\nAlways use cents."
    notice = "<task-notification>done</task-notification>\nRead the output file."
    edit = tool("Edit", {"file_path": "a.py", "new_string": "x"})
    made = a.get(hook(said=talk(user(plan), edit, agent(ANSWER), user(notice), agent(LATER))))
    assert "Implement the plan: Fix the rounding" in made.body and "output file" not in made.body
    assert a.list(status="pending") == []
