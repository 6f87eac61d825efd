"""Writes that are interrupted by a kill, or by a save from another program."""

import subprocess
import sys
from itertools import count

import pytest
from support import actions, files, place, read, save, swap

from noema_node.store.fs import disk, system

# Dies just before the nth call that the write path makes to the disk or the database.
KILLED = """
import os, sys
from noema_node import Cortex
cortex, left = Cortex(sys.argv[1]), int(sys.argv[2])
cortex.get("k.md")
def count(frame, event, function):
    global left
    name = function.__name__ if event == "c_call" else frame.f_code.co_name * (event == "call")
    left -= name in ("commit", "write", "fsync", "unlink", "rename", "_rename")
    if not left:
        os._exit(9)
sys.setprofile(count)
"""


@pytest.mark.parametrize(
    ("change", "after"),
    [
        ("cortex.append('k.md', 'two')", {"traces/k.md": "one\ntwo\n"}),
        ("cortex.archive('k.md')", {"archive/traces/k.md": "one\n"}),
    ],
)
def test_a_kill_at_each_step_leaves_the_old_state_or_the_new(make, change, after):
    outcomes = []
    for step in count(1):
        node = make(f"step{step}")
        save(node, "k.md", "one\n")
        node.sync()
        code = subprocess.call([sys.executable, "-c", KILLED + change, node.path, str(step)])
        outcomes.append(len(node.events()))
        assert files(node) == {1: {"traces/k.md": "one\n"}, 2: after}[outcomes[-1]]
        assert node.verify()["ok"] and not list(node.path.rglob(".noema-*"))
        if code == 0:
            break
        assert code == 9
    assert outcomes == sorted(outcomes) and outcomes[0] == 1 and outcomes.count(2) > 4


class Killed(BaseException):
    pass


def die(*_):
    raise Killed


@pytest.mark.parametrize("left", [None, "", "one\ntw", "one\n\0\0\0\0", "one\n"])
def test_a_pending_write_that_was_cut_short_is_written_again(a, monkeypatch, left):
    save(a, "k.md", "one\n")
    a.sync()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(disk.Disk, "flush", die)
        a.append("k.md", "two")
    place(a, "k.md").unlink()
    if left is not None:
        save(a, "k.md", left)
    assert actions(a) == ["create", "update"] and files(a) == {"traces/k.md": "one\ntwo\n"}


@pytest.mark.parametrize("moment", [(disk.Disk, "put"), (system, "rename_over")])
def test_a_save_while_the_file_is_being_replaced_is_kept(a, monkeypatch, moment):
    if moment[0] is system and not system.LINUX:
        pytest.skip("only Linux can exchange two files")
    save(a, "k.md", "one\n\nend\n")
    real = getattr(*moment)

    def save_first(*arguments):
        monkeypatch.setattr(*moment, real)
        swap(a, "k.md", "one", "saved")
        return real(*arguments)

    monkeypatch.setattr(*moment, save_first)
    a.append("k.md", "appended")
    assert read(a, "k.md") == "saved\n\nend\nappended\n"
