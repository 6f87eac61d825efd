"""Teams over real TLS on loopback."""

import json
import shutil

from support import Forger, data, files, read, reasons, run, traces_of, until
from teams import FEED, ask, connect, head_of, invite

from noema_node import Cortex
from noema_node.sync.team.invitations import Token


def test_a_team_joins_relays_locks_revokes_and_forgets_over_tls(a, up, join, tmp_path):
    rules, secret = a.add("Rules", "Two approvals.\n"), a.add("Slip", "xylophone " * 400)
    token = invite(a)
    hub = up(a)
    (tmp_path / "desk/traces").mkdir(parents=True)
    (tmp_path / "desk/traces/mine.md").write_text("brought along")
    desk = join(token, "desk")
    assert files(desk) == files(a) and len(files(a)) == 3

    # The laptop never listens, and is admitted by a member that is not the founder.
    token = invite(desk)
    up(desk)
    laptop = join(token, "laptop")
    laptop.append(secret.id, "more xylophone")
    run(laptop, "keygen", "--rotate")
    laptop.add("After the rotation")
    run(laptop, "federation", "sync")
    until(lambda: len(files(a)) == 4)

    reader = join(invite(a, "--role", "reader"), "reader")
    assert files(reader) == files(a) and reader.verify()["ok"]
    assert "reader" in run(reader, "add", "--title", "No", code=1).stderr
    assert ask(hub.port, FEED + "offer_events", {"events": []}, reader)[0] == 403
    up(reader)
    team = {m["name"]: (m["role"], m["admitted_by"]) for m in data(reader, "members")}
    assert team == {
        "a": ("writer", None),
        "desk": ("writer", "a"),
        "laptop": ("writer", "desk"),
        "reader": ("reader", "a"),
    }

    # The laptop goes straight to the hub, with no new invitation, and misbehaves.
    run(a, "lock", rules.id)
    run(laptop, "federation", "add-peer", "hub", hub.url)
    run(laptop, "federation", "sync", "hub")
    assert "locked by a" in run(laptop, "append", rules.id, "--content", "x", code=1).stderr
    head = head_of(a, rules.id)
    breaker, impostor = Forger.as_member(laptop), Forger(desk.id, laptop._engine.signer)
    events = [breaker.event(rules.id, text="No rules.", parents=[head]), impostor.event("fake")]
    receipt = json.loads(ask(hub.port, FEED + "offer_events", {"events": events}, laptop)[1])
    assert receipt["stored"] == 1 and "another key" in str(receipt["refused"])
    until(lambda: "another cortex has locked" in reasons(reader))

    # Its last write reaches the desk while the revocation is on its way there.
    desk.pause_peer("a")
    raced = laptop.add("Raced")
    run(laptop, "federation", "sync", "desk")
    poll = connect(hub.port, laptop)
    have = json.loads(ask(hub.port, FEED + "cortex_identity", member=laptop)[1])["vclock"]
    poll.request(
        "POST",
        FEED + "sync_events",
        json.dumps({"have": have, "wait": 60}),
        {"Content-Type": "application/json"},
    )
    assert "founder" in run(desk, "revoke", "a", code=1).stderr
    assert "Only a" in run(desk, "revoke", "reader", code=1).stderr
    run(a, "revoke", "laptop")
    assert poll.getresponse().status == 403 and read(desk, raced.path)
    desk.resume_peer("a")
    until(lambda: not read(desk, raced.path))
    assert run(laptop, "federation", "sync", code=1).stderr.count("revoked") == 2

    run(desk, "backup", tmp_path / "backup")
    assert traces_of(reader, "xylophon")
    run(desk, "forget", secret.id, code=1)
    run(desk, "forget", secret.id, "--yes")
    late = until(lambda: not read(a, secret.path)) and join(invite(a), "late")
    for member in (a, desk, reader, late):
        until(lambda m=member: files(m) == files(a) and not traces_of(m, "xylophon"))
        assert member.verify()["ok"]
    assert {t.title for t in late.list()} == {"Rules", "mine", "After the rotation"}
    assert "Two approvals" in read(late, rules.path)

    with Cortex.restore_backup(tmp_path / "backup", tmp_path / "restored") as restored:
        assert traces_of(restored, "xylophon")
        run(restored, "federation", "sync")
        assert traces_of(restored, "xylophon") == []
    secrets = [Token.read(token).secret, (a.path / "noema-signing.key").read_text().strip()]
    said = hub.log + run(a, "status").output + (a.path / "cortex.md").read_text()
    assert not [word for word in secrets if word in said]
    assert {file.stat().st_mode & 0o777 for file in laptop.path.glob("*.key")} == {0o600}


def test_a_member_brings_back_the_history_of_a_hub_that_lost_its_database(a, up, join):
    trace = a.append(a.add("Kiln").id, "more")
    token = invite(a)
    hub = up(a)
    b = join(token, "b")
    hub.stop()
    a.close()
    shutil.rmtree(a.path / "db")
    up(a)
    run(b, "federation", "sync")
    assert len(data(a, "members")) == 2 and len(a.events(trace.id)) >= 2 and files(a) == files(b)
