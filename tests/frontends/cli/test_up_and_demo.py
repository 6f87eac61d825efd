"""The two commands that start from nothing."""

import subprocess

from support import NOEMA, Served, data, indexed, save, until

from noema_node import Cortex


def test_up_makes_a_cortex_and_watches_it(tmp_path, stack):
    class Folder:
        path = tmp_path / "notes"

    node = stack.enter_context(Served(Folder, command=["up", str(Folder.path), "--port", "0"]))
    assert node.url
    cortex = stack.enter_context(Cortex(Folder.path))
    save(cortex, "k.md", "text")
    until(lambda: indexed(cortex))
    assert node.stop() == 0
    assert "search kiln" in node.log


def test_the_demo_runs_and_cleans_up(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    said = subprocess.run([*NOEMA, "demo"], capture_output=True, check=True).stdout.decode()
    assert "identical on both nodes" in said
    assert list(scratch.iterdir()) == []
    assert data(None, "cortex", "list") == []
