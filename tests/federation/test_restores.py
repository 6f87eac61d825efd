"""Nodes that go back in time, are copied, or lose their database."""

import shutil
import tarfile

import pytest
from support import agree, data, files, place, reasons, run, save, swap, sync, until

from noema_node import Cortex


def titles(cortex):
    return sorted(trace.title for trace in cortex.list())


@pytest.mark.parametrize("how", ["command", "copy"])
@pytest.mark.parametrize("dials", [True, False])
def test_f9_writes_before_and_after_a_restore_reach_everyone(a, b, c, tmp_path, stack, how, dials):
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


def test_f10_a_copied_folder_is_a_twin(a, c, tmp_path, stack):
    a.add("Shared")
    twin = stack.enter_context(Cortex(shutil.copytree(a.path, tmp_path / "twin")))
    a.add("Original")
    twin.add("Copy")
    twin.add("Copy too")
    agree(a, c, twin)
    assert titles(a) == ["Copy", "Copy too", "Original", "Shared"]
    assert "twin" in reasons(a) and "twin" in reasons(twin)


def test_f11_a_rebuilt_node_brings_nothing_back_to_life(a, b):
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


def test_a_backup_taken_while_the_node_runs_is_whole(a, serve, tmp_path):
    assert serve(a).url
    save(a, "photo.png", b"\x89PNG")
    for number in range(50):
        save(a, f"{number}.md", f"note {number}")
    archive = data(a, "backup", tmp_path / "notes.tar.gz")["path"]
    run(a, "backup", archive)
    (tmp_path / "again").mkdir()
    with Cortex.restore_backup(archive, tmp_path / "again") as restored:
        assert files(restored) == files(a) and restored.verify()["ok"]
        assert until(lambda: restored.events()) == a.events()
        assert place(restored, "photo.png").read_bytes() == b"\x89PNG"
        assert reasons(restored) == ""
    assert (tmp_path / "notes.tar.gz").stat().st_mode & 0o077 == 0


def repack(archive, change):
    folder = archive.with_name("unpacked")
    with tarfile.open(archive) as old:
        names = old.getnames()
        old.extractall(folder, filter="data")
    renamed = change(folder) or {}
    with tarfile.open(archive, "w:gz") as new:
        for name in names:
            new.add(folder / name, renamed.get(name, name))


def forge(folder):
    db = folder / "db/noema.db"
    db.write_bytes(db.read_bytes().replace(b'"action":"create"', b'"action":"update"'))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-5]), "damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-8] + bytes(8)), "damaged"),
        (lambda file: file.write_text("notes"), "not a Noema backup"),
        (lambda file: repack(file, lambda _: {"AGENTS.md": "../x"}), "not a plain file"),
        (lambda file: repack(file, forge), "log in"),
    ],
)
def test_a_bad_backup_writes_nothing(a, tmp_path, spoil, words):
    a.add("Kiln")
    a.backup(archive := tmp_path / "backup")
    spoil(archive)
    before = set(tmp_path.iterdir())
    assert words in run(None, "restore-backup", archive, "--path", tmp_path / "new", code=1).stderr
    assert set(tmp_path.iterdir()) == before


def test_backup_and_restore_replace_nothing(a, tmp_path):
    (other := tmp_path / "thesis.txt").write_text("mine")
    assert "Choose another" in run(a, "backup", other, code=1).stderr
    assert "somewhere else" in run(a, "backup", a.path / "x", code=1).stderr
    a.backup(archive := tmp_path / "backup")
    assert "not empty" in run(None, "restore-backup", archive, "--path", a.path, code=1).stderr
    assert other.read_text() == "mine"
