"""Each fault with one attachment gets a message, holds up nothing else, and leaves no half file."""

import asyncio
import errno
import hashlib
import json
import os

import pytest
from support import Forger, configure, noise, place, reasons, same_tree, save, sync, tree
from teams import FEED, ask, invite

from noema_node.engine.files import write_to_disk
from noema_node.model import limits
from noema_node.model.limits import MIB
from noema_node.store.blobs import hashing
from noema_node.store.blobs.blobs import Blobs
from noema_node.sync.block_session import BlockSession
from noema_node.sync.http.client import HttpPeer


def test_a_file_past_the_limit_is_skipped_without_being_read(a, b):
    with place(a, "huge.iso").open("wb") as file:
        file.truncate(limits.ATTACHMENT_BYTES + 1)
    save(a, "p.png", "picture")
    sync(a, b)
    assert tree(b.folder) == {"p.png": b"picture"}
    assert "traces/huge.iso: it is over the limit of 16 GiB" in reasons(a, "skipped")


def test_a_file_that_does_not_fit_waits_for_room(a, b, monkeypatch):
    save(a, "big.mp4", noise(3 * MIB)), save(a, "p.png", "picture"), save(a, "n.md", "note")
    with monkeypatch.context() as patch:
        patch.setattr(Blobs, "free_bytes", lambda self: MIB)
        assert sync(b, a).blocks.received == len("picture")
    assert {*tree(b.folder)} == {"p.png", "n.md"}
    assert "big.mp4: it cannot be stored: it needs 3.1 MB, and the disk has 1.0 MB" in reasons(b)
    assert len(same_tree(b, a)) == 3


def test_a_disk_that_fills_up_in_a_transfer_keeps_the_old_version(a, b, monkeypatch):
    save(a, "big.mp4", "old")
    same_tree(a, b)
    save(a, "big.mp4", new := noise(3 * MIB))
    write_block = Blobs.write_block

    def until_full(self, digest, position, data):
        if position == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_block(self, digest, position, data)

    with monkeypatch.context() as patch:
        patch.setattr(Blobs, "write_block", until_full)
        sync(b, a)
    assert tree(b.folder) == {"big.mp4": b"old"} and "No space left" in reasons(b)
    assert sync(b, a).blocks.received == MIB and tree(b.folder) == {"big.mp4": new}


def test_a_file_that_changes_while_it_is_read_is_taken_in_once_it_stops(a, b, monkeypatch):
    growing, hash_block = save(a, "recording.wav", noise(2 * MIB)), hashing.hash_block
    save(a, "n.md", "note")

    def while_growing(data):
        with growing.open("ab") as file:
            file.write(b"more")
        return hash_block(data)

    with monkeypatch.context() as patch:
        patch.setattr(hashing, "hash_block", while_growing)
        sync(a, b)
        assert "recording.wav: it is still being written" in reasons(a, "held")
    assert tree(b.folder) == {"n.md": b"note"}
    assert len(same_tree(a, b)) == 2 and len(a.events("recording.wav")) == 1


def test_a_file_saved_while_its_download_runs_is_not_overwritten(a, b):
    save(a, "p.png", "first")
    same_tree(a, b)
    save(a, "p.png", "from a")
    sync(b, a, blocks=False)

    def save_first(peer):
        save(b, "p.png", "from b")
        return peer

    sync(b, a, through=save_first)
    assert {*same_tree(a, b).values()} == {b"from a", b"from b"}


def test_a_name_that_cannot_be_written_is_named(a, b, monkeypatch):
    def as_windows(path):
        if "?" in path:
            raise OSError(errno.EINVAL, "this system does not allow its name")

    save(a, "what?.png", "one"), save(a, "p.png", "two")
    a.sync()
    with monkeypatch.context() as patch:
        patch.setattr(write_to_disk, "require_nameable", as_windows)
        sync(b, a)
        assert tree(b.folder) == {"p.png": b"two"}
        assert "what?.png" in reasons(b) and b.status()["waiting"] == 1
        place(a, "what?.png").rename(place(a, "what.png"))
        assert same_tree(a, b) == {"what.png": b"one", "p.png": b"two"}


def attach(forger, path, content=b"", **changes):
    """An event for an attachment of at most one block."""
    blocks = [hashlib.sha256(content).hexdigest()] * bool(content)
    said = {"path": path, "size": len(content), "blocks": blocks, "salt": ""} | changes
    payload = json.dumps(said)
    digest = hashlib.sha256(payload.encode()).hexdigest()
    name = f"file--{forger.seq}"
    event = forger.event(name, action="attach", change="create", payload=digest, format=2)
    return event | {"payload": payload}


def test_a_peer_cannot_write_outside_the_notes_or_into_dot_folders(a, tmp_path):
    forger, before = Forger(), {*tmp_path.rglob("*.txt")}
    paths = (
        "../x.txt", "/x.txt", "a/../../x.txt", "C:\\x.txt", ".git/hooks/x.txt", ".GIT/x.txt",
        ".obsidian/plugins/x.txt", ".noema", ".noema-partial/x.txt", "x.md",
    )  # fmt: skip
    configure(a, "files", dot_folders=[".git", ".GIT", ".noema-partial"])
    forger.send(a, *(attach(forger, path) for path in (*paths, "fine.txt")))
    a.sync()
    assert {*tmp_path.rglob("*.txt")} - before == {place(a, "fine.txt")}
    # A file whose path is not safe is named after its id.
    assert all(name == "fine.txt" or name.startswith("file--") for name in tree(a.folder))


@pytest.mark.parametrize(
    "changes",
    [{"size": -1}, {"size": "5"}, {"size": 2**62}, {"blocks": ["../x"]}, {"blocks": None}],
)
def test_a_block_list_that_makes_no_sense_has_no_effect(a, changes):
    forger = Forger()
    forger.send(a, attach(forger, "bad.png", b"x", **changes), attach(forger, "fine.png"))
    a.sync()
    assert [file["path"] for file in a.files()["files"]] == ["traces/fine.png"]


def test_a_peer_cannot_fetch_a_file_that_is_left_out_by_knowing_its_hash(a, b):
    save(a, "private.png", "private")
    sync(b, a, blocks=False)
    configure(a, "files", exclude=["private.png"])
    assert sync(b, a).blocks.received == 0


def test_only_members_get_blocks_and_a_revoked_one_no_longer(a, up, join):
    save(a, "p.png", "picture")
    token = invite(a)
    port, laptop = up(a).port, join(token, "laptop")
    request = {"blocks": [hashlib.sha256(b"picture").hexdigest()]}
    assert tree(laptop.folder) == {"p.png": b"picture"}
    for route in ("get_blocks", "file_status"):
        assert ask(port, FEED + route, request)[0] in (401, 403)
    assert ask(port, FEED + "file_status", {"wait": 0}, laptop)[0] == 200
    a.revoke("laptop")
    assert ask(port, FEED + "get_blocks", request, laptop)[0] == 403


def test_one_sync_delivers_blocks_that_the_peer_has_asked_another_node_for(a, b):
    save(a, "p.png", "picture")
    a.sync()
    sync(a, b, blocks=False)

    def having_asked_another(remote):
        assert remote.files.downloads.exchange("a node that lacks it", {})
        return remote

    sync(a, b, through=having_asked_another)
    assert tree(b.folder) == {"p.png": b"picture"}


def test_one_sync_fetches_blocks_that_the_first_peer_asked_turns_out_to_lack(
    a, b, c, serve, monkeypatch
):
    save(a, "p.png", "picture")
    a.sync()
    for cortex in (b, c):
        sync(a, cortex, blocks=False)
    for cortex in (a, b):
        c.add_peer(cortex.name, serve(cortex).url)
    b_is_asked, a_is_done = asyncio.Event(), asyncio.Event()
    once, get_blocks = BlockSession.once, HttpPeer.get_blocks

    async def with_a_once_b_is_asked(self):
        if is_a := self.session.peer.name == "a":
            await b_is_asked.wait()
        await once(self)
        if is_a:
            a_is_done.set()

    async def answer_late(self, message):
        b_is_asked.set()
        await a_is_done.wait()
        return await get_blocks(self, message)

    monkeypatch.setattr(BlockSession, "once", with_a_once_b_is_asked)
    monkeypatch.setattr(HttpPeer, "get_blocks", answer_late)
    assert not any(result["error"] for result in c.sync_peers())
    assert tree(c.folder) == {"p.png": b"picture"}
