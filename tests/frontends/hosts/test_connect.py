"""`noema connect` edits a host's settings, and keeps the rest of them."""

import json
import re
import shlex
import tomllib

import pytest
from support import data, run

from noema_node.frontends.hosts import check, connect, jsonc, shell
from noema_node.frontends.hosts.catalog import HOSTS, READING

JSON = '\ufeff// mine\r\n{\r\n\t"KEY": {\r\n\t\t"other": {"command": "a // b"} // why\r\n\t},\r\n\t"x": [1,],\r\n}\r\n'  # noqa: E501
TOML = '# mine\nmodel = "x"\n\n[mcp_servers.other]  # why\ncommand = "a"\n'


@pytest.mark.parametrize("host", HOSTS)
def test_connect_keeps_the_rest_and_can_be_undone(a, host):
    file, key = HOSTS[host].servers.user(), HOSTS[host].key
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
    wanted = ["serve", "--cortex", str(a.path), "--agent", host, "--read-only"]
    wanted += ["--workspace", "${workspaceFolder}"] * (host in ("cursor", "vscode"))
    assert servers["noema"]["args"][-len(wanted) :] == wanted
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


HOOKED = [host for host in HOSTS if HOSTS[host].hooks]


@pytest.mark.parametrize("host", HOOKED)
def test_hooks_come_and_go_among_the_users_own_and_their_comments(a, host):
    hooks = HOSTS[host].hooks
    theirs = {"type": "command", "command": "log-it noema hook stop"}
    listed = json.dumps({"hooks": [theirs]} if hooks.grouped else theirs)
    old = (
        f'{{\n  "version": 1,\n  "hooks": {{\n    "{hooks.names["stop"]}": [\n'
        f"      // before\n      {listed} // after\n    ]\n  }}\n}}\n"
    )
    (file := hooks.place.user()).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(old)
    report = data(a, "connect", host, "--folder", "Work/", "--share-capture")
    assert report["capture"] and report["saves"] == a.capture_audience(True)
    found = connect.installed(host, None)
    assert found.hooks.keys() == hooks.names.keys() and found.values("--folder") == ["Work"]
    for event, words in found.hooks.items():
        options = ["--cortex", str(a.path), "--agent", host, "--folder", "Work"]
        options += ["--share-capture"] * (event not in READING)
        assert words == [*connect.program(), "hook", event, *options]
    assert data(a, "connect", host, "--folder", "Work", "--share-capture")["files"] == []
    for flag in ("--no-capture", "--read-only"):
        assert not data(a, "connect", host, flag)["capture"]
        assert connect.installed(host, None).hooks.keys() == hooks.names.keys() & READING
    run(a, "connect", host, "--remove")
    assert file.read_text().replace(',\n  "mcpServers": {\n  }', "") == old


def test_the_first_releases_entries_are_upgraded_where_they_stand(a, home):
    options = ["--cortex", str(a.path)]
    entry = {"command": "/old/noema", "args": ["serve", *options], "env": {"A": "1"}}
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"noema": entry}}))
    line = shlex.join(["/old/python", "-P", "-m", "noema_node", "hook", "session-start", *options])
    ours, theirs = ({"type": "command", "command": c, "timeout": 7} for c in (line, "date"))
    groups = [{"hooks": [ours, theirs]}, {"hooks": [ours]}]
    (settings := home / ".claude/settings.json").parent.mkdir()
    settings.write_text(json.dumps({"hooks": {"SessionStart": groups}}))
    said = run(a, "connect", "claude-code", "--check", code=1).stdout
    assert "earlier release" in said and "/old/noema does not start" in said

    assert a.capture_audience() in run(a, "connect", "claude-code").stdout
    (group,) = json.loads(settings.read_text())["hooks"]["SessionStart"]
    upgraded, kept = group["hooks"]
    assert "--agent claude-code" in upgraded["command"] and upgraded["timeout"] == 7
    assert kept == theirs
    assert json.loads((home / ".claude.json").read_text())["mcpServers"]["noema"]["env"] == {
        "A": "1"
    }


def test_each_host_gets_its_own_units_limits_and_approvals(a, home):
    assert "/hooks" in run(a, "connect", "codex").stdout
    assert "Trust each folder" in run(a, "connect", "gemini").stdout
    assert "/mcp" in run(a, "connect", "claude-code", "--project").stdout
    run(a, "connect", "cursor")
    codex, gemini, cursor = (
        json.loads((home / name).read_text())
        for name in (".codex/hooks.json", ".gemini/settings.json", ".cursor/hooks.json")
    )
    assert codex["hooks"]["SessionEnd"][0]["hooks"][0]["timeout"] == 3
    assert gemini["hooks"]["AfterAgent"][0]["hooks"][0]["timeout"] == 10_000
    assert cursor["version"] == 1 and cursor["hooks"]["afterAgentResponse"][0]["timeout"] == 10


def test_variables_that_a_host_would_withhold_are_named_and_never_copied(a, home, monkeypatch):
    monkeypatch.setenv("NOEMA_MODEL_KEY", "hunter2")
    monkeypatch.setenv("GEMINI_CLI_HOME", str(home / "elsewhere"))
    run(a, "connect", "codex")
    run(a, "connect", "gemini")
    codex = (home / ".codex/config.toml").read_text()
    gemini = (home / "elsewhere/.gemini/settings.json").read_text()
    assert "NOEMA_MODEL_KEY" in tomllib.loads(codex)["mcp_servers"]["noema"]["env_vars"]
    passed = json.loads(gemini)["mcpServers"]["noema"]["env"]
    assert passed == {"NOEMA_MODEL_KEY": "$NOEMA_MODEL_KEY"} and "hunter2" not in codex + gemini


def test_the_packaged_claude_desktop_is_given_the_file_that_it_reads(a, home, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(home))
    (folder := home / "Packages/Claude_abc/LocalCache/Roaming/Claude").mkdir(parents=True)
    report = data(a, "connect", "claude-desktop")
    assert [file["path"] for file in report["files"]] == [
        str(folder / "claude_desktop_config.json")
    ]
    assert not report["capture"]


@pytest.mark.parametrize(
    "words",
    [
        "gemini --folder $HOME",
        "cursor --folder ${env:HOME}",
        "codex --folder ../out",
        "codex --no-capture --share-capture",
        "codex --check --remove",
    ],
)
def test_a_connection_that_would_not_mean_what_was_asked_changes_nothing(a, words):
    host, *options = words.split()
    assert run(a, "connect", host, *options, code=None).exit_code
    assert not HOSTS[host].servers.user().exists()


@pytest.mark.parametrize("powershell", [False, True])
def test_a_hooks_words_survive_its_shell(powershell):
    words = [r"C:\Program Files\noema.exe", "hook", "it's", "it’s", "$(x) `y` %z%; &", "007", "@a"]
    line = shell.join(words, powershell=powershell)
    assert shell.split(line, powershell=powershell) == words
    if powershell:
        quoted = "'it''s' 'it’’s' '$(x) `y` %z%; &' '007' '@a'"
        assert line == rf"& 'C:\Program Files\noema.exe' hook {quoted}"


def test_joining_names_the_agents_left_behind_and_the_command_that_moves_them(a, b, tmp_path):
    run(b, "connect", "codex", "--folder", "Work", "--share-capture")
    run(b, "connect", "gemini", "--no-capture")
    a.add_bucket("store", (tmp_path / "bucket").as_uri())
    token = a.invite(bucket="store")["token"]
    said = run(None, "join", token, "--name", "new", "--path", tmp_path / "the team").stderr
    moves = re.findall(r"still uses the cortex .* run `noema (.*)`", said)
    assert len(moves) == 2
    for move in moves:
        run(None, *shlex.split(move))
    codex, gemini = connect.installed("codex", None), connect.installed("gemini", None)
    assert codex.values("--cortex") == gemini.values("--cortex") == [str(tmp_path / "the team")]
    assert codex.values("--folder") == ["Work"] and "--share-capture" not in codex.hooks["stop"]
    assert (*gemini.hooks,) == READING


def test_a_check_tries_the_server_and_each_hook_and_saves_nothing(a, home):
    assert "noema connect vscode" in run(a, "connect", "vscode", "--check", code=1).stdout
    run(a, "connect", "vscode")
    checks = data(a, "connect", "vscode", "--check")["checks"]
    assert [c["name"] for c in checks] == ["settings", "server", *READING, "stop", "pre-compact"]
    assert re.fullmatch(r"It lists \d+ tools.", checks[1]["detail"]) and a.list() == []


def test_a_check_names_each_fault(a, home):
    run(a, "connect", "gemini", "--no-capture")
    file = home / ".gemini/settings.json"
    text = file.read_text().replace(str(a.path), str(home / "gone"))
    text = jsonc.put(
        jsonc.put(text, ["hooksConfig", "enabled"], False), ["hooks", "BeforeAgent"], None
    )
    file.write_text(text)
    report = data(a, "connect", "gemini", "--check", code=1)
    faults = {c["name"]: c["detail"] for c in report["checks"] if not c["ok"]}
    assert "hooksConfig.enabled" in faults["settings"]
    assert "gone" in faults["server"] and "gone" in faults["session-start"]
    assert "not installed" in faults["user-prompt-submit"]


def test_a_check_runs_no_program_that_came_with_a_project(a, home):
    entry = {"command": "touch", "args": [str(home / "ran")]}
    (home / ".mcp.json").write_text(json.dumps({"mcpServers": {"noema": entry}}))
    assert "was not run" in run(a, "connect", "claude-code", "--project", "--check", code=1).stdout
    assert not (home / "ran").exists()


def test_a_check_fails_until_codex_has_been_told_to_trust_the_hooks(a, home):
    run(a, "connect", "codex")
    assert "`/hooks`" in next(check.run("codex", None))["detail"]
    key = json.dumps(f"{home / '.codex/hooks.json'}:stop:0:0")
    with (home / ".codex/config.toml").open("a") as file:
        file.write(f'\n[hooks.state.{key}]\ntrusted_hash = "sha256:0"\n')
    assert next(check.run("codex", None))["ok"]


def test_a_projects_limits_come_with_a_warning_if_the_users_hooks_still_run(
    a, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert run(a, "connect", "codex", "--project", "--no-capture").stderr == ""
    run(a, "connect", "codex")
    assert "still run here" in run(a, "connect", "codex", "--project", "--no-capture").stderr
