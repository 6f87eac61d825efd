"""A vault that stays where it is: adopted, moved, unplugged, joined and backed up."""

import os
import shutil
from pathlib import Path

import pytest
from support import HOMES, data, read, reasons, run, same_tree, save, sync, tree, until
from teams import invite

from noema_node import Cortex, NoemaError

FILES = {"Kiln.md": b"Fires at dawn. ![[shot.png]]\r\n", "img/shot.png": b"\x89PNG", "B.md": b"b"}


@pytest.fixture
def folder(home):
    for name, content in FILES.items():
        (file := home / "My Vault" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return home / "My Vault"


@pytest.fixture
def vault(folder, stack):
    cortex = stack.enter_context(Cortex.adopt(folder))
    cortex.set_mode("sync")
    return cortex


def stats(folder):
    return {p: (p.stat().st_ino, p.stat().st_mtime_ns) for p in folder.rglob("*") if p.is_file()}


def test_adopting_adds_one_marker_and_changes_nothing_else(folder):
    before = stats(folder)
    said = data(None, "adopt", folder)
    assert (said["name"], said["traces"], said["files"]) == ("My-Vault", 2, 1)
    after = stats(folder)
    assert after.pop(folder / ".noema") and after == before
    assert not Path(said["path"]).is_relative_to(folder)
    assert data(None, "adopt", folder)["id"] == said["id"]


def test_a_vault_is_found_by_its_folder_and_from_inside_it(a, vault, folder, monkeypatch):
    run(None, "use", a.path)
    assert data(None, "--cortex", folder, "status")["id"] == vault.id
    monkeypatch.chdir(folder / "img")
    assert data(None, "get", "../Kiln.md")["title"] == "Kiln"
    run(None, "remove", "../Kiln.md"), run(None, "archive", "../B.md")
    assert {*tree(folder)} == {"img/shot.png"}
    assert (vault.path / "trash/traces/Kiln.md").exists()


@pytest.mark.parametrize(
    ("place", "why"),
    [
        (".", "your home folder"),
        ("..", "holds your home folder"),
        (".ssh", "keys and settings"),
        ("My Vault/Kiln.md", "it is a file|overlaps"),
        ("My Vault/img", "overlaps"),
        ("../a", "part of the cortex"),
        ("../a/traces", "part of the cortex"),
        ("nowhere", "There is no folder"),
    ],
)
def test_a_folder_that_cannot_be_meant_is_refused(a, vault, home, place, why):
    (home / ".ssh").mkdir()
    with pytest.raises(NoemaError, match=why):
        Cortex.adopt(home / place)
    assert [*home.parent.rglob(".noema")] == [vault.folder / ".noema"]


def test_a_moved_vault_is_found_again_and_nothing_is_logged(vault, folder, home):
    events = len(vault.events())
    moved = folder.rename(home / "Elsewhere")
    assert data(None, "--cortex", moved, "search", "dawn")
    assert vault.folder == moved and len(vault.events()) == events


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_an_unplugged_drive_is_no_delete_and_changes_wait_for_it(
    vault, b, folder, home, leaves_mount_point
):
    same_tree(vault, b)
    away = folder.rename(home / "away")
    if leaves_mount_point:
        folder.mkdir()
    save(b, "Kiln.md", "Fires at dusk."), save(b, "new.png", "new")
    sync(vault, b)
    vault.add("Glaze", "Celadon.")
    assert vault.search("dusk") and vault.get("Glaze").body.strip() == "Celadon."
    assert "If its drive is unplugged" in reasons(vault) and len(tree(b.folder)) == 4
    assert not folder.exists() or not any(folder.iterdir())
    away.replace(folder)
    assert len(same_tree(vault, b)) == 5 and not reasons(vault)


def test_a_backup_without_the_vault_says_what_it_lacks(vault, folder, home):
    folder.rename(home / "away")
    assert "no attachments" in run(vault, "backup", home / "b.tar.gz").output


def test_an_older_copy_in_the_vaults_stead_undoes_nothing(vault, b, folder, home):
    copy = shutil.copytree(folder, home / "copy")
    for file in copy.rglob("*"):
        os.utime(file, (1e9, 1e9))
    save(vault, "Kiln.md", "Newer."), save(vault, "New.md", "new")
    same_tree(vault, b)
    assert "is a copy of" in run(None, "--cortex", copy, "status", code=1).output
    shutil.rmtree(folder)
    assert "older copy" in run(None, "--cortex", copy, "status", code=1).output
    run(None, "adopt", copy)
    found = same_tree(vault, b)
    assert found["New.md"] == b"new" and b"Newer." in b"".join(found.values())


def test_a_running_node_follows_its_vault_when_it_is_unplugged_and_moved(vault, folder, home, up):
    node = up(vault)
    moved = folder.rename(home / "moved")
    until(lambda: "unplugged" in node.log)
    (moved / "Glaze.md").write_text("Celadon.")
    run(None, "adopt", moved)
    (moved / "Clay.md").write_text("Porcelain.")
    until(lambda: vault.status(scan=False)["traces"] == 4)
    assert vault.status()["trashed"] == 0


@pytest.mark.parametrize("has_copy", [False, True])
def test_join_puts_the_notes_directly_in_a_folder(
    vault, folder, up, tmp_path, monkeypatch, has_copy
):
    token, there = invite(vault), tmp_path / "laptop home" / "Vault"
    up(vault)
    there.parent.mkdir()
    for name in HOMES:
        monkeypatch.setenv(name, str(there.parent))
    if has_copy:
        shutil.copytree(folder, there)
    said = data(None, "join", token, "--name", "laptop", "--adopt", there)
    assert (said["traces"], said["files"], said["folder"]) == (2, 1, str(there))
    assert tree(there) == tree(folder) == FILES
    assert "in step" in run(None, "--cortex", there, "status").output


def test_a_backup_holds_the_vault_and_is_restored_into_a_folder(vault, folder, home):
    run(vault, "backup", home / "b.tar.gz")
    vault.close()
    shutil.rmtree(vault.path), shutil.rmtree(folder)
    run(None, "restore-backup", home / "b.tar.gz", "--path", home / "r", "--adopt", home / "V")
    with Cortex(home / "V") as restored:
        assert tree(home / "V") == FILES and restored.verify()["ok"]


def test_a_backup_is_not_unpacked_into_a_vault(vault, folder, home):
    vault.backup(home / "b.tar.gz")
    with pytest.raises(NoemaError, match="inside the vault"):
        Cortex.restore_backup(home / "b.tar.gz", folder / "Restored")
    assert tree(folder) == FILES


def test_a_backups_attachment_is_kept_where_the_vault_has_another(vault, folder, home):
    version = vault.get("img/shot.png").version
    vault.backup(home / "b.tar.gz")
    vault.close()
    shutil.rmtree(vault.path)
    (folder / "img/shot.png").write_bytes(b"damaged")
    with Cortex.restore_backup(home / "b.tar.gz", home / "r", adopt=folder) as restored:
        restored.restore("img/shot.png", version)
    assert tree(folder) == FILES


def test_a_folder_among_the_keys_is_refused(home):
    (home / ".ssh/old").mkdir(parents=True)
    with pytest.raises(NoemaError, match="holds keys"):
        Cortex.adopt(home / ".ssh/old")


def test_a_traces_folder_that_is_a_link_is_watched(a, folder, up):
    (a.path / "traces").rmdir()
    (a.path / "traces").symlink_to(folder)
    up(a)
    (folder / "img/Glaze.md").write_text("Celadon.")
    until(lambda: a.status(scan=False)["traces"] == 3)
    assert read(a, "img/Glaze.md") == "Celadon."
