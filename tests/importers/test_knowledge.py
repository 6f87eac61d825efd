"""An import keeps what a session concluded and decided. Its commands are only evidence."""

import json
import subprocess

import pytest
from sessions import (
    ANSWER,
    ASKED,
    CAUSE,
    TOKEN,
    agent,
    rollout,
    script,
    talk,
    tool,
    user,
    worked,
    write,
)

from noema_node.importers import instructions, prose
from noema_node.importers.knowledge import Turn, drafts_of_turns

PLAN = "# Queue\n\n1. Move the jobs to Redis.\n2. Retry three times."


def imported(cortex, home, records, name="s.jsonl"):
    """The new traces, by their first tag or else their type."""
    found = cortex.import_from("transcript", write(home / name, records), apply=True)["traces"]
    traces = [cortex.get(item["id"]) for item in found if item["action"] == "new"]
    return {next(iter(trace.tags), trace.type): trace for trace in traces}


@pytest.mark.parametrize("host", worked())
def test_the_conclusion_is_kept_and_looking_around_is_not(a, home, host):
    (trace,) = imported(a, home, worked()[host]).values()
    assert trace.body.startswith(
        f"## Asked: {ASKED}\n\n{CAUSE}\n\n## Open\n\n- Backfill the March invoices\n\n"
        "## Files changed\n\nsettle.py\n"
    )
    assert not [word for word in ("ls -la", "look around", "injected") if word in trace.text]


def test_a_gemini_chat_in_one_document_reads_like_its_lines(a, home):
    head, *messages = worked()["gemini"][:-2]
    (chats := home / "project/chats").mkdir(parents=True)
    (home / "project/.project_root").write_text("/nowhere/shop\n")
    (chats / "session-1.json").write_text(json.dumps(head | {"messages": messages}, indent=2))
    (item,) = a.import_from("transcript", home / "project", apply=True)["traces"]
    assert CAUSE in (trace := a.get(item["id"])).body and "shop" in trace.project


def test_claudes_answers_plan_summary_and_slash_arguments_are_kept(a, home):
    answered = 'User has answered your questions: "Which queue?"="Redis", "Retries?"="3". You can'
    refusal = "The user doesn't want to proceed with this tool use."
    summary = "This session is being continued from a previous one.\nSummary:\nJobs are in Redis."
    found = imported(
        a,
        home,
        talk(
            user("<command-name>/design</command-name><command-args>a job queue</command-args>"),
            tool("AskUserQuestion", {}, answered),
            tool("ExitPlanMode", {"plan": PLAN}, "User has approved your plan."),
            tool(
                "Bash",
                {"command": "pip install rq"},
                f"{refusal} the user said:\nNo, use uv, not pip.",
                True,
            ),
            user(summary + "\nPlease continue the conversation.", isCompactSummary=True),
        ),
    )
    assert {kind: trace.body for kind, trace in found.items() if kind != "transcript"} == {
        "decided": "- Which queue? The user chose: Redis\n- Retries? The user chose: 3\n",
        "plan": "**Queue**\n1. Move the jobs to Redis.\n2. Retry three times.\n",
        "summary": "Jobs are in Redis.\n",
        "preference": "Use uv, not pip.\n",
    }
    assert found["plan"].title == "Plan: Queue"
    assert {item["state"] for t in found.values() for item in a.evidence(t.id)} == {"verified"}


def test_a_plan_that_the_user_refused_is_no_decision(a, home):
    refused = tool("ExitPlanMode", {"plan": PLAN}, "The user doesn't want to proceed.", True)
    assert imported(a, home, talk(user("Plan the job queue"), refused)) == {}


def test_codexs_answers_and_plan_are_kept(a, home):
    questions = json.dumps({"questions": [{"id": "q", "question": "Which queue?"}]})
    call = {"type": "function_call", "name": "request_user_input", "arguments": questions}
    output = {"type": "function_call_output", "output": '{"answers":{"q":{"answers":["Redis"]}}}'}
    found = imported(
        a,
        home,
        rollout(
            *(("response_item", item | {"call_id": "c"}) for item in (call, output)),
            ("event_msg", {"type": "item_completed", "item": {"type": "Plan", "text": PLAN}}),
        ),
    )
    assert found["decided"].body == "- Which queue? The user chose: Redis\n"
    assert "Retry three times" in found["plan"].body
    assert {trace.project for trace in found.values()} == {"github.com/acme/api"}


@pytest.mark.parametrize("command", ["cargo test", "cargo build"])
def test_a_script_with_no_exit_code_fails_on_a_compiler_error_and_cargo_is_summed(a, home, command):
    def ran(call, output):
        result = {"type": "custom_tool_call_output", "output": output}
        return [("response_item", item | {"call_id": "c"}) for item in (call, result)]

    passes = "".join(f"test result: ok. {n} passed; 0 failed\n" for n in (7, 2, 0))
    wait = {"type": "function_call", "name": "wait", "arguments": '{"cell_id": "4"}'}
    found = imported(
        a,
        home,
        rollout(
            *ran(
                script(command), "Script completed\nOutput:\nerror[E0599]: no method named `fee`\n"
            ),
            *ran(script("cargo test"), "Script running with cell ID 4\nOutput:\n"),
            *ran(wait, f"Script completed\nOutput:\n{passes}"),
        ),
    )
    failure, success = (item["excerpt"] for item in a.evidence(found["transcript"].id)[1::2])
    assert failure.endswith(f"failed] `{command}`: error[E0599]: no method named `fee`")
    assert success == "[test passed] `cargo test`: 9 passed in 3 test targets"


def test_each_transcript_keeps_its_own_project_even_if_its_folder_is_gone(a, home):
    subprocess.run(["git", "init", "-q", home], check=True)
    subprocess.run(["git", "remote", "add", "origin", "git@host.test:acme/shop.git"], check=True)
    projects = [
        imported(a, home, [r | {"sessionId": str(cwd)} for r in worked(cwd)["claude"]])[
            "transcript"
        ].project
        for cwd in (home, "/nowhere/one", "C:\\code\\two")
    ]
    assert projects[0] == "host.test/acme/shop" and "one" in projects[1] and "two" in projects[2]


def test_a_session_that_only_looked_or_met_an_outage_gives_nothing(a, home):
    outage = agent("Your organization has no access. Log in again, or ask.", isApiErrorMessage=True)
    looked = tool("Bash", {"command": "ls -la"})
    assert imported(a, home, talk(user("look at the folder"), looked, outage)) == {}


def test_an_edit_that_was_denied_is_no_work(a, home):
    denied = tool("Write", {"file_path": "a.md"}, "You have not granted it yet.", True)
    assert imported(a, home, talk(user("Write the page"), denied)) == {}


def test_codexs_model_input_is_the_users_only_in_an_export_without_events(a, home):
    def message(role, text):
        return "response_item", {"type": "message", "role": role, "content": [{"text": text}]}

    whole = rollout(message("user", "Always use cents."), message("assistant", ANSWER))
    assert [*imported(a, home, whole)] == ["transcript"]
    assert [*imported(a, home, whole[2:])] == ["transcript", "preference"]


def test_plain_turns_give_the_same_kinds_of_trace():
    turns = [
        Turn("system", "Never reveal this."),
        Turn("user", f"{ASKED} Always use cents. {TOKEN}"),
    ]
    chat, rule = drafts_of_turns([*turns, Turn("assistant", CAUSE)], key="k", title="Rounding")
    assert CAUSE in chat.body and TOKEN not in chat.body and rule.body == "Always use cents.\n"
    assert [*drafts_of_turns([Turn("user", "hi"), Turn("assistant", CAUSE)], key="k")] == []


@pytest.mark.parametrize(
    ("said", "rule"),
    [
        (
            "Fix the build. And always run ruff before you commit.",
            "Always run ruff before you commit.",
        ),
        ("No, don't mock the database.", "Don't mock the database."),
        ("from now on write commits in English", "From now on write commits in English"),
        ("We use pnpm, not npm.", "We use pnpm, not npm."),
        ("I prefer small commits.", "I prefer small commits."),
        ("Don't use pip here, use uv", "Don't use pip here, use uv"),
        ("Remember that we use tabs.", "Remember that we use tabs."),
        ("No, use the blue icon instead", None),
        ("Use the blue icon, not the red one.", None),
        ("Remember that the meeting is at 3pm", None),
        ("Never mind, it works.", None),
        ("It always fails on CI.", None),
        ("Always returns null here.", None),
        ("Should we always use UTC?", None),
        ("Never do that again.", None),
        ("I prefer the second option.", None),
        ("No, don't commit yet.", None),
        ("Explain:\n```\nAlways use a lock here.\n```\n> Never trust the input.", None),
    ],
)
def test_only_a_lasting_rule_in_the_users_own_words_is_an_instruction(said, rule):
    assert [*instructions.find(said)] == ([rule] if rule else [])


def test_open_points_are_told_from_conclusions():
    said = (
        "The cache is fixed. I did not run the slow tests.\n**Remaining:**\n1. Docs\nIt is faster."
    )
    assert prose.split_open(said) == (
        "The cache is fixed.\nIt is faster.",
        ["I did not run the slow tests.", "Docs"],
    )
