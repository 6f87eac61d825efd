"""Members that may only read: one that keeps to that, and one that does not."""

import secrets
import shutil
from contextlib import suppress

import pytest
from support import NO_BYTES, Forger, agree, configure, enrol, files, read, run, save, swap, sync
from teams import FEED, ask, head_of, invite

from noema_node import NoemaError
from noema_node.model.log.event import Signer, new_ulid
from noema_node.model.team import bucket_encryption, statements
from noema_node.store.bucket import keyring
from noema_node.store.bucket.bucket_client import BucketClient


def test_a_readers_notes_are_held_until_it_becomes_a_writer(a, b, c, up, join):
    trace, token = a.add("Kiln", "old"), invite(a, "--role", "reader")
    up(a)
    c.add("History")
    assert "new folder" in run(None, "join", token, "--path", c.path, code=1).stderr
    save(b, "mine.md", "mine")
    join(token, "b")
    swap(b, trace.path, "old", "new")
    run(b, "federation", "sync")
    assert len(b.status()["held"]) == 2 and files(a) == {trace.path: trace.text}
    assert "reader" in run(b, "invite", "--host", "127.0.0.1", code=1).stderr
    join(invite(a), "b")
    run(b, "federation", "sync")
    assert files(a) == files(b) and read(a, "mine.md") == "mine"


# Each action has a trace of its own, so that the effect of one cannot hide another's.
TARGETS = {action: f"20260101-{action}" for action in ("update", "trash", "purge", "forget")}


@pytest.fixture
def targets(a):
    for action, trace_id in TARGETS.items():
        save(a, f"{action}.md", f"---\nid: {trace_id}\n---\nText to {action}.\n")
    a.remove("purge.md")


def state(cortex):
    """All that the attempts would change: files, the text of old versions, and who is a member."""
    cortex.sync()
    return {
        "files": files(cortex),
        "erased": [event["version"] for event in cortex.events() if event["erased"]],
        "members": {
            m["id"]: m["role"] for m in cortex.members() if m["role"] not in ("unadmitted", "peer")
        },
    }


def events_by(author, cortex):
    """The action and state of each event from `author` in a cortex's log, except key rotations."""
    found = (e for e in cortex.events() if e["cortex_id"] == author.id)
    return {(e["action"], e["state"]) for e in found if e["action"] != "rotate"}


def forged_events(author, victim):
    """Every kind of change, signed with the author's own key and otherwise in order."""
    forger = Forger.as_member(author)

    def change(action, **fields):
        trace_id = TARGETS[action]
        parents = [head_of(author, trace_id)]
        return forger.event(trace_id, f"{action}.md", action=action, parents=parents, **fields)

    def admit(member, signer):
        consent = signer.sign(statements.consent(author.id, member, "writer", "x"))
        fields = {"role": "writer", "certificate": "x", "member_key": signer.key}
        return forger.event("", action="admit", member=member, consent=consent, **fields)

    return forger, [
        change("update", text="Forged.\n"),
        change("trash", area="trash", text="Gone.\n"),
        change("purge"),
        change("forget"),
        admit(new_ulid(), Signer(bytes(32))),
        admit(author.id, forger.signer),
        forger.event("", action="revoke", member=victim.id, tips=[]),
    ]


def test_the_forged_events_take_effect_when_the_founder_signs_them(a, b, c, targets):
    """This shows that a reader's are void because of its role, and not for a flaw in them."""
    enrol(a, b)
    enrol(a, c)
    agree(a, b, c)
    forger, events = forged_events(a, victim=c)
    forger.send(b, *events)
    after = state(b)
    assert after["files"] == {"traces/update.md": "Forged.\n", "trash/traces/trash.md": "Gone.\n"}
    assert (
        after["members"].pop(c.id) == "revoked" and [*after["members"].values()] == ["writer"] * 3
    )


def try_every_command(reader, victim):
    attempts = [
        lambda: reader.update(TARGETS["update"], body="Forged.\n"),
        lambda: reader.remove(TARGETS["trash"]),
        reader.purge,
        lambda: reader.forget(TARGETS["forget"]),
        lambda: reader.invite(host="127.0.0.1"),
        lambda: reader.revoke(victim.id),
    ]
    for attempt in attempts:
        with suppress(NoemaError):
            attempt()
    save(reader, "new.md", "Forged.\n")
    reader.sync()


def with_edited_settings(reader, victim):
    """Its own log still says that it is a reader, so it signs nothing."""
    try_every_command(reader, victim)
    return set()


def without_its_log(reader, victim):
    """Now only `cortex.md` says what it is, so its own commands let it change traces."""
    reader.close()
    shutil.rmtree(reader.path / "db")
    try_every_command(reader, victim)
    return {"create", *TARGETS}


def with_forged_events(reader, victim):
    forger, events = forged_events(reader, victim)
    assert forger.send(reader, *events).stored == len(events)
    return {*TARGETS, "admit", "revoke"}


@pytest.fixture(params=[with_edited_settings, without_its_log, with_forged_events])
def disobey(request):
    """Have a reader call itself a writer and try each change. Returns the actions it signed."""

    def disobey(reader, victim):
        configure(reader, "federation", role="writer", mode="sync")
        signed = request.param(reader, victim)
        assert reader.role == "writer"
        assert {action for action, _ in events_by(reader, reader)} == signed
        return signed

    return disobey


def whole_log(cortex):
    return cortex.sync_events(limit=1000)["events"]


def test_a_node_takes_nothing_from_a_disobedient_reader_whoever_dials(
    a, targets, disobey, up, join
):
    tokens = invite(a), invite(a, "--role", "reader")
    hub = up(a)
    b, reader = join(tokens[0], "b"), join(tokens[1], "reader")
    before = state(a)
    signed = disobey(reader, victim=b)

    assert ask(hub.port, FEED + "offer_events", {"events": whole_log(reader)}, reader)[0] == 403
    (offered,) = reader.sync_peers()
    assert "may only pull" in offered["error"]
    b.sync_peers()
    b.add_peer("reader", up(reader).url)
    assert b.sync_peers("reader") == [
        {"name": "reader", "pulled": 0, "offered": 0, "error": None, **NO_BYTES}
    ]

    assert {action for action, _ in events_by(reader, reader)} >= signed
    for member in (a, b):
        assert state(member) == before and events_by(reader, member) == set()


@pytest.fixture
def reader(a, b, make, targets):
    """A reader in a team with the writers `a` and `b`."""
    enrol(a, b)
    enrol(a, reader := make("reader"), "reader")
    agree(a, b, reader)
    return reader


def assert_unaffected(cortexes, before, reader, signed):
    for cortex in cortexes:
        assert state(cortex) == before
        assert events_by(reader, cortex) == {(action, "void") for action in signed}
        assert cortex.verify()["ok"]


@pytest.mark.parametrize("relay_knows_the_team", [True, False])
def test_a_disobedient_readers_events_are_void_when_relayed(
    a, b, c, make, reader, disobey, relay_knows_the_team
):
    """`c` is no member and asks for no certificate, so it takes whatever the reader offers."""
    before = state(a)
    if relay_knows_the_team:
        sync(c, a)
    signed = disobey(reader, victim=b)
    sync(reader, c)
    agree(c, b, a)
    sync(late := make("late"), a)
    assert_unaffected([a, b, c, late], before, reader, signed)


def test_a_readers_events_are_void_when_they_arrive_one_by_one(a, b, reader):
    """A stream's first event has the team worked out again. The later ones do not."""
    configure(reader, "federation", role="writer", mode="sync")
    before = state(a)
    forger, events = forged_events(reader, victim=b)
    for event in events:
        assert forger.send(a, event).stored == 1
        assert state(a) == before


def test_a_disobedient_readers_events_are_void_in_a_bucket(a, b, reader, disobey, tmp_path):
    url = (tmp_path / "bucket").as_uri()
    for member in (a, b, reader):
        member.add_bucket("store", url)
        assert member.sync_peers("store")[0]["error"] is None
    before = state(a)
    signed = disobey(reader, victim=b)

    # Its own sync uploads nothing, but it has the team's key and can write to the folder.
    (key,) = keyring.load(reader.path)
    segment = bucket_encryption.seal(key, whole_log(reader))
    BucketClient(url).put(f"{0:012x}-{secrets.token_hex(12)}.events", segment)
    for member in (reader, a, b, a):
        assert member.sync_peers("store")[0]["error"] is None
    assert_unaffected([a, b], before, reader, signed)
