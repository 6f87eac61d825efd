"""Which cortex a command works on."""

from support import data, run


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
