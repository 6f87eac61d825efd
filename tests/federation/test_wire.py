"""Lean pages between nodes: deltas, their bounds, and progress across cuts."""

import asyncio
import struct
from contextlib import asynccontextmanager, closing

import pytest
import zstandard
from link import Link
from support import Forger, enrol, files, noise, read, relay, save, swap, traces_of

from noema_node.model import limits, names
from noema_node.model.errors import NoemaError
from noema_node.model.log import deltas
from noema_node.node.http_server import serving
from noema_node.sync import lean_pages
from noema_node.sync.http import resuming
from noema_node.sync.local_node import LocalNode
from noema_node.sync.pace import Pace
from noema_node.sync.protocol import BadMessageError

both_ways = pytest.mark.parametrize("direction", ["pull", "offer"])


def dense(size):
    """Text that compresses to about this size, and has no words to index."""
    signs = b"!$%&()*+,./;<>?@"
    return noise(2 * size).translate(signs * 16).decode()


@asynccontextmanager
async def linked(source, target, direction, **conditions):
    """Yields the link, and a function that syncs over it and returns the bytes that this took."""
    dialler, listener = (target, source) if direction == "pull" else (source, target)

    async def cross():
        before = link.bytes
        source.sync()
        (result,) = await asyncio.to_thread(dialler.sync_peers)
        assert result["error"] is None
        return link.bytes - before

    with closing(LocalNode(listener.path)) as node, Link(**conditions) as link:
        async with serving(node, "127.0.0.1", 0, watch=False) as url:
            dialler.add_peer("peer", f"http://127.0.0.1:{link.to(int(url.rpartition(':')[2]))}")
            yield link, cross


@both_ways
async def test_a_history_of_several_pages_costs_one_version_and_its_edits(a, b, direction):
    trace = a.add("Log", dense(50_000))
    for number in range(12):
        a.append(trace.id, f"Line {number}")
    async with linked(a, b, direction) as (_, cross):
        assert await cross() < 75_000
        swap(a, trace.path, "Line 3", "Line three")
        assert await cross() < 8000
    assert files(b) == files(a) and len(b.events()) == 14 and b.verify()["ok"]


@both_ways
async def test_a_receiver_that_lacks_the_base_gets_the_payload_whole(a, b, direction):
    trace = a.add("Log", dense(3000))
    (first,) = a.sync_events()["events"]
    a.append(trace.id, "Zebra")
    Forger().send(b, first | {"payload": None})
    async with linked(a, b, direction) as (_, cross):
        await cross()
    assert "Zebra" in read(b, trace.path) and files(b) == files(a)


async def test_an_edit_of_a_note_that_the_receiver_forgot_leaves_no_text(a, b):
    trace = a.add("Log", "quagga\n" + dense(3000))
    relay(a, b)
    b.forget(trace.id)
    a.append(trace.id, "More")
    a.add("Behind it")
    async with linked(a, b, "pull") as (_, cross):
        await cross()
    assert [found.title for found in b.list()] == ["Behind it"] and traces_of(b, "quagga") == []


@both_ways
async def test_a_note_and_a_file_larger_than_any_connection_arrive(a, b, direction):
    save(a, "noise.md", dense(600_000))
    save(a, "noise.bin", noise(600_000))
    async with linked(a, b, direction, cut_after=250_000) as (link, cross):
        await cross()
    assert link.cuts >= 4
    assert (b.folder / "noise.bin").read_bytes() == noise(600_000) and files(b) == files(a)


def last_event_as_sent(cortex):
    events = cortex.sync_events()["events"][-1:]
    return lean_pages.split(lean_pages.pack(cortex._engine, events, b"{}", alone=False))[0]


def test_a_version_that_is_stored_whole_still_travels_as_a_delta(a, monkeypatch):
    monkeypatch.setattr("noema_node.store.db.payloads._CHAIN_VERSIONS", 0)
    a.append(a.add("Log", dense(3000)).id, "More")
    assert len(last_event_as_sent(a)[0][-1]) < 200


@pytest.mark.parametrize("is_own", [True, False])
def test_a_subscriber_applies_no_delta_to_text_that_it_keeps_to_itself(a, b, is_own):
    author = a if is_own else b
    author.append(author.add("Log", dense(3000)).id, "More")
    relay(b, a)
    records = last_event_as_sent(a)
    assert "More" in lean_pages.rebuild(a._engine, records, {})[0][0]["payload"]
    a.set_mode("subscribe")
    with pytest.raises(lean_pages.NoBaseError):
        lean_pages.rebuild(a._engine, records, {})


def test_a_delta_of_the_largest_note_is_about_as_long_as_the_edit():
    base = dense(2_000_000).encode()
    edited = base[:2_000_000] + b"one line\n" + base[2_000_000:]
    assert len(delta := deltas.make(base, edited)) < 1000 and deltas.apply(base, delta) == edited


def test_deltas_are_bounded_each_and_together(a):
    a.append(a.add("Log", dense(3000)).id, "More")
    ((*event, _),) = last_event_as_sent(a)
    unsized = zstandard.ZstdCompressor(write_content_size=False).compress(bytes(99))
    for frames, words in [
        ([zstandard.compress(bytes(limits.PAYLOAD_BYTES + 1))], "does not decompress"),
        ([unsized], "does not decompress"),
        ([zstandard.compress(bytes(limits.MIB))] * 33, "32 MiB"),
    ]:
        with pytest.raises(BadMessageError, match=words):
            lean_pages.rebuild(a._engine, [(*event, frame) for frame in frames], {})


@pytest.mark.parametrize(
    ("size", "words"),
    [(limits.MESSAGE_BYTES + 1, "32 MiB"), (10_010, "too many"), (7, "not a lean page")],
)
def test_a_page_is_bounded(size, words):
    page = zstandard.compress(bytes(size))
    with pytest.raises(BadMessageError, match=words):
        lean_pages.split(struct.pack("!I", len(page)) + page + zstandard.compress(b"{}"))


def test_an_answer_that_has_changed_since_the_cut_is_sent_from_its_start():
    kept = {resuming.KEPT: f"{names.sha256(b'one')} 3"}
    assert resuming.remainder(b"one two", kept) == (b" two", {resuming.SKIPPED: "3"})
    assert resuming.remainder(b"two one", kept) == (b"two one", {})


async def test_pieces_are_joined_whatever_is_repeated_and_only_if_they_match():
    pieces = resuming.Pieces()

    def add(piece, start, caller="a", size=6):
        name = names.sha256(b"abcdef")
        return pieces.add(caller, piece, {resuming.PIECE: f"{name} {start} {size}"})

    assert [add(b"abc", 0), add(b"ab", 0), add(b"f", 5), add(b"def", 3, "b")] == [3, 3, 3, 0]
    assert add(b"cdef", 2) == b"abcdef"
    for size in (6, limits.MESSAGE_BYTES + 1):
        with pytest.raises(BadMessageError):
            add(b"abcxyz", 0, size=size)


async def test_a_transfer_that_gains_nothing_is_given_up():
    async def cut(*_):
        raise resuming.CutError("cut")

    async def forget(*_):
        return {resuming.RECEIVED: "0"}

    uploads = (resuming.upload(bytes(limits.MIB), Pace(), put) for put in (cut, forget))
    for transfer in (resuming.download(bytearray(), cut), *uploads):
        with pytest.raises(NoemaError):
            await transfer


def before_each_piece(monkeypatch, act):
    """Returns the lengths of the pieces that arrive."""
    add, arrived = resuming.Pieces.add, []

    def watched(pieces, caller, piece, headers):
        act(pieces, len(arrived))
        arrived.append(len(piece))
        return add(pieces, caller, piece, headers)

    monkeypatch.setattr(resuming.Pieces, "add", watched)
    return arrived


@pytest.mark.parametrize("withdrawal", ["forget", "revoke"])
async def test_an_upload_stops_at_an_erasure_or_a_revocation(a, b, monkeypatch, withdrawal):
    await asyncio.to_thread(enrol, a, b)
    made = a.add("Large", dense(900_000))
    name = made.id if withdrawal == "forget" else "b"
    arrived = before_each_piece(monkeypatch, lambda _, n: n or getattr(a, withdrawal)(name))
    with closing(LocalNode(b.path)) as node:
        async with serving(node, "127.0.0.1", 0, watch=False) as url:
            a.add_peer("b", url)
            results = await asyncio.to_thread(a.sync_peers)
    assert "while sending" in str(results) and len(arrived) == 1 and not files(b)


async def test_an_upload_begins_again_when_its_receiver_has_lost_the_pieces(a, b, monkeypatch):
    a.add("Large", dense(1_500_000))
    lost = []

    def lose_once(pieces, _):
        if not lost and sum(map(len, pieces._unfinished.values())) > 1_200_000:
            lost.append(pieces._unfinished.clear())

    before_each_piece(monkeypatch, lose_once)
    async with linked(a, b, "offer", cut_after=250_000) as (_, cross):
        await cross()
    assert lost and files(b) == files(a)


async def test_pieces_that_nobody_goes_on_with_are_dropped(monkeypatch):
    monkeypatch.setattr(resuming, "KEPT_SECONDS", 0)
    pieces, name = resuming.Pieces(), names.sha256(b"abcdef")
    assert pieces.add("", b"ab", {resuming.PIECE: f"{name} 0 6"}) == 2
    async with asyncio.timeout(10):
        while pieces._unfinished:  # noqa: ASYNC110
            await asyncio.sleep(0)
    assert pieces.add("", b"cd", {resuming.PIECE: f"{name} 2 6"}) == 0


async def test_one_pull_brings_many_payloads_that_are_lacking(a, b):
    for i in range(5):
        a.add(f"Note {i}", dense(150_000) + str(i))
    Forger().send(b, *(event | {"payload": None} for event in a.sync_events()["events"]))
    async with linked(a, b, "pull") as (_, cross):
        await cross()
    assert files(b) == files(a)


@pytest.mark.parametrize(("own", "relayed", "sent"), [(2, 0, 2), (9, 0, 0), (1, 1, 0)])
async def test_a_poll_brings_only_a_few_events_that_the_peer_wrote(a, b, own, relayed, sent):
    for cortex, count in ((a, own), (b, relayed)):
        for number in range(count):
            cortex.add(f"{cortex.name} {number}")
    relay(b, a)
    poll = {"have": {}, "limit": 0, "wait": 60}
    with closing(LocalNode(a.path)) as node:
        plain, answer = await node.sync_events(poll), await node.sync_events(poll | {"own": True})
    assert (len(plain["events"]), len(answer["events"])) == (0, sent)
    assert answer["more"] and answer["next"] == plain["next"]
