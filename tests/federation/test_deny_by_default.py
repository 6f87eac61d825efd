"""Whom the team does not know, it does not trust: authors, peers, names and keys."""

import json
import secrets
import shutil

import pytest
from release import Node
from support import (
    Forger,
    agree,
    configure,
    enrol,
    files,
    reasons,
    relay,
    roles,
    run,
    save,
    sync,
)
from teams import FEED, ask, head_of, invite

from noema_node import Cortex, NoemaError
from noema_node.model.team import bucket_encryption, statements
from noema_node.store.bucket import keyring
from noema_node.store.bucket.bucket_client import BucketClient
from noema_node.store.config import cortex_md
from noema_node.sync.bucket.key_grants import BucketKeys, Grant


@pytest.fixture
def bucket(a, tmp_path):
    a.add_bucket("store", url := (tmp_path / "bucket").as_uri())
    return url


def test_a_reader_that_takes_a_new_identity_erases_nothing(a, bucket, join):
    trace = a.append(a.add("Precious", "one").id, "two")
    b, guest = (
        join(a.invite(bucket="store", role=r)["token"], n)
        for r, n in (("writer", "b"), ("reader", "guest"))
    )
    guest.close()
    (guest.path / "noema-signing.key").unlink()
    configure(guest, "federation", role="writer", mode="sync")
    assert "will not sync" in run(guest, "forget", trace.id, "--yes").stderr
    # Its own sync may refuse, but it has the bucket's key and can write there itself.
    with Cortex(guest.path) as stranger:
        segment = bucket_encryption.seal(
            keyring.load(guest.path)[-1], stranger.sync_events(limit=99)["events"]
        )
    BucketClient(bucket).put(f"{9:012x}-{secrets.token_hex(12)}.events", segment)
    for member in (a, b, a):
        assert member.sync_peers()[0]["error"] is None
        assert files(member) == {trace.path: trace.text}
        assert not any(event["erased"] for event in member.events())
        assert "never admitted" in reasons(member)


def test_an_unknown_authors_events_wait_for_its_admission(a, b, c):
    enrol(a, b)
    early = c.add("Early")
    relay(c, b)
    assert files(b) == {}
    enrol(a, c)
    assert agree(a, b) == {early.path: early.text} and not reasons(b)


def test_a_writer_can_vouch_for_an_author_until_it_is_revoked(a, b, c):
    enrol(a, b)
    note = c.add("Outside")
    relay(c, b)
    run(b, "team", "vouch", c.id)
    assert agree(a, b) == {note.path: note.text} and roles(a)["c"] == "peer"
    a.revoke("b")
    c.add("Later")
    relay(c, a)
    assert files(a) == {note.path: note.text} and roles(a)["c"] == "revoked"
    with pytest.raises(NoemaError, match="c was revoked"):
        sync(a, c)


def test_a_configured_plain_peer_keeps_working_and_one_behind_it_does_not(a, b, c, make):
    before = c.add("Before the team")
    sync(a, c)
    enrol(a, b)
    after = c.add("After")
    (far := make("far")).add("Far")
    sync(c, far), sync(a, c)
    assert agree(a, b).keys() == {before.path, after.path}


def test_what_outsiders_wrote_before_the_upgrade_stays_for_every_member(tmp_path, b, c):
    script = """
import json, sys
from noema_node import Cortex
from noema_node.cortex import replay
with Cortex(sys.argv[1]) as cortex:
    replay.receive(cortex._core, replay.unpack(json.loads(sys.argv[2]), {}, True)[0], "a peer")
"""
    forger = Forger()
    with Node.released(tmp_path / "old") as old:
        old.init().json("invite", "--host", "127.0.0.1")
        old.python(script, old.path, json.dumps([forger.event("outside")]))
        founder = old.upgrade()
        enrol(founder, b)
        forger.send(b, forger.event("later"))
        assert agree(founder, b) == {"traces/outside.md": "text"}


def test_a_member_whose_admission_became_void_gets_nothing(a, b, c, up, join):
    enrol(a, b)
    enrol(a, c)
    agree(a, b, c)
    token = invite(b)
    up(b)
    accomplice = join(token, "accomplice")
    sync(c, b)
    c.add_peer("accomplice", up(accomplice).url)
    assert c.sync_peers("accomplice")[0]["error"] is None
    a.revoke("b")
    relay(a, c)
    c.add("New")
    assert "no valid admission" in c.sync_peers("accomplice")[0]["error"]
    assert ask(up(c).port, FEED + "sync_events", {"have": {}}, accomplice)[0] == 403
    assert files(accomplice) == {}


def rename(cortex, name):
    with cortex_md.editing(cortex.path) as settings:
        settings["name"] = name


def test_a_member_goes_by_its_admitted_name_whatever_it_claims(a, b):
    enrol(a, b)
    rename(b, "a")
    save(b, "spoof.md", "---\norigin: a\n---\nThe kiln is sold.\n")
    b.add("Kiln", "It is cracked.")
    agree(a, b)
    for node in (a, b):
        assert {event["origin"] for event in node.events() if event["trace_id"]} == {"b"}
        assert [item["origin"] for item in node.recall("kiln").items] == ["b", "b"]
        assert node.verify()["ok"]
    assert "knows this cortex as b" in reasons(b)


def test_a_newcomer_through_a_bucket_cannot_take_a_members_name(a, bucket, join, tmp_path):
    with Cortex.join(a.invite(bucket="store")["token"], tmp_path / "other", "A") as other:
        other.add("Kiln")
        other.sync_peers()
    a.sync_peers()
    assert a.list()[0].origin.startswith("invited-") and len(roles(a)) == 2


def test_nobody_can_begin_a_stream_under_an_id_that_another_key_gives(a, b):
    squatter = Forger(b.id)
    assert "another key" in str(squatter.send(a, squatter.event("first")).refused)
    b.add("Mine")
    assert len(agree(a, b)) == 1 and b.id == statements.id_for(b.keygen())


@pytest.mark.parametrize("in_a_team", [False, True])
def test_a_rotation_ends_the_old_key_and_keeps_what_it_signed(a, b, c, in_a_team):
    if in_a_team:
        enrol(a, b), enrol(a, c)
    kept, thief = b.add("Kept"), Forger.as_member(b)
    b.keygen(rotate=True)
    thief.send(c, thief.event("early"))
    agree(b, a, c)
    thief.send(a, thief.event(kept.id, action="forget", parents=[head_of(a, kept.id)]))
    assert agree(a, b, c) == {kept.path: kept.text} and "had been replaced" in reasons(c)


def test_a_thief_cannot_undo_a_rotation_with_its_own(a, b, c, tmp_path):
    enrol(a, b), enrol(a, c)
    b.add("Kept")
    b.close()
    shutil.copytree(b.path, tmp_path / "stolen")
    b.keygen(rotate=True)
    agree(b, a, c)
    with Cortex(tmp_path / "stolen") as thief:
        thief.keygen(rotate=True)
        thief.add("Planted")
        relay(thief, a), relay(a, thief)
        with pytest.raises(NoemaError, match="key has been replaced"):
            thief.add("More")
    b.add("Later")
    agree(a, b, c)
    assert {trace.title for trace in c.list()} == {"Kept", "Later"}


def test_a_readers_grant_shuts_nobody_out_of_the_bucket(a, bucket, join):
    b, guest = (
        join(a.invite(bucket="store", role=r)["token"], n)
        for r, n in (("writer", "b"), ("reader", "guest"))
    )
    a.sync_peers()
    boxes = [row[0] for row in a._engine.db.execute("SELECT box FROM members")]
    grant = Grant(
        secrets.token_bytes(32), guest.id, guest.keygen(), frozenset([a.id]), 99, frozenset([b.id])
    )
    BucketKeys(guest._engine, BucketClient(bucket))._publish(grant, boxes)
    note = a.add("After")
    for member in (a, a, b):
        assert member.sync_peers()[0]["error"] is None
    assert files(b) == {note.path: note.text}


def test_a_revoked_node_says_that_its_changes_will_not_sync(a, up, join):
    token = invite(a)
    up(a)
    b = join(token, "b")
    assert "will not sync" not in run(b, "add", "--title", "Before").stderr
    a.revoke("b")
    run(b, "federation", "sync", code=1)
    assert "will not sync" in run(b, "add", "--title", "After").stderr
    assert "is no longer a member" in reasons(b)


@pytest.mark.parametrize(
    "token", ["", "noema1-", "noema1-" + "A" * 1_000_000, "noema1-eJwDAAAAAAE"], ids=range(4)
)
def test_a_malformed_token_makes_nothing(token, tmp_path):
    with pytest.raises(NoemaError, match="not a whole token"):
        Cortex.join(token, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_member_that_upgrades_late_does_not_vouch_for_an_erasure(a, b):
    enrol(a, b)
    note, stranger = a.add("Precious"), Forger()
    events = (
        stranger.event("kept"),
        stranger.event(note.id, action="forget", parents=[head_of(a, note.id)]),
    )
    late = Forger.as_member(b)
    stranger.send(a, *events)
    late.send(a, late.event("", action="vouch", member="FORGER", tips=[stranger.prev]))
    assert files(a) == {note.path: note.text, "traces/kept.md": "text"}


@pytest.mark.parametrize("is_reachable", [False, True])
def test_a_rotation_on_a_restored_backup_voids_nothing_that_came_after_it(
    a, up, join, tmp_path, is_reachable
):
    token = invite(a)
    hub = up(a)
    b = join(token, "b")
    b.backup(tmp_path / "b.tar.gz")
    note = b.add("Since the backup")
    b.sync_peers()
    if not is_reachable:
        hub.stop()
    with Cortex.restore_backup(tmp_path / "b.tar.gz", tmp_path / "new") as restored:
        said = run(restored, "keygen", "--rotate").stderr
        assert agree(restored, a) == {note.path: note.text}
    assert ("old key still works" in said) != is_reachable
