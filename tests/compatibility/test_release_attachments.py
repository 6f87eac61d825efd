"""The first release in a team that has attachments."""

import pytest
from release import Node
from support import tree, until


@pytest.mark.parametrize("founder", ["old", "new"])
def test_it_goes_on_syncing_notes_and_gets_the_files_once_upgraded(tmp_path, founder):
    with Node.released(tmp_path / "old") as old, Node.current(tmp_path / "new") as new:
        first, second = (old, new) if founder == "old" else (new, old)
        first.init().admit(second)
        ours, theirs = new.path / "traces", old.path / "traces"
        (ours / "p.png").write_bytes(b"picture"), (ours / "new.md").write_bytes(b"![[p.png]]")
        (theirs / "private.png").write_bytes(b"mine"), (theirs / "old.md").write_bytes(b"old")
        second.start()
        until(lambda: (ours / "old.md").exists() and (theirs / "new.md").exists())
        (ours / "p.png").rename(ours / "q.png"), (ours / "new.md").write_bytes(b"![[q.png]]")
        until(lambda: tree(theirs).get("new.md") == b"![[q.png]]")
        until(lambda: new.json("status")["events"] == old.json("status")["events"])
        before = tree(theirs)
        assert {*before} == {"old.md", "new.md", "private.png"} and old.json("verify")["ok"]
        said = new.run("status").stdout
        assert "older release" in said and "in step" not in said

        upgraded = old.upgrade()
        old.start()
        assert len(upgraded.status()["skipped"]) == 2
        until(lambda: new.json("status")["peers"][0]["skipped"] == 2)
        assert tree(theirs) == before and not (ours / "private.png").exists()
        old.run("files", "--enable")
        until(lambda: (theirs / "q.png").exists() and (ours / "private.png").exists())
        assert tree(theirs) == tree(ours) and upgraded.verify()["ok"]


def test_it_leaves_an_upgraded_cortex_alone(tmp_path):
    with Node.current(tmp_path / "x") as new, Node.released(tmp_path / "x") as old:
        new.init()
        (new.path / "traces/p.png").write_bytes(b"picture")
        new.run("sync")
        assert "newer" in old.run("sync", code=1).stderr
        assert new.json("verify")["ok"] and new.json("status")["files"] == 1
