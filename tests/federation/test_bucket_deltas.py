"""Long notes cross a bucket as deltas, and no version is lost with a base."""

import base64
import random

import pytest
import zstandard
from folder_bucket import erase, exchange, withhold
from release import Node
from support import data, enrol, files, read

from noema_node.model import limits
from noema_node.model.log import deltas
from noema_node.sync.bucket import member_formats

WORD = "xylophone"
LONG = "".join(f"{random.Random(n).randbytes(30).hex()}\n" for n in range(600))


def items(bucket):
    return [item for segment in bucket.segments().values() for item in segment]


def count_deltas(bucket):
    return sum("delta" in item for item in items(bucket))


def size(bucket):
    return sum(file.stat().st_size for file in bucket.folder.glob("*.events"))


def test_an_edit_costs_little_also_after_compaction_and_new_members(a, bucket, member):
    b, trace = member("b"), a.add("Log", LONG)
    exchange(a, b)
    before = size(bucket)
    for number in range(10):
        (writer := (a, b)[number % 2]).append(trace.id, f"Line {number}")
        assert exchange(writer, a, b) == [None] * 3
    reader = member("reader", "reader")
    assert count_deltas(bucket) == 10 and size(bucket) - before < 10_000
    assert files(reader) == files(a) and reader.verify()["ok"]


def test_a_delta_waits_for_its_base_and_blocks_no_other_note(a, bucket, member):
    b, c = member("b"), member("c")
    exchange(b, c, a)
    trace = a.add("Log", LONG)
    base = bucket.upload(a)
    exchange(b)
    b.append(trace.id, "More"), b.add("Other")
    change = bucket.upload(b)
    put_back = withhold(base)
    assert "changes to ones that the bucket lacks" in exchange(c)[0]
    for number in range(8):
        c.add(f"Note {number}"), exchange(c)
    assert c.search("Other") and change.exists()
    put_back()
    assert exchange(c) == [None] and read(c, trace.path) == read(b, trace.path)


def test_deltas_that_are_listed_before_their_bases_arrive_in_one_sync(
    a, bucket, member, monkeypatch
):
    monkeypatch.setattr("noema_node.sync.bucket.bucket_sync.COMPACTION_COUNT", 99)
    b, c, d = member("b"), member("c"), member("d")
    exchange(b, c, d, a)
    trace, uploads = a.add("Log", LONG), []
    for writer in (a, b, c):
        writer.append(trace.id, writer.name)
        uploads.append(bucket.upload(writer))
        exchange(b, c)
    for place, file in enumerate(reversed(uploads)):
        file.rename(file.with_name(f"{place:012x}{file.name[12:]}"))
    assert exchange(d) == [None] and files(d) == files(c)


@pytest.mark.parametrize("how", ["forget", "purge"])
def test_erased_text_stays_in_no_delta(a, bucket, how):
    trace = a.add("Log", LONG)
    exchange(a)
    a.append(trace.id, WORD)
    exchange(a)
    assert count_deltas(bucket) == 1
    erase(a, trace, how)
    exchange(a)
    assert not any(item["payload"] or "delta" in item for item in items(bucket))


@pytest.mark.parametrize("case", ["the edit comes first", "it waits", "the purge comes first"])
def test_an_edit_outlives_the_purge_of_its_base(a, bucket, member, case, monkeypatch):
    monkeypatch.setattr("noema_node.sync.bucket.bucket_sync.COMPACTION_COUNT", 99)
    b, trace = member("b"), a.add("Log", LONG + WORD)
    exchange(a)
    a.append(trace.id, "Seen by both.")
    exchange(a, b)
    b.add("Early")
    early = bucket.upload(b)
    b.update(trace.id, body=LONG + "Edited.")
    change = bucket.upload(b)
    assert "delta" in bucket.segments()[change][0]
    # So that it is read before any segment that has the edit whole.
    change = change.rename(change.with_name("0" * 12 + change.name[12:]))
    away = {"it waits": early, "the purge comes first": change}.get(case)
    put_back = withhold(away) if away else lambda: None
    erase(a, trace, "purge")
    exchange(a)
    put_back()
    if case == "the purge comes first":
        assert "changes to ones" in exchange(a)[0] and exchange(b) == [None]
    assert exchange(a) == [None] and not bucket.has(WORD)
    assert member("c").get(trace.id).body == a.get(trace.id).body == LONG + "Edited."


def test_only_whole_versions_are_offloaded_and_they_still_serve_as_bases(a, bucket, member):
    b, first = member("b"), a.add("Log", LONG)
    exchange(a, b)
    second = a.append(first.id, "Second")
    a.update(first.id, title="Third")
    assert data(a, "offload")["versions"] == 1
    b.update(first.id, body="From b\n" + LONG)
    b.sync_peers()
    assert count_deltas(bucket) == 3 and exchange(a) == [None]
    assert a.get(first.id).body == f"From b\n{LONG}Second\n"
    assert [a.get(v.id, v.version).text for v in (first, second)] == [first.text, second.text]


@pytest.mark.parametrize("fault", ["other text", "too large", "no base64"])
def test_a_wrong_delta_is_replaced_by_the_right_one(a, bucket, member, fault):
    b, trace = member("b"), a.add("Log", LONG)
    exchange(a, b)
    b.append(trace.id, "More")
    file = bucket.upload(b)
    wrong = deltas.make(b"", WORD.encode())
    if fault == "too large":
        wrong = zstandard.compress(bytes(limits.PAYLOAD_BYTES + 1))
    wrong = 7 if fault == "no base64" else base64.b64encode(wrong).decode()
    bucket.put([item | {"delta": wrong} for item in bucket.segments()[file]])
    file.unlink()
    assert "does not match" in exchange(a)[0] and not count_deltas(bucket)
    assert exchange(a, b, a) == [None] * 3 and files(a) == files(b)


def test_a_segment_gives_only_so_many_bytes(a, bucket, member, monkeypatch):
    b, trace = member("b"), a.add("Log", LONG)
    for number in range(3):
        a.append(trace.id, str(number))
    exchange(a)
    monkeypatch.setattr("noema_node.sync.bucket.applying_deltas._MOST_BYTES", len(LONG))
    assert "was refused" in exchange(b)[0] and len(b.events(trace.id)) == 2


def test_only_a_member_that_has_shown_no_format_keeps_deltas_out(a, b, bucket):
    enrol(a, b, "reader")
    a.invite(bucket="store")
    trace = a.add("Log", LONG)
    for number in range(20):
        a.append(trace.id, str(number))
    assert bucket.upload(a).stat().st_size < len(LONG) and not count_deltas(bucket)
    a.revoke(next(m["name"] for m in a.members() if m["name"].startswith("invited")))
    a.append(trace.id, "More")
    assert exchange(a) == [None] and count_deltas(bucket) == 1


def test_the_first_release_is_refused_by_a_token_or_gets_every_version_whole(
    a, bucket, tmp_path, monkeypatch
):
    trace = a.add("Log", LONG)
    with Node.released(tmp_path / "old") as old:
        old.join(a.invite(bucket="store")["token"])
        a.append(trace.id, "One")
        with monkeypatch.context() as patch:
            # As for a writer that has not yet heard of the member.
            patch.setattr(member_formats, "all_read_deltas", lambda _: True)
            change = bucket.upload(a)
            late = "join", a.invite(bucket="store")["token"], "--path", tmp_path / "late"
        assert "Upgrade Noema first" in old.run(*late, "--name", "late", code=1).stderr
        assert "under a key" in old.run("federation", "sync", code=1).stderr and change.exists()

        for number in range(8):
            a.append(trace.id, str(number))
        assert exchange(a) == [None] and not count_deltas(bucket)
        old.run("federation", "sync")
        assert old.files() == {trace.path: read(a, trace.path).encode()}
        assert len(old.json("events", trace.id)) == 10 and old.json("verify")["ok"]
