"""Nodes that go back in time, are copied, or lose their database."""

import shutil

import pytest
from support import agree, files, place, reasons, run, save, swap, sync

from noema_node import Cortex


def titles(cortex):
    return sorted(trace.title for trace in cortex.list())


@pytest.mark.parametrize("how", ["command", "copy"])
@pytest.mark.parametrize("dials", [True, False])
def test_writes_before_and_after_a_restore_reach_everyone(a, b, c, tmp_path, stack, how, dials):
    log = a.add("Log", "0\n")
    if how == "command":
        run(a, "backup", tmp_path / "backup")
    else:
        shutil.copytree(a.path, tmp_path / "backup")
    a.add("Before")
    a.append(log.id, "before")
    agree(a, b, c)
    a.close()
    shutil.rmtree(a.path)
    if how == "command":
        run(None, "restore-backup", tmp_path / "backup", "--path", a.path)
    else:
        shutil.copytree(tmp_path / "backup", a.path)
    a = stack.enter_context(Cortex(a.path))
    a.add("After")
    a.append(log.id, "after")
    sync(*((a, b) if dials else (b, a)))
    sync(c, b)
    assert files(a) == files(b) == files(c)
    assert titles(c) == ["After", "Before", "Log"]
    assert c.get(log.id).body == "0\nbefore\nafter\n"
    assert a.verify()["ok"] and c.verify()["ok"]


def test_a_copied_cortex_syncs_with_its_original_and_both_warn(a, c, tmp_path, stack):
    a.add("Shared")
    twin = stack.enter_context(Cortex(shutil.copytree(a.path, tmp_path / "twin")))
    a.add("Original")
    twin.add("Copy")
    twin.add("Copy too")
    agree(a, c, twin)
    assert titles(a) == ["Copy", "Copy too", "Original", "Shared"]
    assert "twin" in reasons(a) and "twin" in reasons(twin)


def test_a_rebuilt_database_undoes_no_edit_delete_or_rename(a, b):
    made = [a.add(title, "old\n") for title in ("Edited", "Deleted", "Purged")]
    for name in ("edited", "deleted", "first name"):
        save(a, f"{name}.md", f"{name} old\n")
    a.sync()
    place(a, "first name.md").rename(place(a, "renamed.md"))
    agree(a, b)
    a.update(made[0].id, body="new\n")
    swap(a, "edited.md", "old", "new")
    for ref in (made[1].id, made[2].id, "deleted.md"):
        a.remove(ref)
    expected = files(a)
    b.close()
    shutil.rmtree(b.path / "db")
    assert agree(b, a) == expected
    assert len(b.events(made[0].id)) >= 2
