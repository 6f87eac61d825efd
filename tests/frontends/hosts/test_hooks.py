"""The hooks that `noema connect` installs for Claude Code."""

import json
import shlex
import subprocess

import pytest
from clients import sdk
from mcp import StdioServerParameters
from support import NOEMA, repository, run

from noema_node.frontends.hosts import connect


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
    start, prompt = (shlex.split(hooks[name][-1]["hooks"][0]["command"]) for name in connect.HOOKS)
    said = hook(start, cwd=str(repo), source="startup")
    assert "with tabs" in said and "lacks tests" in said
    assert "Began" not in said and "Elsewhere" not in said
    assert "frozen clock" in hook(
        prompt, cwd=str(repo), prompt="Why is the login test flaky again?"
    )
    assert hook(prompt, cwd=str(repo), prompt="Rename the button on the login page to Enter") == ""
    run(None, "connect", "claude-code", "--remove")
    assert json.loads(settings.read_text()) == {"hooks": {"SessionStart": [theirs]}}


@pytest.mark.parametrize(
    "arguments", ["hook", "hook x --wrong", "--cortex nowhere hook session-start"]
)
def test_a_hook_never_blocks_the_prompt(arguments):
    assert hook([*NOEMA, *arguments.split()], prompt="x") == ""
