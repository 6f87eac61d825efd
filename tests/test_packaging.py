"""The wheel works away from the checkout, and without the optional extras."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import noema_node
from noema_node import installation

ROOT = Path(__file__).parent.parent


def test_the_wheel_carries_its_migrations_and_its_pages(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    web = [f for f in (ROOT / "noema_node/frontends/web").rglob("*.*") if f.suffix != ".pyc"]
    assert web and [f for f in web if not (tmp_path / "site" / f.relative_to(ROOT)).exists()] == []
    script = (
        "import noema_node as n; c = n.Cortex.init('notes', 'notes'); c.add('Kiln')\n"
        "print(n.__file__, len(c.search('kiln')))"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    said = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert said.strip() == f"{tmp_path / 'site/noema_node/__init__.py'} 1"


@pytest.mark.parametrize(
    ("command", "extra"), [("tui", "tui"), ("embeddings backfill --enable", "semantic")]
)
def test_the_base_install_needs_no_extra_and_names_a_missing_one(a, command, extra):
    script = (
        "import sys; sys.modules |= dict.fromkeys(['numpy', 'fastembed', 'textual', 'obstore'])\n"
        "import noema_node.node.http_server, noema_node.frontends.mcp.stdio\n"
        "import noema_node.cli as cli; cli.main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, "--cortex", a.path, *command.split()],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and f"needs the `{extra}` extra" in result.stderr
    assert re.search(rf" install .*\[.*{extra}.*\]", result.stderr)


def test_the_code_and_the_package_agree_on_the_version_and_the_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["version"] == noema_node.__version__
    assert project["optional-dependencies"].keys() - {"dev"} == installation.EXTRAS.keys()


GIT = {"url": "ssh://git@host/noema", "vcs_info": {"vcs": "git", "requested_revision": "v2"}}


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are quoted for a POSIX shell")
@pytest.mark.parametrize(
    ("marker", "installer", "origin", "advice"),
    [
        (
            "uv-receipt.toml",
            "uv",
            GIT,
            "Run: uv tool install 'noema-node[pdf,tui] @ git+ssh://git@host/noema@v2'",
        ),
        (
            "pipx_metadata.json",
            "uv",
            {"url": "file://HERE/my%20clone", "dir_info": {}},
            "Run: pipx install --force 'HERE/my clone[pdf,tui]'",
        ),
        (
            "uv-receipt.toml",
            "uv",
            {"url": "file://HERE/removed.whl", "archive_info": {}},
            "In a clone of Noema, run: uv tool install '.[pdf,tui]'",
        ),
        (
            "pyvenv.cfg",
            "pip",
            {"url": "file://HERE/my%20clone", "dir_info": {"editable": True}},
            "Run: /env/python -m pip install --editable 'HERE/my clone[pdf,tui]'",
        ),
        (
            "pyvenv.cfg",
            "uv",
            None,
            "In a clone of Noema, run: uv pip install --python /env/python '.[pdf,tui]'",
        ),
    ],
)
def test_an_extra_is_added_by_the_same_tool_from_the_same_source_and_keeps_the_others(
    tmp_path, monkeypatch, marker, installer, origin, advice
):
    (tmp_path / "my clone").mkdir()
    (tmp_path / marker).touch()
    (record := tmp_path / "noema_node-9.dist-info").mkdir()
    (record / "INSTALLER").write_text(f"{installer}\n")
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin).replace("HERE", str(tmp_path)))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "/env/python")
    monkeypatch.setattr(installation, "find_spec", lambda module: module == "pypdfium2")
    assert installation.how_to_add("tui") == advice.replace("HERE", str(tmp_path))
