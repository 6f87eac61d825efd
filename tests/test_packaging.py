"""The wheel works away from the checkout, and without the optional extras."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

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
    assert result.returncode == 1 and f"pip install '.[{extra}]'" in result.stderr
