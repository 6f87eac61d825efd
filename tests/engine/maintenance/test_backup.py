"""Writing a backup, and unpacking one."""

import tarfile

import pytest
from support import data, files, place, reasons, run, save, until

from noema_node import Cortex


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
