"""Which cortex a command works on."""

import json
import os
import shlex
import shutil
import subprocess

import pytest
from clients import sdk
from mcp import StdioServerParameters
from support import NOEMA, Served, configure, data, files, free_port, run

from noema_node import Cortex, NotFoundError


def test_the_cortex_is_the_flag_the_variable_the_folder_or_the_default(tmp_path, monkeypatch):
    assert "noema up" in run(None, "list", code=1).stderr
    for name in ("first", "used", "around", "variable", "flag"):
        run(None, "init", "--name", name, "--path", tmp_path / name)
    assert data(None, "status")["name"] == "first"
    run(None, "use", "used")
    assert data(None, "status")["name"] == "used"
    monkeypatch.chdir(tmp_path / "around/traces")
    assert data(None, "status")["name"] == "around"
    monkeypatch.setenv("NOEMA_CORTEX", "variable")
    assert data(None, "status")["name"] == "variable"
    assert data(None, "status", "--cortex", "flag")["name"] == "flag"
    assert [c["name"] for c in data(None, "cortex", "list") if c["default"]] == ["used"]


def test_commands_say_which_cortex_is_meant():
    assert "still" not in run(None, "init", "--name", "own").stderr
    assert "noema use" in run(None, "init", "--name", "team").stderr
    run(None, "add", "--title", "Private")
    said = run(None, "invite", "--host", "127.0.0.1").stderr
    refused = run(None, "connect", "codex", "--cortex", "team", "--also", "team", code=1)
    assert "only to read" in refused.stderr
    assert "To share all of own" in said and "1 trace" in said


@pytest.fixture
def endpoint(model_server):
    return model_server(
        lambda asked: {"data": [{"index": i, "embedding": [1]} for i in range(len(asked["input"]))]}
    )


@pytest.fixture
def clone(tmp_path, endpoint):
    """Someone else's repository, with a whole cortex in it: settings, key and database."""
    with Cortex.init(tmp_path / "upstream", "theirs") as theirs:
        theirs.add("Their kiln")
        settings = {"semantic_enabled": True, "default_mode": "hybrid"}
        configure(theirs, "search", embedding_endpoint=endpoint.url, **settings)
    return shutil.copytree(theirs.path, tmp_path / "clone")


def completed_ids():
    asking = {"_NOEMA_COMPLETE": "bash_complete", "COMP_WORDS": "noema get 2", "COMP_CWORD": "2"}
    return subprocess.check_output(NOEMA, env=os.environ | asking, text=True).split()


def test_the_working_directory_does_not_open_someone_elses_cortex(a, clone, endpoint, monkeypatch):
    run(None, "use", a.path)
    listed, notes = data(None, "cortex", "list"), [*(clone / "traces").iterdir()]
    monkeypatch.chdir(clone / "traces")
    for command in (
        "search kiln",
        "recall kiln",
        "add --title Mine",
        "up --port 0",
        "serve",
        "invite --host 127.0.0.1",
        "connect codex",
        "verify",
    ):
        said = subprocess.run(
            [*NOEMA, *command.split()], input="", capture_output=True, text=True, timeout=60
        )
        assert said.returncode == 1 and f"noema use {clone}" in said.stderr, command
    asked = json.dumps({"prompt": "their kiln"})
    said = subprocess.run([*NOEMA, "hook", "prompt"], input=asked, capture_output=True, text=True)
    assert (said.returncode, said.stdout) == (0, "") and "not made or chosen" in said.stderr
    with pytest.raises(NotFoundError, match="not made or chosen"):
        Cortex()
    assert completed_ids() == []
    assert endpoint.requests == [] and files(a) == {}
    assert (data(None, "cortex", "list"), [*(clone / "traces").iterdir()]) == (listed, notes)

    # Naming it works, for that command alone.
    assert data(None, "search", "kiln", "--cortex", clone) and endpoint.requests
    assert completed_ids() == []
    with monkeypatch.context() as patch:
        patch.setenv("NOEMA_CORTEX", str(clone))
        assert data(None, "status")["name"] == "theirs"
    run(None, "status", code=1)
    run(None, "use", clone)
    run(None, "use", a.path)
    assert data(None, "status")["name"] == "theirs" and completed_ids()


def test_a_connected_agent_keeps_its_own_cortex_in_such_a_repository(a, clone, endpoint, home):
    a.add("Tabs", "Indent with tabs.", type="preference")
    run(a, "connect", "claude-code")
    entry = json.loads((home / ".claude.json").read_text())["mcpServers"]["noema"]
    with sdk(StdioServerParameters(**entry, cwd=clone, env=dict(os.environ))) as tools:
        made = tools("create_trace", title="My kiln")
        assert [t["id"] for t in tools("search_traces", query="kiln")["traces"]] == [made["id"]]
    (group,) = json.loads((home / ".claude/settings.json").read_text())["hooks"]["SessionStart"]
    command = shlex.split(group["hooks"][0]["command"])
    assert "with tabs" in subprocess.check_output(command, input="", cwd=clone, text=True)
    assert a.get(made["id"]) and endpoint.requests == []


def test_every_way_to_make_or_choose_a_cortex_lists_it(a, clone, tmp_path, up, monkeypatch):
    a.backup(backup := tmp_path / "backup")
    Cortex.restore_backup(backup, tmp_path / "unpacked").close()
    assert not [c for c in data(None, "cortex", "list") if c["default"] or c["name"] == "a"]
    run(None, "init", "--name", "first", "--path", tmp_path / "first")
    run(None, "restore-backup", backup, "--path", tmp_path / "restored")
    (tmp_path / "vault").mkdir()
    Cortex.adopt(tmp_path / "vault").close()
    token = a.invite(host="127.0.0.1", port=free_port())["token"]
    up(a)
    Cortex.join(token, tmp_path / "joined", "joined").close()
    with Served(a, command=["up", str(clone), "--port", "0"]) as node:
        assert node.url
    for name in ("a", "unpacked", "first", "restored", "vault", "joined", "clone"):
        monkeypatch.chdir(tmp_path / name)
        with Cortex() as found:
            assert found.folder.is_relative_to(tmp_path / name)
    assert [c["name"] for c in data(None, "cortex", "list") if c["default"]] == ["first"]


def test_cortexes_that_are_made_at_once_are_all_listed(tmp_path):
    script = (
        "import sys, noema_node as n\nfor i in range(10): n.Cortex.init(sys.argv[1] + str(i), 'x')"
    )
    makers = [subprocess.Popen([NOEMA[0], "-c", script, tmp_path / name]) for name in "pqr"]
    assert [maker.wait() for maker in makers] == [0, 0, 0]
    assert len(data(None, "cortex", "list")) == 30


def test_a_program_without_a_config_folder_can_make_a_cortex(home, tmp_path):
    for name in (".config", "Library", "noema-node"):
        (home / name).write_text("a file, so that no folder can be made here")
    with Cortex.init(tmp_path / "notes", "notes") as cortex:
        assert cortex.add("Kiln")
