"""No segment keeps an erased text, and no event is lost in removing it."""

import json

import pytest
from folder_bucket import Bucket, erase, exchange, withhold
from release import Node
from support import enrol, files, run, sync

from noema_node.model.errors import NoemaError
from noema_node.store.bucket.bucket_client import BucketClient
from noema_node.sync.bucket.bucket_sync import BucketSync

WORD = "xylophone"


def titles(cortex):
    return sorted(trace.title for trace in cortex.list())


@pytest.mark.parametrize("how", ["forget", "purge"])
def test_a_segment_with_waiting_events_loses_the_text_and_no_event(a, bucket, member, how):
    b = member("b")
    trace = a.add("Slip", WORD)
    slip = bucket.upload(a)
    b.add("Early")
    early = bucket.upload(b)
    b.add("Late")
    late = bucket.upload(b)
    # As b would compact the two.
    bucket.put(bucket.segments()[slip] + bucket.segments()[late])
    slip.unlink(), late.unlink()
    put_back, before = withhold(early), bucket.headers()
    kept = BucketSync(a._engine, bucket.peer)
    assert "wait for earlier" in kept.sync()["error"] and bucket.has(WORD)

    erase(a, trace, how)
    kept.sync()
    assert not bucket.has(WORD) and bucket.headers() > before
    kept.sync()
    settled, requests = bucket.segments(), kept.client.requests
    kept.sync()
    assert bucket.segments() == settled and kept.client.requests == requests + 1
    put_back()
    assert kept.sync()["error"] is None and a.verify()["ok"]
    assert titles(a) == titles(member("c")) == ["Early", "Late"]


@pytest.mark.parametrize("how", ["forget", "purge"])
def test_only_a_forget_erases_a_version_that_was_never_stored(a, bucket, member, how):
    """An edit that a purge had not seen brings the trace back, so its text is still needed."""
    trace = a.add("Slip", "plain")
    b = member("b")
    b.add("Early")
    early = bucket.upload(b)
    b.update(trace.id, body=WORD)
    exchange(b)
    put_back = withhold(early)
    erase(a, trace, how)
    exchange(a)
    assert bucket.has(WORD) == (how == "purge")
    put_back()
    assert exchange(a, b, a) == [None] * 3
    assert files(a) == files(b) and (WORD in str(files(a))) == (how == "purge")


def test_a_forget_that_a_waiting_lock_makes_void_loses_nothing(a, bucket, member):
    trace = a.add("Slip", WORD)
    b = member("b")
    b.add("Early")
    early = bucket.upload(b)
    b.lock(trace.id)
    exchange(b)
    put_back = withhold(early)
    a.forget(trace.id)
    exchange(a)
    assert not bucket.has(WORD)
    put_back()
    exchange(b, a)
    assert WORD in a.get(trace.id).body and files(a) == files(b)


def _with_later_seq(event):
    header = json.loads(event["header"])
    return [event | {"header": json.dumps(header | {"seq": header["seq"] + 1})}]


ODD_COPIES = {
    "wrong payload": lambda event: [event | {"payload": event["payload"] + " "}],
    "wrong signature": _with_later_seq,
    "no header": lambda event: [{"payload": event["payload"]}],
    "no list": lambda event: event,
    "twice": lambda event: [event, event | {"payload": None}],
}


@pytest.mark.parametrize("how", ["forget", "purge"])
@pytest.mark.parametrize("odd", ODD_COPIES)
def test_an_odd_copy_of_an_event_loses_the_text(a, bucket, odd, how):
    exchange(a)
    trace = a.add("Slip", WORD)
    file = bucket.upload(a)
    bucket.put(ODD_COPIES[odd](*bucket.segments()[file]))
    erase(a, trace, how)
    exchange(a)
    assert not bucket.has(WORD)


def test_a_wrong_payload_is_replaced_by_the_right_one(a, bucket, member):
    b = member("b")
    b.add("Kiln", "dawn"), b.add("Glaze")
    file = bucket.upload(b)
    kiln, glaze = bucket.segments()[file]
    bucket.put([kiln | {"payload": WORD}, glaze])
    file.unlink()
    assert "does not match" in exchange(a)[0] and not bucket.has(WORD)
    assert exchange(a) == [None] and "Glaze" in titles(a)
    exchange(b, a)
    assert files(a) == files(b) and titles(a) == ["Glaze", "Kiln"]


@pytest.mark.parametrize("late", ["edit", "compaction"])
def test_an_upload_by_a_node_that_had_not_heard_is_erased_next(a, bucket, member, late):
    trace = a.add("Slip", WORD)
    b = member("b")
    slow = BucketSync(b._engine, bucket.peer)
    slow.sync()
    listing = slow.client.listing()
    a.forget(trace.id)
    exchange(a)
    assert not bucket.has(WORD)
    # b has listed and pulled before the forget, and pushes after it.
    if late == "edit":
        b.append(trace.id, "more")
        slow._push(listing)
    else:
        slow._upload(slow._keys.current(), [*range(1, b.status()["events"] + 1)])
    assert bucket.has(WORD)
    assert exchange(b) == [None] and not bucket.has(WORD)


def test_each_bucket_is_erased_when_a_writer_syncs_with_it(a, b, bucket, tmp_path):
    enrol(a, b)
    second = Bucket(tmp_path / "second", a, "second")
    trace = a.add("Slip", WORD)
    run(a, "federation", "sync")
    sync(b, a)
    b.forget(trace.id)
    b.add_bucket("store", bucket.peer.endpoint)
    exchange(b)
    assert not bucket.has(WORD) and second.has(WORD)
    run(a, "federation", "sync")
    assert not second.has(WORD)


def failing(*_):
    raise NoemaError("the bucket cannot be reached")


def test_a_damaged_segment_is_replaced_also_after_a_failed_try(a, bucket, monkeypatch):
    exchange(a)
    trace, _ = a.add("Slip", WORD), a.add("Stays")
    file = bucket.upload(a)
    file.write_bytes(file.read_bytes()[:-1])
    a.forget(trace.id)
    with monkeypatch.context() as patch:
        patch.setattr(BucketClient, "put", failing)
        assert "cannot be reached" in exchange(a)[0]
    assert exchange(a) == [None] and not bucket.has(WORD) and bucket.has("Stays")


@pytest.mark.parametrize("step", ["put", "delete"])
def test_an_interrupted_copy_loses_no_event_and_is_done_again(a, bucket, member, monkeypatch, step):
    trace = a.add("Slip", "plain")
    b = member("b")
    b.add("Early")
    early = bucket.upload(b)
    b.update(trace.id, body=WORD), b.add("Late")
    late = bucket.upload(b)
    put_back, arrive_late = withhold(early), withhold(late)
    a.forget(trace.id)
    exchange(a)
    arrive_late()
    kept = BucketSync(a._engine, bucket.peer)
    with monkeypatch.context() as patch:
        patch.setattr(BucketClient, step, failing)
        assert "cannot be reached" in kept.sync()["error"]
    kept.sync()
    assert not bucket.has(WORD)
    put_back()
    assert exchange(a) == [None] and titles(a) == ["Early", "Late"]


def test_the_first_release_reads_a_copied_segment(a, bucket, member, tmp_path):
    trace = a.add("Slip", "plain")
    b = member("b")
    b.add("Early")
    early = bucket.upload(b)
    b.update(trace.id, body=WORD), b.add("Late")
    exchange(b)
    put_back = withhold(early)
    a.forget(trace.id)
    exchange(a)
    assert not bucket.has(WORD)
    put_back()
    with Node.released(tmp_path / "old") as old:
        old.join(a.invite(bucket="store")["token"])
        assert sorted(trace["title"] for trace in old.json("list")) == ["Early", "Late"]
        old.run("verify")
