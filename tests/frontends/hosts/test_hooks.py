"""The hooks that `noema connect` installs, run as each host runs them."""

import json
import os
import shlex
import subprocess
from contextlib import ExitStack

import pytest
from clients import sdk
from mcp import StdioServerParameters
from support import NOEMA, repository, run, save

from noema_node.api.vocabulary import MESSAGE_BYTES
from noema_node.frontends.hosts import connect, hook_messages


def hook(command, **message):
    result = subprocess.run(command, input=json.dumps(message), text=True, capture_output=True)
    assert result.returncode == 0
    return result.stdout


def test_what_connect_installs_for_claude_code_works(home, tmp_path):
    theirs = {"hooks": [{"type": "command", "command": "echo hi"}]}
    (home / ".claude").mkdir()
    settings = home / ".claude/settings.json"
    settings.write_text(json.dumps({"hooks": {"SessionStart": [theirs]}}))
    run(None, "connect", "claude-code")
    entry = json.loads((home / ".claude.json").read_text())["mcpServers"]["noema"]
    repo = repository(tmp_path / "repo")
    server = StdioServerParameters(command=entry["command"], args=entry["args"], cwd=repo)
    with sdk(server) as tools:
        tools("create_trace", title="Tabs", type="preference", body="Indent with tabs.")
        tools("create_trace", title="Earlier", tags=["handoff"], body="Began the parser.")
        tools("create_trace", title="Later", tags=["handoff"], body="The parser lacks tests.")
        tools("create_trace", title="Theirs", tags=["handoff"], body="Elsewhere.", project="x")
        tools("create_trace", title="Flaky login test", body="It needs a frozen clock.")

    hooks = json.loads(settings.read_text())["hooks"]
    start, prompt = (
        shlex.split(hooks[name][-1]["hooks"][0]["command"])
        for name in ("SessionStart", "UserPromptSubmit")
    )
    said = hook(start, cwd=str(repo), source="startup")
    assert "with tabs" in said and "lacks tests" in said
    assert "Began" not in said and "Elsewhere" not in said
    assert "frozen clock" in hook(
        prompt, cwd=str(repo), prompt="Why is the login test flaky again?"
    )
    assert (
        hook(prompt, cwd=str(repo), prompt="Rename the button on the login page to Enter") == "{}"
    )
    run(None, "connect", "claude-code", "--remove")
    assert json.loads(settings.read_text()) == {"hooks": {"SessionStart": [theirs]}}


@pytest.mark.parametrize(
    "arguments", ["hook", "hook x --wrong", "--cortex nowhere hook session-start"]
)
def test_a_hook_never_blocks_the_prompt(arguments):
    assert hook([*NOEMA, *arguments.split()], prompt="x") == ""


ASKED = "Why does the export job time out on large orders?"
ANSWER = "The timeout came from an unindexed join on order_lines, and I have added the index."


def fire(host, event, **message):
    """Run an installed hook in this process, and parse its answer."""
    words = connect.installed(host, None).hooks[event][len(connect.program()) :]
    return json.loads(run(None, *words, input=json.dumps(message)).stdout)


def turn(host, repo):
    """The messages in which a host tells of one turn."""
    if host == "cursor":
        base = {"conversation_id": "one", "workspace_roots": [str(repo)], "cursor_version": "3"}
        return [base | {"prompt": ASKED}, base | {"text": ANSWER}]
    base = {"session_id": "one", "cwd": str(repo), "transcript_path": str(repo.parent / "chat")}
    if host == "gemini":
        prompt = f"<hook_context>What Noema said.</hook_context>\n\n{ASKED}"
        return [base | {"prompt": prompt, "prompt_response": ANSWER, "timestamp": "2026"}]
    if host == "vscode":
        said = [("user.message", ASKED), ("assistant.message", ANSWER), ("assistant.message", "")]
        lines = (json.dumps({"type": kind, "data": {"content": text}}) for kind, text in said)
        (repo.parent / "chat").write_text("\n".join([*lines, '{"type": "torn']))
        return [base | {"timestamp": "2026"}]
    return [base | {"prompt": ASKED, "last_assistant_message": ANSWER}]


@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini", "cursor", "vscode"])
def test_the_next_session_starts_with_the_last_ones_handoff(a, host, tmp_path):
    repo = repository(tmp_path / "repo")
    run(a, "connect", host)
    for message in turn(host, repo):
        assert fire(host, "stop", **message) == ({"continue": True} if host == "cursor" else {})
    (saved,) = a.list()
    assert saved.author == host and "What Noema said" not in a.get(saved.id).body
    place = {"workspace_roots": [str(repo)]} if host == "cursor" else {"cwd": str(repo)}
    said = fire(host, "session-start", session_id="two", **place)
    if host != "cursor":
        assert said["hookSpecificOutput"]["hookEventName"] == "SessionStart"
    context = said.get("additional_context") or said["hookSpecificOutput"]["additionalContext"]
    assert ASKED in context and ANSWER in context


@pytest.mark.parametrize("share", [False, True])
def test_in_a_team_a_handoff_is_shared_only_if_asked_and_is_read_either_way(a, share, tmp_path):
    a.invite(host="127.0.0.1")
    run(a, "connect", "codex", *["--share-capture"] * share)
    (message,) = turn("codex", repository(tmp_path / "repo"))
    fire("codex", "stop", **message)
    assert len(a.list()) == share
    assert ANSWER in str(fire("codex", "session-start", session_id="two", cwd=message["cwd"]))


def test_a_briefing_is_repeated_after_a_compaction_and_not_on_resuming(a):
    a.add("Tabs", "Indent with tabs.", type="preference")
    run(a, "connect", "codex")
    sources = ("startup", "resume", "compact")
    said = [fire("codex", "session-start", session_id="one", source=source) for source in sources]
    assert ["with tabs" in str(answer) for answer in said] == [True, False, True]


def test_hooks_keep_to_the_agents_folder(a):
    for folder in ("Work", "Home"):
        save(a, f"{folder}/rule.md", f"---\ntype: preference\n---\nA rule for {folder}.")
    run(a, "connect", "gemini", "--folder", "Work")
    said = str(fire("gemini", "session-start"))
    assert "rule for Work" in said and "Home" not in said


@pytest.mark.parametrize("sign", ["timestamp", "cursor_version"])
def test_an_editor_gets_nothing_from_the_hooks_of_claude_code(a, sign):
    a.add("Tabs", "Indent with tabs.", type="preference")
    run(a, "connect", "claude-code")
    assert fire("claude-code", "session-start") != {}
    assert fire("claude-code", "session-start", **{sign: "1"}) == {}


def test_the_first_releases_command_lines_still_print_plain_text(a):
    a.add("Tabs", "Indent with tabs.", type="preference")
    said = run(a, "hook", "session-start", "--max-sensitivity", "internal", input="{}").stdout
    assert "with tabs" in said and not said.startswith("{")


def test_fields_of_the_wrong_type_count_as_absent():
    sent = {"cwd": 1, "session_id": [], "workspace_roots": [None], "prompt": "half \ud83d"}
    message = hook_messages.parse(sent)
    assert (message.folder, message.session, message.prompt) == (".", "", "half ?")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_hook_ends_well_with_valid_output_whatever_it_meets(a, b, tmp_path):
    """The cases run at once, since several have to wait for the hook to give up."""
    os.mkfifo(tmp_path / "chat")
    (message,) = turn("codex", repository(tmp_path / "repo"))
    whole = json.dumps(message).encode()
    # The options, the input, whether the input ends, and what the hook says of it.
    cases = [
        (["stop", "--wrong"], b"{}", True, "--wrong"),
        (["stop", "--cortex", "nowhere"], b"{}", True, "nowhere"),
        (["stop"], b"\xff[", True, "Expecting value"),
        (["stop"], b'{"prompt": "' + b"x" * 2 * MESSAGE_BYTES, True, "too large"),
        (["session-end"], b'{"cwd": ', False, "gave up"),
        (["session-end", "--cortex", b.path], whole, True, "gave up"),
        (["stop"], whole, False, ""),
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with b._engine.locked(), ExitStack() as stack:
        started = []
        for words, sent, ends, _ in cases:
            command = [*NOEMA, "--cortex", a.path, "hook", *words, "--agent=codex"]
            started.append(process := stack.enter_context(subprocess.Popen(command, **pipes)))
            process.stdin.write(sent)
            process.stdin.close() if ends else process.stdin.flush()
        for process, (words, _, _, problem) in zip(started, cases, strict=True):
            assert (process.wait(60), process.stdout.read()) == (0, b"{}"), words
            said = process.stderr.read().decode()
            assert problem in said and bool(problem) == bool(said), words
    assert len(a.list()) == 1
