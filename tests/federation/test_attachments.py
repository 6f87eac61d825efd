"""Attachments between nodes: blocks, renames, conflicts, deletes and history."""

import os
import stat
import time

import pytest
from support import (
    YEAR_MS,
    actions,
    clock_off,
    data,
    enrol,
    noise,
    place,
    reasons,
    run,
    same_tree,
    save,
    sync,
    traces_of,
    tree,
)

from noema_node import NoemaError
from noema_node.model import clock
from noema_node.model.limits import MIB
from noema_node.store.blobs import hashing

VIDEO = noise(9 * MIB + 5)


def test_every_kind_of_file_arrives_and_history_has_no_bytes_of_it(a, b):
    saved = {
        "img/shot.png": noise(3000),
        "img/copy of shot.png": noise(3000),
        "Board.canvas": b'{"nodes":[]}',
        "Books.base": b"views: []\r\n",
        "empty.txt": b"",
        "no extension": b"x",
        "zeros.bin": bytes(3 * MIB),
        "Łódź 東京/100% [a].mp4": VIDEO,
        "note.md": b"![[shot.png]]",
    }
    for name, content in saved.items():
        save(a, name, content)
    assert same_tree(a, b) == saved
    status = b.status()
    assert (status["traces"], status["files"], status["waiting"]) == (1, 8, 0)
    assert len(str(b.sync_events())) < 20_000 and not (b.path / "db/kept").exists()
    assert not place(b, ".noema-partial").exists()
    assert [trace.path for trace in b.list()] == ["traces/note.md"]
    assert b.verify()["ok"]


def test_the_node_that_dials_also_sends(a, b):
    save(a, "v.mp4", VIDEO)
    assert sync(a, b).blocks.sent == len(VIDEO)
    assert tree(b.folder) == {"v.mp4": VIDEO}


def test_a_change_sends_one_block_and_a_rename_or_copy_sends_none(a, b):
    save(a, "old/v.mp4", VIDEO)
    assert sync(b, a).blocks.received == len(VIDEO)
    save(a, "old/v.mp4", changed := VIDEO[:MIB] + b"x" * 1000 + VIDEO[MIB + 1000 :])
    assert sync(b, a).blocks.received == MIB
    inode = place(b, "old/v.mp4").stat().st_ino
    place(a, "old").rename(place(a, "new"))
    assert sync(b, a).blocks.received == 0
    assert place(b, "new/v.mp4").stat().st_ino == inode and not place(b, "old").exists()
    save(a, "copy.mp4", changed)
    assert sync(b, a).blocks.received == 0
    assert same_tree(a, b) == {"new/v.mp4": changed, "copy.mp4": changed}
    assert len(b.events("new/v.mp4")) == 3


def test_two_attachments_swap_names(a, b):
    save(a, "1.png", "one"), save(a, "2.png", "two")
    same_tree(a, b)
    for old, new in (("1.png", "3.png"), ("2.png", "1.png"), ("3.png", "2.png")):
        place(a, old).rename(place(a, new))
    assert same_tree(a, b) == {"1.png": b"two", "2.png": b"one"}


class Through:
    """A peer whose blocks pass through `change`."""

    def __init__(self, change):
        self._change = change

    def __call__(self, peer):
        self._peer = peer
        return self

    def __getattr__(self, name):
        return getattr(self._peer, name)

    async def get_blocks(self, message):
        return self._change(await self._peer.get_blocks(message))


def test_a_cut_transfer_resumes_from_any_peer_and_no_part_has_the_final_name(a, b, c):
    save(a, "v.mp4", VIDEO), save(a, "n.md", "note")
    same_tree(a, c)
    wanted = []

    def only_some(blocks):
        wanted.extend(blocks)
        return {hash: block for hash, block in blocks.items() if hash in wanted[:6]}

    assert sync(b, a, through=Through(only_some)).blocks.received == 6 * MIB
    assert tree(b.folder) == {"n.md": b"note"}
    assert b.status()["waiting"] == 1 and b.status()["waiting_bytes"] <= 4 * MIB
    assert "Waiting here: 1 file" in run(b, "status").output
    assert sync(b, c).blocks.received == len(VIDEO) - 6 * MIB
    assert tree(b.folder) == tree(a.folder)


def test_a_block_with_a_wrong_hash_is_named_and_holds_up_nothing_else(a, b):
    save(a, "bad.png", "right"), save(a, "good.png", "good")
    spoil = Through(lambda blocks: {h: d.replace(b"right", b"wrong") for h, d in blocks.items()})
    sync(b, a, through=spoil)
    assert tree(b.folder) == {"good.png": b"good"}
    assert "traces/bad.png: a block from a had the wrong hash" in reasons(b)
    assert same_tree(b, a)["bad.png"] == b"right" and not reasons(b)


def test_a_file_that_changed_after_it_was_logged_gives_away_nothing(a, b):
    save(a, "k.png", "logged")
    sync(b, a, blocks=False)

    def swap_first(peer):
        save(a, "k.png", "secret")
        return peer

    assert sync(b, a, through=swap_first).blocks.received == 0


def test_concurrent_changes_keep_both_under_the_same_names_until_one_is_removed(a, b, c):
    save(a, "Board.canvas", '{\n"a": 1,\n\n\n"b": 1\n}')
    same_tree(a, b, c)
    versions = {b'{\n"a": 2,\n\n\n"b": 1\n}', b'{\n"a": 1,\n\n\n"b": 2\n}'}
    for cortex, version in zip((a, c), versions, strict=True):
        save(cortex, "Board.canvas", version)
    found = same_tree(a, b, c)
    (copy,) = found.keys() - {"Board.canvas"}
    assert {*found.values()} == versions and copy.startswith("Board.conflict-")
    assert copy.endswith(".canvas") and copy in run(b, "status").output
    pair = {"path": "traces/Board.canvas", "copy": f"traces/{copy}"}
    assert [cortex.status()["conflicts"] for cortex in (a, b, c)] == [[pair]] * 3
    place(b, copy).unlink()
    assert same_tree(a, b, c) == {"Board.canvas": found["Board.canvas"]}
    assert a.status()["conflicts"] == []


@pytest.mark.parametrize(
    "how", ["delete the original", "forget the original", "move the copy over it", "edit both"]
)
def test_a_conflict_copy_is_a_file_like_any_other(a, b, how):
    save(a, "p.png", "a"), save(b, "p.png", "b")
    found = same_tree(a, b)
    (copy,) = found.keys() - {"p.png"}
    if how == "edit both":
        save(a, "p.png", "c"), save(b, copy, "d")
        expected = {"p.png": b"c", copy: b"d"}
    elif how == "forget the original":
        a.forget("p.png")
        expected = {copy: found[copy]}
    elif how == "delete the original":
        place(a, "p.png").unlink()
        expected = {copy: found[copy]}
    else:
        place(a, copy).replace(place(a, "p.png"))
        expected = {"p.png": found[copy]}
    assert same_tree(a, b) == expected


def test_equal_files_made_apart_are_one(a, b):
    save(a, "v.mp4", VIDEO), save(b, "v.mp4", VIDEO)
    blocks = sync(a, b).blocks
    assert (blocks.sent, blocks.received, [*same_tree(a, b)]) == (0, 0, ["v.mp4"])


def test_an_edit_wins_over_a_delete_and_follows_a_rename(a, b):
    save(a, "1.png", "one"), save(a, "2.png", "two"), save(a, "n.md", "stays")
    same_tree(a, b)
    place(a, "1.png").unlink(), place(a, "2.png").rename(place(a, "moved.png"))
    save(b, "1.png", "uno"), save(b, "2.png", "dos")
    assert same_tree(a, b) == {"1.png": b"uno", "moved.png": b"dos", "n.md": b"stays"}


def test_a_deleted_attachment_is_recovered_from_a_peer(a, b):
    save(a, "p.png", "picture")
    same_tree(a, b)
    place(a, "p.png").unlink()
    assert same_tree(a, b) == {}
    assert [trace.type for trace in a.list(area="trash")] == ["attachment"]
    assert "not on this machine" in run(a, "recover", "p.png").output
    assert same_tree(a, b) == {"p.png": b"picture"}


def test_remove_archive_and_restore_need_no_peer(a):
    save(a, "p.png", "picture")
    a.remove("p.png")
    assert tree(a.folder) == {}
    a.recover("p.png"), a.archive("p.png")
    assert place(a, "archive/traces/p.png").read_bytes() == b"picture"
    a.unarchive("p.png")
    assert tree(a.folder) == {"p.png": b"picture"}
    assert actions(a, "p.png") == ["create", "trash", "recover", "archive", "unarchive"]


def test_a_version_that_a_peer_replaced_is_kept_for_thirty_days(a, b):
    save(a, "p.png", "first")
    same_tree(a, b)
    first = b.events("p.png")[0]["version"]
    save(a, "p.png", "second")
    same_tree(a, b)
    with clock_off(29 * clock.DAY_MS):
        b.sync()
    b.restore("p.png", first)
    assert same_tree(a, b) == {"p.png": b"first"} and traces_of(b, "second")
    with clock_off(31 * clock.DAY_MS):
        b.sync()
    assert traces_of(b, "second") == []


@pytest.mark.parametrize("how", ["forget", "purge"])
def test_erasing_reaches_every_kept_version(a, b, how):
    for content in ("zanzibar one", "zanzibar two"):
        save(a, "p.png", content)
        same_tree(a, b)
    if how == "forget":
        a.forget("p.png")
    else:
        a.remove("p.png"), a.purge()
    assert same_tree(a, b) == {}
    assert traces_of(a, "zanzibar") == traces_of(b, "zanzibar") == []


def test_commands_for_text_refuse_an_attachment(a):
    save(a, "p.png", "picture")
    for change in (lambda: a.append("p.png", "x"), lambda: a.update("p.png", title="T")):
        with pytest.raises(NoemaError, match="is an attachment"):
            change()
    assert tree(a.folder) == {"p.png": b"picture"}


def test_a_locked_attachment_is_changed_only_by_its_owner(a, b):
    enrol(a, b)
    save(a, "logo.png", "ours")
    a.lock("logo.png")
    same_tree(a, b)
    save(b, "logo.png", "theirs")
    sync(a, b)
    assert tree(a.folder) == {"logo.png": b"ours"} and "locked" in reasons(b, "held")
    a.unlock("logo.png")
    sync(a, b)
    assert same_tree(a, b) == {"logo.png": b"theirs"}


def test_a_reader_gets_attachments_and_gives_none(a, b):
    enrol(a, b, "reader")
    save(a, "p.png", "picture"), save(b, "q.png", "mine")
    sync(b, a)
    assert [*tree(a.folder)] == ["p.png"] and tree(b.folder)["p.png"] == b"picture"
    assert "q.png" in reasons(b, "held")


def test_a_secret_in_a_small_text_file_is_held(a, b):
    save(a, "deploy.env", "GITHUB_TOKEN=ghp_" + "q7Zx2Lm9" * 4 + "Ab3d\n")
    sync(a, b)
    assert tree(b.folder) == {} and "deploy.env" in reasons(a, "held")
    a.sync(allow_secret="deploy.env")
    assert [*same_tree(a, b)] == ["deploy.env"]


def test_many_deleted_attachments_are_held_and_come_back_from_a_peer(a, b):
    for number in range(30):
        save(a, f"img/{number}.png", f"picture {number}")
    save(a, "n.md", "note")
    before = same_tree(a, b)
    for file in place(a, "img").iterdir():
        file.unlink()
    sync(a, b)
    assert tree(b.folder) == before and len(a.status()["held"]) == 30
    run(a, "sync", "--restore-deleted")
    assert same_tree(a, b) == before


def test_times_travel_and_touching_is_no_edit(a, b):
    long_ago = int(time.time()) - 400 * 86400
    for name in ("n.md", "p.png"):
        os.utime(save(a, name, "old"), (long_ago, long_ago))
    same_tree(a, b)
    day = clock.to_iso(long_ago * 1000)[:10]
    assert {place(b, name).stat().st_mtime for name in ("n.md", "p.png")} == {long_ago}
    assert {cortex.get("n.md").updated[:10] for cortex in (a, b)} == {day}
    assert b.files()["files"][0]["modified"].startswith(day)
    place(a, "n.md").touch(), place(a, "p.png").touch()
    assert len(a.events()) == 2


def test_a_time_in_the_future_is_not_written(a, b):
    later = time.time() + YEAR_MS / 1000
    os.utime(save(a, "p.png", "x"), (later, later))
    same_tree(a, b)
    assert place(b, "p.png").stat().st_mtime <= time.time()


def test_no_received_file_is_executable_and_a_private_one_stays_private(a, b):
    save(a, "run.sh", "echo").chmod(0o755)
    same_tree(a, b)
    assert not place(b, "run.sh").stat().st_mode & 0o111
    place(b, "run.sh").chmod(0o700)
    save(a, "run.sh", "echo again")
    same_tree(a, b)
    assert stat.S_IMODE(place(b, "run.sh").stat().st_mode) == 0o600


def test_backup_and_verify_cover_attachments(a, tmp_path):
    save(a, "v.mp4", VIDEO)
    run(a, "backup", tmp_path / "b.tar.gz")
    run(None, "restore-backup", tmp_path / "b.tar.gz", "--path", tmp_path / "back")
    assert tree(tmp_path / "back/traces") == {"v.mp4": VIDEO}
    assert data(a, "verify")["ok"]


def test_verify_finds_an_attachment_that_rotted_without_a_change_of_its_stat(a, monkeypatch):
    os.utime(save(a, "p.png", "picture"), (1e9, 1e9))
    a.sync()
    assert a.verify()["ok"]
    monkeypatch.setattr(hashing, "hash_block", lambda data: "0" * 64)
    assert "p.png" in str(a.verify()["findings"])
