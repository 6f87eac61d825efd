import json
import shlex
import subprocess
import tomllib

import pytest
from clients import sdk
from hypothesis import given
from hypothesis import strategies as st
from mcp import StdioServerParameters
from support import NOEMA, data, repository, run

from noema_node.frontends.hosts import connect, jsonc

JSON = '\ufeff// mine\r\n{\r\n\t"KEY": {\r\n\t\t"other": {"command": "a // b"} // why\r\n\t},\r\n\t"x": [1,],\r\n}\r\n'  # noqa: E501
TOML = '# mine\nmodel = "x"\n\n[mcp_servers.other]  # why\ncommand = "a"\n'


@pytest.mark.parametrize("host", connect.HOSTS)
def test_connect_keeps_the_rest_and_can_be_undone(a, host):
    file, key = connect.HOSTS[host].user_file(), connect.HOSTS[host].key
    old, parse = (
        (TOML, tomllib.loads) if host == "codex" else (JSON.replace("KEY", key), jsonc.loads)
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(old.encode())
    assert "noema" in run(a, "connect", host, "--dry-run").stdout
    assert file.read_bytes().decode() == old

    report = data(a, "connect", host, "--read-only")
    new = file.read_bytes().decode()
    servers = parse(new)[key]
    assert servers.keys() == {"other", "noema"} and "mine" in new and "why" in new
    assert servers["noema"]["args"][-4:] == ["serve", "--cortex", str(a.path), "--read-only"]
    with open(report["files"][0]["backup"], "rb") as backup:
        assert backup.read().decode() == old
    assert data(a, "connect", host, "--read-only")["files"] == []

    run(a, "connect", host, "--remove")
    assert file.read_bytes().decode().rstrip() == old.rstrip()


@pytest.mark.parametrize(
    "content", [b"{broken", b"[]", b'{"mcpServers": 3}', "{}".encode("utf-16")]
)
def test_a_config_that_cannot_be_read_is_left_alone(a, home, content):
    (home / ".claude.json").write_bytes(content)
    assert "Nothing was changed" in run(a, "connect", "claude-code", code=1).stderr
    assert (home / ".claude.json").read_bytes() == content and not (home / ".claude").exists()


KEYS = st.sampled_from(["a", "b", '"', "//", ","])
VALUES = st.recursive(
    st.integers() | KEYS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6
)


@given(
    st.dictionaries(KEYS, VALUES),
    KEYS,
    VALUES | st.none(),
    st.sampled_from([None, 2]),
    st.booleans(),
)
def test_put_changes_one_value(settings, key, value, indent, comments):
    text = json.dumps(settings, indent=indent).replace("\n", " // c\n" if comments else "\n")
    wanted = {k: v for k, v in (settings | {key: value}).items() if v is not None}
    changed = jsonc.put(text, [key], value)
    assert (jsonc.loads if comments else json.loads)(changed) == wanted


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


@pytest.mark.parametrize(
    "old",
    [
        '[mcp_servers.a]\ncommand = "a"\n[tui]\nx = 1\n[mcp_servers.b]\ncommand = "b"\n',
        'mcp_servers.gh.command = "x"\nmodel = "a"',
        '[mcp_servers.noema]\ncommand = "old"\n[mcp_servers.noema.env]\nA = "1"\n\n# work\n[p]\n',
    ],
)
def test_any_layout_of_toml_keeps_its_settings_and_comments(a, home, old):
    (file := home / ".codex/config.toml").parent.mkdir()
    file.write_text(old)
    before = tomllib.loads(old)
    ours = before["mcp_servers"].pop("noema", {})
    run(a, "connect", "codex")
    entry = tomllib.loads(file.read_text())["mcp_servers"]["noema"]
    assert "serve" in entry["args"] and entry.get("env") == ours.get("env")
    run(a, "connect", "codex", "--remove")
    assert {"mcp_servers": {}} | tomllib.loads(file.read_text()) == before
    assert file.read_text().count("#") == old.count("#")
