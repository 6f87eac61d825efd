"""`noema connect` edits a host's settings, and keeps the rest of them."""

import tomllib

import pytest
from support import data, run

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
