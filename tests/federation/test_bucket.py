"""Sync through a folder, and through a real S3 server."""

import os
import secrets

import pytest
import s3
from support import (
    agree,
    configure,
    data,
    enrol,
    files,
    noise,
    place,
    read,
    reasons,
    run,
    save,
    swap,
    sync,
    tree,
    until,
)

from noema_node import Cortex
from noema_node.model.limits import MIB
from noema_node.model.names import sha256
from noema_node.model.team import bucket_encryption
from noema_node.store.bucket import keyring
from noema_node.store.bucket.bucket_client import BLOCKS, BucketClient
from noema_node.store.config.cortex_md import Peer
from noema_node.sync.bucket import bucket_sync
from noema_node.sync.bucket.bucket_sync import BucketSync
from noema_node.sync.bucket.key_grants import BucketKeys


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not s3.program():
        pytest.skip("SeaweedFS is not installed; set WEED to its program")
    with s3.seaweed(tmp_path_factory.mktemp("seaweed")) as variables:
        yield variables


@pytest.fixture
def url(request, a, tmp_path, monkeypatch):
    """The address of a bucket that `a` has added: a folder, unless the test asks for S3."""
    address = (tmp_path / "the bucket").as_uri()
    if getattr(request, "param", "") == "s3":
        for name, value in request.getfixturevalue("s3_server").items():
            monkeypatch.setenv(name, value)
        address = f"s3://{s3.BUCKET}/{secrets.token_hex(4)}"
    run(a, "federation", "add-bucket", "store", address)
    return address


@pytest.fixture
def join(a, url, tmp_path, stack):
    def join(name, *options, token=None):
        token = token or data(a, "invite", "--bucket", "store", *options)["token"]
        run(None, "join", token, "--name", name, "--path", tmp_path / name)
        return stack.enter_context(Cortex(tmp_path / name))

    return join


def sync_each(*cortexes, code=0):
    return [run(cortex, "federation", "sync", code=code).output for cortex in cortexes]


def contents(url):
    store = BucketClient(url)
    return {name: store.get(name) for name in store.listing()}


def segments(url):
    return sorted(name for name in contents(url) if name.endswith(".events"))


def decrypted(url, keys):
    found = []
    for name in segments(url):
        try:
            found += bucket_encryption.unseal(keys, BucketClient(url).get(name))
        except bucket_encryption.NoKeyError:
            continue
    return str(found)


both = pytest.mark.parametrize("url", ["folder", "s3"], indirect=True)


@both
def test_nodes_that_never_meet_diverge_resolve_and_restore_a_third(a, url, join):
    trace = a.add("Xylophone", "blue\n")
    b = join("b")
    for node in (a, b):
        swap(node, trace.path, "blue", f"from {node.name}")
    sync_each(a, b, a)
    assert files(a) == files(b) and len(files(a)) == 2
    b.resolve(trace.id, accept="a")
    sync_each(b, a)
    token = data(b, "invite", "--bucket", "store")["token"]
    c = join("c", token=token)
    assert files(c) == files(a) == {trace.path: read(a, trace.path)} and "from a" in read(
        c, trace.path
    )
    assert len(c.events(trace.id)) == 4 and c.verify()["ok"]
    assert [m["name"] for m in data(c, "members")] == ["a", "b", "c"]
    assert "has been used" in run(None, "join", token, "--name", "d", "--path", "d", code=1).stderr
    stored = str(contents(url)).lower()
    assert not [
        word for word in ("xylophone", "from a", "trace_id", a.id.lower()) if word in stored
    ]
    assert os.environ.get("AWS_SECRET_ACCESS_KEY", "\0") not in (a.path / "cortex.md").read_text()


@both
def test_small_segments_are_compacted_and_an_idle_poll_is_one_request(a, url, join):
    b, store = join("b"), BucketSync(a._engine, Peer("store", url))
    for number in range(70):
        a.add(f"Note {number}")
        assert store.sync()["error"] is None
    assert len(segments(url)) <= 2 * bucket_sync.COMPACTION_COUNT
    before = store.client.requests
    store.sync()
    assert store.client.requests == before + 1
    sync_each(b)
    assert files(a) == files(b)


@both
@pytest.mark.parametrize("fault", ["missing", "cut short", "flipped"])
def test_a_bad_segment_blocks_nothing_else_and_is_uploaded_again(a, url, join, fault):
    b, c = join("b"), join("c")
    sync_each(a, b, c)
    before = set(segments(url))
    a.add("Spoiled")
    sync_each(a)
    (name,) = set(segments(url)) - before
    b.add("Fine")
    sync_each(b)
    content = BucketClient(url).get(name)
    if fault == "missing":
        BucketClient(url).delete(name)
    else:
        BucketClient(url).put(
            name, content[:-20] if fault == "cut short" else content[:50] + b"xx" + content[52:]
        )
    (said,) = sync_each(c, code=int(fault != "missing"))
    assert [trace.title for trace in c.list()] == ["Fine"] and (name in said) == (
        fault != "missing"
    )
    sync_each(a, c)
    assert files(c) == files(a) and len(files(c)) == 2 and reasons(c) == ""


def test_segments_that_are_listed_late_or_out_of_order_still_sync(a, url, join, monkeypatch):
    b = join("b")
    monkeypatch.setattr(bucket_sync, "SEGMENT_EVENTS", 2)
    trace, before = a.add("Log"), set(segments(url))
    for number in range(5):
        a.append(trace.id, str(number))
    sync_each(a)
    store, new = BucketClient(url), sorted(set(segments(url)) - before)
    with monkeypatch.context() as patch:
        listing = BucketClient.listing
        patch.setattr(
            BucketClient,
            "listing",
            lambda self: {k: v for k, v in listing(self).items() if k != new[0]},
        )
        assert data(a, "federation", "sync")[0]["offered"] == 0
        assert "wait for earlier" in sync_each(b, code=1)[0]
    store.put("f" * 12 + new[0][12:], store.get(new[0]))
    store.delete(new[0])
    sync_each(b)
    assert files(a) == files(b)


def test_a_revoked_member_gets_no_new_key(a, url, join):
    b, c = join("b"), join("c")
    sync_each(a, b)
    run(a, "revoke", "b")
    a.add("Xylophone")
    sync_each(a, c)
    assert files(c) == files(a) == files(join("late")) != {}
    assert "revoked" in sync_each(b, code=1)[0] and files(b) == {}
    assert "Xylophone" not in decrypted(url, keyring.load(b.path))
    assert "Xylophone" in decrypted(url, keyring.load(c.path))


def test_a_direct_member_uses_the_bucket_too_and_a_reader_only_reads(a, b, c, url, join):
    enrol(a, b)
    a.add("Kiln")
    sync_each(a)
    run(b, "federation", "add-bucket", "store", url)
    run(b, "federation", "sync", "store")
    reader = join("reader", "--role", "reader")
    before = contents(url)
    sync_each(reader)
    assert files(b) == files(reader) == files(a) and contents(url) == before
    assert "not empty" in run(c, "federation", "add-bucket", "store", url, code=1).stderr


@both
@pytest.mark.parametrize("how", ["forget", "purge"])
def test_erasure_rewrites_the_segments(a, url, join, how):
    trace = a.add("Slip", "xylophone")
    a.add("Stays")
    b = join("b")
    assert "xylophone" in decrypted(url, keyring.load(a.path))
    b.forget(trace.id) if how == "forget" else (b.remove(trace.id), b.purge())
    sync_each(b)
    assert "xylophone" not in decrypted(url, keyring.load(a.path))
    sync_each(a)
    assert "xylophone" not in decrypted(url, keyring.load(a.path))
    assert [trace.title for trace in join("late").list()] == ["Stays"]


def test_offloaded_versions_are_fetched_on_demand_or_waited_for(
    a, b, c, url, tmp_path, monkeypatch
):
    monkeypatch.setattr("noema_node.store.bucket.offloaded_payloads._RETRY_SECONDS", 0)
    first = a.add("Log", "one\n\ntwo\n")
    agree(a, b)
    a.update(first.id, body="ONE\n\ntwo\n")
    assert data(a, "offload")["versions"] == 1 and a.verify()["ok"]
    assert data(a, "get", first.id, "--version", first.version)["text"] == first.text
    sync(c, a)
    assert c.get(first.id, first.version).text == first.text
    assert "--undo" in run(a, "federation", "remove-peer", "store", code=1).stderr

    (tmp_path / "the bucket").rename(tmp_path / "away")
    assert "offloaded" in run(a, "get", first.id, "--version", first.version, code=1).stderr
    b.update(first.id, body="one\n\nTWO\n")
    sync(a, b)
    assert a.get(first.id).body == "ONE\n\ntwo\n" and "waits until the bucket" in reasons(a)
    assert "cannot be reached" in sync_each(a, code=1)[0]
    (tmp_path / "away").rename(tmp_path / "the bucket")
    sync_each(a)
    assert a.get(first.id).body == "ONE\n\nTWO\n" and files(a) == files(b)
    # The merge has taken its base back, so it goes again once an edit has joined the heads.
    a.append(first.id, "three")
    assert data(a, "offload")["versions"] == data(a, "offload", "--undo")["versions"] > 0
    run(a, "federation", "remove-peer", "store")
    assert a.get(first.id, first.version).text == first.text


def test_running_nodes_follow_the_bucket(a, url, join, serve):
    b = join("b")
    for node in (a, b):
        configure(node, "federation", interval="200ms")
        serve(node)
        node.add(f"From {node.name}")
    until(lambda: len(files(a)) == 2 and files(a) == files(b))
    until(lambda: data(a, "federation", "status")[0]["behind"] == 0)


@pytest.mark.parametrize("url", ["s3"], indirect=True)
def test_wrong_credentials_are_named_and_never_shown(a, url, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistaken")
    (said,) = sync_each(a, code=1)
    assert "AWS variables" in said and "mistaken" not in said
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "needs credentials" in sync_each(a, code=1)[0]


@pytest.mark.parametrize("url", ["s3"], indirect=True)
def test_the_default_profile_takes_the_place_of_the_variables(a, url, join, home, monkeypatch):
    (home / ".aws").mkdir()
    (home / ".aws/config").write_text(f"[default]\nendpoint_url={os.environ['AWS_ENDPOINT_URL']}")
    keys = [f"{n.lower()}={os.environ[n]}" for n in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    (home / ".aws/credentials").write_text("\n".join(["[default]", *keys]))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    a.add("Kiln")
    assert files(join("b")) == files(a) != {}


def test_a_writer_that_sees_the_new_key_first_does_not_pass_it_on(a, url, join):
    b, c = join("b"), join("c")
    sync_each(a, b, c)
    before = set(segments(url))
    run(a, "revoke", "c")
    a.add("Xylophone")
    sync_each(a)
    store = BucketClient(url)
    late = {name: store.get(name) for name in set(segments(url)) - before}
    for name in late:
        store.delete(name)
    b.add("Xylophone too")
    sync_each(b)
    for name, content in late.items():
        store.put(name, content)
    sync_each(c, code=1)
    assert "Xylophone" not in decrypted(url, keyring.load(c.path))


def test_an_empty_mount_point_is_not_filled_unasked(a, url, tmp_path):
    a.add("Kiln")
    sync_each(a)
    (tmp_path / "the bucket").rename(tmp_path / "away")
    (tmp_path / "the bucket").mkdir()
    assert "mounted" in sync_each(a, code=1)[0] and contents(url) == {}
    run(a, "federation", "reset-peer", "store")
    sync_each(a)
    assert "Kiln" in decrypted(url, keyring.load(a.path))


def blocks(url):
    return BucketClient(url).listing(BLOCKS)


@pytest.mark.parametrize("url", ["folder", "s3"], indirect=True)
def test_attachments_pass_through_a_bucket_sealed_and_are_erased_there(a, url, join):
    video = b"zanzibar" + noise(2 * MIB)
    save(a, "holiday.mp4", video)
    sync_each(a)
    laptop = join("laptop")
    assert tree(laptop.folder) == {"holiday.mp4": video} and len(blocks(url)) == 3
    stored = b"".join(name.encode() + BucketClient(url).get(name) for name in blocks(url))
    for known in (b"zanzibar", b"holiday", sha256(video[:MIB]).encode()):
        assert known not in stored
    place(laptop, "holiday.mp4").rename(place(laptop, "trip.mp4"))
    save(laptop, "p.png", "picture")
    assert laptop.sync_peers()[0]["sent_bytes"] == len("picture")
    sync_each(a)
    assert tree(a.folder) == tree(laptop.folder) and a.status()["peers"][0]["in_step"]
    a.forget("trip.mp4")
    sync_each(a, laptop, a)
    assert len(blocks(url)) == 1 and [*tree(laptop.folder)] == ["p.png"]


def test_a_damaged_block_in_a_bucket_is_named_and_uploaded_again(a, url, join):
    laptop = join("laptop")
    save(a, "p.png", "picture")
    sync_each(a)
    (name,) = blocks(url)
    BucketClient(url).delete(name)
    BucketClient(url).put(name, b"rot" * 30)
    assert "damaged" in sync_each(laptop, code=1)[0] and tree(laptop.folder) == {}
    sync_each(a, laptop)
    assert tree(laptop.folder) == {"p.png": b"picture"}


def test_an_event_that_is_logged_during_an_exchange_counts_as_not_uploaded(a, url, monkeypatch):
    a.sync_peers()
    push = BucketSync._push
    monkeypatch.setattr(BucketSync, "_push", lambda *given: (push(*given), a.add("Late")))
    BucketSync(a._engine, a._engine.settings.peers[0]).sync()
    assert a.peers()[0]["behind"] == 1


def test_running_nodes_move_attachments_through_a_bucket(a, url, join, up):
    laptop = join("laptop")
    configure(laptop, "federation", interval="1s")
    up(a), up(laptop)
    save(a, "p.png", "picture")
    until(lambda: read(laptop, "p.png") == "picture")


def test_a_revoked_member_cannot_read_later_blocks(a, url, join):
    laptop = join("laptop")
    sync_each(a)
    a.revoke("laptop")
    save(a, "p.png", "picture")
    sync_each(a)
    (name,) = blocks(url)
    old_keys = BucketKeys(laptop._engine, BucketClient(url)).keyring
    assert old_keys
    for key in old_keys:
        with pytest.raises(bucket_encryption.UnreadableError):
            bucket_encryption.unseal_block(key, BucketClient(url).get(name), sha256(b"picture"))
