"""Sync between real `noema serve` processes on loopback."""

import asyncio
from contextlib import closing
from unittest import mock

import pytest
from support import (
    NO_BYTES,
    configure,
    data,
    eventually,
    files,
    place,
    read,
    run,
    save,
    swap,
    until,
)

from noema_node.store.config.cortex_md import Peer
from noema_node.sync import following
from noema_node.sync.local_node import LocalNode


def link(ours, name, node):
    ours.add_peer(name, node.url)


def test_a_chain_of_three_syncs_diverges_and_resolves(a, b, c, serve):
    for number in range(30):
        save(a, f"folder {number % 3}/note {number}.md", f"# Note {number}\r\n\r\n温室 печь\r\n")
    source = files(a)
    first, second, _ = serve(a), serve(b), serve(c)
    link(b, "a", first)
    link(c, "b", second)
    until(lambda: files(c) == source)
    assert files(a) == source and len(c.search("温室", limit=99)) == 30

    path = "folder 1/note 1.md"
    swap(c, path, "печь", "far")
    until(lambda: "far" in read(a, path))

    b.pause_peer("a")
    swap(a, path, "far", "left")
    swap(c, path, "far", "right")
    until(lambda: "right" in read(b, path) and len(a.events(path)) == 3)
    b.resume_peer("a")
    until(lambda: len(files(a)) == 31 and files(a) == files(b) == files(c))

    run(b, "resolve", path, "--accept", "a")
    until(lambda: len(files(a)) == 30 and files(a) == files(b) == files(c))
    assert "left" in read(c, path)
    assert first.stop() == 0


def test_edits_made_while_the_node_was_off_are_taken_in(a, b, serve):
    trace = a.add("Kiln", "one\n\ntwo\n\nthree\n")
    link(b, "a", serve(a))
    run(b, "federation", "sync")
    a.update(trace.id, body="ONE\n\ntwo\n\nthree\n")
    swap(b, trace.path, "three", "THREE")
    serve(b)
    until(lambda: "ONE\n\ntwo\n\nTHREE" in read(a, trace.path) and files(a) == files(b))


def test_one_sync_writes_the_files_on_both_sides(a, b, serve):
    a.add("From a")
    save(b, "from b.md", "text")
    link(b, "a", serve(a, "--no-watch"))
    assert data(b, "federation", "sync") == [
        {"name": "a", "pulled": 1, "offered": 1, "error": None, **NO_BYTES}
    ]
    assert files(a) == files(b) and len(files(a)) == 2
    (peer,) = data(b, "federation", "status")
    assert (peer["state"], peer["behind"], peer["cortex_id"]) == ("ok", 0, a.id)
    b.add("Later")
    assert data(b, "federation", "status")[0]["behind"] == 1


@pytest.mark.parametrize(
    ("dialler", "listener", "gets"),
    [
        ("publish", "sync", "a"),
        ("subscribe", "sync", "b"),
        ("sync", "publish", "b"),
        ("sync", "subscribe", "a"),
    ],
)
def test_a_mode_sends_events_one_way(a, b, serve, dialler, listener, gets):
    for node, mode in ((a, listener), (b, dialler)):
        node.add(f"From {node.name}")
        run(node, "federation", "set-mode", mode)
    link(b, "a", serve(a))
    run(b, "federation", "sync")
    assert {node.name: len(files(node)) for node in (a, b)} == {"a": 1, "b": 1} | {gets: 2}


def test_a_peer_that_is_down_is_reported_and_tried_again(a, b, serve):
    first = serve(a)
    link(b, "a", first)
    port = first.port
    first.stop()
    assert "nothing answers" in run(b, "federation", "sync", code=1).stderr
    configure(b, "federation", interval="1s")
    serve(b)
    assert data(b, "federation", "status")[0]["state"] == "failing"
    trace = a.add("Late")
    serve(a, port=port)
    until(lambda: place(b, trace.path).exists())
    until(lambda: data(b, "federation", "status")[0]["last_error"] is None)


def test_a_changed_key_is_refused_until_the_peer_is_reset(a, b, serve):
    first = serve(a)
    link(b, "a", first)
    run(b, "federation", "sync")
    port = first.port
    first.stop()
    (a.path / "noema-signing.key").unlink()
    assert "new id and key" in run(a, "add", "--title", "New").stderr
    assert serve(a, port=port).url
    assert "reset-peer a" in run(b, "federation", "sync", code=1).stderr
    assert files(b) == {}
    run(b, "federation", "reset-peer", "a")
    run(b, "federation", "sync")
    assert files(b) == files(a) != {}


def test_a_configured_pubkey_overrides_trust_on_first_use(a, b, c, serve):
    key = data(c, "keygen")["public_key"]
    run(b, "federation", "add-peer", "a", serve(a).url, "--pubkey", key)
    assert "`pubkey`" in run(b, "federation", "sync", code=1).stderr


async def test_a_quiet_session_goes_on_until_the_peer_changes_its_mode(a, b):
    a.set_mode("publish")
    b.add("Kiln")
    with closing(LocalNode(b.path)) as local, closing(LocalNode(a.path)) as remote:
        remote.cortex_identity = greetings = mock.AsyncMock(wraps=remote.cortex_identity)
        remote.sync_events = polls = mock.AsyncMock(wraps=remote.sync_events)
        with mock.patch.object(following, "RENEWALS", 10**9):
            peer = Peer("a", "http://a")
            follow = asyncio.create_task(
                following.FollowingSession(local, remote, peer).follow(0.02)
            )
            await eventually(lambda: polls.await_count > 10)
            assert greetings.await_count == 1 and not follow.done()
            a.set_mode("sync")
            await asyncio.wait_for(follow, 30)
