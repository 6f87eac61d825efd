"""Running nodes move attachments by themselves, and "in step" means that every file is on both."""

import pytest
from support import configure, noise, place, run, save, tree, until
from teams import invite

from noema_node import Cortex
from noema_node.model.limits import MIB


@pytest.fixture
def laptop(a, up, join):
    token = invite(a)
    up(a)
    joined = join(token, "laptop")
    until(lambda: a.status(scan=False)["peers"])
    return joined


def peer_of(cortex):
    (peer,) = cortex.status(scan=False)["peers"]
    return peer


def test_running_nodes_move_files_both_ways(a, laptop, up):
    up(laptop)
    saved = {"v.mp4": noise(6 * MIB), "img/p.png": b"picture"}
    save(a, "v.mp4", saved["v.mp4"]), save(laptop, "img/p.png", "picture")
    until(lambda: all(cortex.status(scan=False)["files"] == 2 for cortex in (a, laptop)))
    until(lambda: peer_of(a)["in_step"] and peer_of(laptop)["in_step"])
    assert tree(a.folder) == tree(laptop.folder) == saved
    place(a, "v.mp4").rename(place(a, "img/v.mp4"))
    until(place(laptop, "img/v.mp4").exists)
    assert len(laptop.events("img/v.mp4")) == 2


def test_a_held_note_is_told_at_once_and_counted_by_peers(a, laptop, up):
    node = up(laptop)
    until(lambda: peer_of(a)["in_step"])
    save(laptop, "n.md", "café".encode("cp1252"))
    until(lambda: "n.md is held: it is not UTF-8" in node.log)
    until(lambda: peer_of(a)["held"] == 1)
    assert "1 file held there" in run(a, "status").output
    assert all("in step" not in run(cortex, "status").output for cortex in (a, laptop))
    save(laptop, "n.md", "café")
    until(lambda: peer_of(a)["in_step"])


def test_a_file_that_one_side_skips_is_counted_on_both(a, laptop, up):
    configure(laptop, "files", max_size="1kB")
    up(laptop)
    save(a, "v.mp4", noise(2000))
    until(lambda: peer_of(a)["skipped"] == 1)
    assert "1 file skipped there" in run(a, "status").output and not peer_of(laptop)["in_step"]
    configure(laptop, "files", max_size=None)
    until(place(laptop, "v.mp4").exists)
    until(lambda: peer_of(a)["in_step"])


def test_a_running_node_follows_new_ignore_rules(a, laptop, up):
    up(laptop)
    save(a, ".noemaignore", "Private/\n"), save(a, "Private/n.md", "mine"), save(a, "n.md", "ours")
    until(lambda: {*tree(laptop.folder)} >= {".noemaignore", "n.md"})
    assert not place(laptop, "Private").exists()
    save(a, ".noemaignore", "# Nothing\n")
    until(place(laptop, "Private/n.md").exists)


def test_joining_tells_its_progress_in_bytes(a, up, tmp_path):
    save(a, "v.mp4", noise(6 * MIB))
    token, told = invite(a), []
    up(a)
    Cortex.join(
        token, tmp_path / "laptop", "laptop", progress=lambda *said: told.append(said)
    ).close()
    assert any("of 6.3 MB" in what and total == 6 * MIB for what, _, total in told)
