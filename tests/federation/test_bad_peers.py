"""Peers that lie, and peers that do not answer as they should."""

import asyncio
import base64
import gzip
import json
from contextlib import closing

import pytest
from aiohttp import web
from support import Forger, agree, configure, files, place, reasons, sync

from noema_node.model.log.event import Signer
from noema_node.node.http_server import serving
from noema_node.store.config.cortex_md import Peer
from noema_node.sync import following
from noema_node.sync.http import client
from noema_node.sync.local_node import LocalNode


def tampering(change):
    """A peer whose pages pass through `change`."""

    def through(peer):
        honest = peer.sync_events

        async def sync_events(message):
            answer = await honest(message)
            return answer | {"events": [e for old in answer["events"] for e in change(old)]}

        peer.sync_events = sync_events
        return peer

    return through


def claiming(cortex_id):
    def change(event):
        fields = json.loads(event["header"]) | {"cortex_id": cortex_id}
        return [event | {"header": json.dumps(fields)}]

    return change


TAMPERINGS = {
    "payload does not match": lambda e: [e | {"payload": e["payload"].replace("Bad", "Evil")}],
    "signature is wrong": lambda e: [e | {"signature": base64.b64encode(bytes(64)).decode()}],
    "does not own its stream": claiming("SOMEONE"),
    "before it is missing": lambda e: [],
    "not JSON": lambda e: [e | {"header": e["header"][:-3]}],
    "not a header": lambda e: [7],
}


@pytest.mark.parametrize("cause", TAMPERINGS)
def test_a_tampered_event_stops_only_its_own_stream(a, b, c, cause):
    c.add("Bad")
    c.add("Behind it")
    sync(b, c)
    b.add("Good")
    a.add_peer("b", "http://" + b.id)
    spoil = tampering(lambda e: TAMPERINGS[cause](e) if "title: Bad" in e["payload"] else [e])
    sync(a, b, through=spoil)
    assert [trace.title for trace in a.list()] == ["Good"]
    assert reasons(a).startswith("b: ") and cause in reasons(a)
    sync(a, c)
    assert len(agree(a, b, c)) == 3 and reasons(a) == ""


def test_another_key_cannot_speak_for_a_known_cortex(a, b):
    b.add("Real")
    sync(a, b)
    for victim in (a, b):
        impostor = Forger(victim.id, Signer(bytes(32)))
        assert "another key" in str(impostor.send(a, impostor.event("fake")).refused)
    assert len(files(a)) == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"action": "teleport"}, "upgrade"),
        ({"v": 2}, "upgrade"),
        ({"trace_id": "../x"}, "malformed"),
        ({"trace_id": "divergence--x"}, "malformed"),
        ({"area": "attic"}, "no area"),
        ({"parents": ["0" * 64]}, "wait for an earlier version"),
    ],
)
def test_an_event_that_cannot_apply_is_relayed_and_holds_nothing_up(a, b, fields, words):
    other = Forger()
    other.send(a, other.event("odd", **fields), other.event("fine"))
    assert list(agree(a, b)) == ["traces/fine.md"]
    assert len(b.events()) == 2 and words in reasons(b)
    assert b.verify()["ok"]


@pytest.mark.parametrize(("mode", "warns"), [("warn", True), ("off", False)])
def test_other_verify_modes_apply_a_badly_signed_event(a, b, mode, warns):
    b.add("Bad")
    configure(a, "federation", verify=mode)
    sync(a, b, through=tampering(TAMPERINGS["signature is wrong"]))
    assert len(files(a)) == 1 and ("signature is wrong" in reasons(a)) == warns


@pytest.mark.parametrize(
    "path", ["../x.md", "/x.md", "a\\..\\..\\x.md", ".git/x.md", "x.sh", "a//x.md", "x\0.md", 7]
)
def test_an_unsafe_path_becomes_the_id(a, path, tmp_path):
    other = Forger()
    other.send(a, other.event("safe", path=path))
    assert list(files(a)) == ["traces/safe.md"]
    assert not list(tmp_path.rglob("x.*"))


def test_nothing_is_written_through_a_link(a, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "y.md").write_text("mine")
    place(a, "link").symlink_to(outside)
    place(a, "y.md").symlink_to(outside / "y.md")
    other = Forger()
    other.send(a, other.event("one", path="link/x.md"), other.event("two", path="y.md"))
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"y.md": "mine"}
    assert "symbolic link" in reasons(a)


async def hang(request):
    await asyncio.Event().wait()


async def reset(request):
    request.transport.abort()
    return web.Response()


def streaming(chunk, pause):
    async def handler(request):
        await (response := web.StreamResponse()).prepare(request)
        for _ in range(100):
            await response.write(chunk)
            await asyncio.sleep(pause)
        return response

    return handler


def answering(**response):
    async def handler(request):
        return web.Response(**response)

    return handler


BOMB = {"body": gzip.compress(bytes(40 << 20)), "headers": {"Content-Encoding": "gzip"}}


@pytest.mark.parametrize(
    ("handler", "words"),
    [
        (hang, "in time"),
        (streaming(b" ", 0.1), "in time"),
        (reset, "broke off"),
        (streaming(bytes(1 << 20), 0), "32 MiB"),
        (answering(**BOMB), "32 MiB"),
        (answering(text="<html>"), "not JSON"),
        (answering(text="{}"), "breaks the protocol"),
        (answering(status=302, headers={"Location": "/elsewhere"}), "HTTP 302"),
    ],
)
async def test_a_broken_peer_does_not_stop_sync_with_another(
    a, b, aiohttp_raw_server, monkeypatch, handler, words
):
    if words == "in time":
        monkeypatch.setattr(client, "GREETING_SECONDS", 2)
    broken = await aiohttp_raw_server(handler)
    b.add("Good")
    with closing(LocalNode(b.path)) as remote:
        async with serving(remote, "127.0.0.1", 0, watch=False) as url:
            a.add_peer("broken", str(broken.make_url("")).rstrip("/"))
            a.add_peer("b", url)
            bad, good = await asyncio.to_thread(a.sync_peers)
    assert words in bad["error"] and good["error"] is None
    assert files(a) == files(b)


async def test_retries_back_off_with_jitter(a, aiohttp_raw_server, monkeypatch):
    waits, real_sleep = [], asyncio.sleep

    async def note(seconds):
        waits.append(seconds)
        if len(waits) == 12:
            raise asyncio.CancelledError
        await real_sleep(0)

    peer = Peer("broken", str((await aiohttp_raw_server(reset)).make_url("")).rstrip("/"))
    with closing(LocalNode(a.path)) as local:
        async with client.HttpPeer(local, client.Credentials(peer)) as remote:
            with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
                patch.setattr(asyncio, "sleep", note)
                await following.keep_in_sync(local, remote, peer)
    assert waits[0] <= 0.25 and all(15 <= wait <= 30 for wait in waits[8:])
    assert len(set(waits[8:])) == 4


def test_a_missing_payload_is_asked_for_and_the_file_waits(a, b, c):
    trace = b.add("Kiln", "one")
    agree(a, b, c)
    b.update(trace.id, body="two")
    sync(a, b, pull_only=True, through=tampering(lambda e: [e | {"payload": None}]))
    assert a.get(trace.id).body == "one" and "has not arrived" in reasons(a)
    sync(c, a)
    sync(b, c)
    sync(a, c)
    assert a.get(trace.id).body == "two" and reasons(a) == ""
