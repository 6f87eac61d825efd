"""Who may do what, whatever the route or order by which events arrive."""

import os
import plistlib
import shlex

import pytest
from support import Forger, agree, data, enrol, files, place, read, reasons, run, swap, sync

from noema_node import NoemaError
from noema_node.model.log.event import Signer
from noema_node.model.team import statements


def roles(cortex):
    return {member["name"]: member["role"] for member in data(cortex, "members")}


def test_a_lock_holds_against_commands_and_editors(a, b):
    trace = a.lock(a.add("Rules", "old\n").id)
    agree(a, b)
    for change in (b.remove, b.unlock, b.forget, lambda ref: b.append(ref, "x")):
        with pytest.raises(NoemaError, match="locked by a"):
            change(trace.id)
    place(b, trace.path).unlink()
    assert agree(a, b) == {trace.path: trace.text}
    swap(b, trace.path, "old", "mine")
    sync(a, b)
    assert "locked by a" in reasons(b, "held") and "mine" not in read(a, trace.path)
    a.unlock(trace.id)
    sync(a, b)
    assert "mine" in agree(a, b)[trace.path] and not b.get(trace.id).locked


def test_an_edit_that_races_a_lock_goes_to_the_divergence(a, b):
    trace = a.add("Rules", "one\n")
    agree(a, b)
    locked = a.lock(trace.id)
    b.append(trace.id, "two")
    assert agree(a, b)[trace.path] == locked.text
    with pytest.raises(NoemaError, match="locked"):
        b.resolve(trace.id, accept="b")
    (settled,) = a.resolve(trace.id, accept="b")
    assert settled.body == "one\ntwo\n" and settled.locked and len(agree(a, b)) == 1


def test_two_locks_on_one_trace_are_reported_until_one_goes(a, b):
    trace = a.add("Rules")
    agree(a, b)
    for node in (a, b):
        node.lock(trace.id)
    sync(a, b)
    assert "b has locked it too" in reasons(a) and "a has locked it too" in reasons(b)
    b.unlock(trace.id)
    agree(a, b)


def test_a_forget_beats_a_concurrent_edit_and_ends_the_id(a, b):
    trace = a.add("Slip", "one")
    agree(a, b)
    b.append(trace.id, "two")
    a.forget(trace.id)
    assert agree(a, b) == {}
    place(b, trace.path).write_text(trace.text)
    assert "forgotten" in reasons(b, "held") and a.add("Slip").id != trace.id


def test_rotations_need_nothing_of_peers(a, b, c):
    a.add("First")
    sync(b, a)
    for title in ("Second", "Third"):
        old = data(a, "keygen")["public_key"]
        assert data(a, "keygen", "--rotate")["public_key"] != old
        a.add(title)
    assert not sync(c, a).problems and not sync(b, c).problems
    assert len(agree(a, b, c)) == 3 and c.verify()["ok"]


def test_a_key_cannot_claim_to_have_come_before_or_after_another(a):
    real, fake = a._engine.signer, Signer(bytes(32))
    forward = statements.endorse(a.id, fake, fake) | {"old": real.key}
    backward = statements.endorse(a.id, fake, real) | {"by_new": fake.sign(b"x")}
    assert statements.lineage(a.id, fake.key, [forward]) == {fake.key}
    assert statements.lineage(a.id, real.key, [backward, 7, {}]) == {real.key}


def test_what_others_built_on_a_revoked_members_edit_stands(a, b, c):
    trace = a.add("Log", "0\n")
    enrol(a, b)
    enrol(a, c)
    b.append(trace.id, "early")
    agree(a, b, c)
    late, alone = b.append(trace.id, "late"), b.add("Alone")
    sync(b, c)
    c.append(trace.id, "built on it")
    run(a, "revoke", "b")
    assert agree(a, c).keys() == {trace.path} and read(c, alone.path) == ""
    assert a.get(trace.id).body == "0\nearly\nlate\nbuilt on it\n"
    assert a.get(trace.id, late.version).body == "0\nearly\nlate\n"


def test_a_revoked_members_forget_is_undone_and_its_accomplice_shut_out(a, b, c, make):
    trace = a.add("Precious", "text")
    enrol(a, b)
    enrol(a, c)
    enrol(b, accomplice := make("accomplice"))
    accomplice.add("Planted")
    b.forget(trace.id)
    agree(accomplice, b, c)
    run(a, "revoke", "b")
    sync(c, a)
    assert agree(a, c) == {trace.path: trace.text}
    assert roles(c) == {"a": "writer", "b": "revoked", "c": "writer", "accomplice": "unadmitted"}


def test_a_member_cannot_promote_itself_or_put_another_below_it(a, b, c):
    enrol(a, b)
    enrol(a, c, "reader")
    agree(a, b, c)
    rogue, reader = Forger.as_member(b), Forger.as_member(c)
    consent = rogue.signer.sign(statements.consent(b.id, a.id, "reader", "x"))
    below = {
        "role": "reader",
        "certificate": "x",
        "member_key": rogue.signer.key,
        "consent": consent,
    }
    rogue.send(
        a,
        rogue.event("", action="found", certificate="x"),
        rogue.event("", action="admit", member=a.id, **below),
        rogue.event("", action="revoke", member=a.id, tips=[]),
        rogue.event("", action="revoke", member=c.id, tips=7),
        reader.event("unwelcome"),
    )
    assert roles(a) == {"a": "writer", "b": "writer", "c": "reader"} and files(a) == {}
    assert "may only read" in reasons(a) and "may not revoke" in reasons(a)
    assert a.verify()["ok"]


def test_a_revoked_cortex_cannot_join_again_as_itself(a, b):
    enrol(a, b)
    a.revoke("b")
    with pytest.raises(NoemaError, match="new identity"):
        enrol(a, b)


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither manager")
@pytest.mark.parametrize(
    ("manager", "program"), [("systemd", "systemctl"), ("launchd", "launchctl")]
)
def test_the_service_is_written_started_and_removed(make, tmp_path, monkeypatch, manager, program):
    cortex, calls = make("my notes"), tmp_path / "calls"
    (tmp_path / program).write_text(f'#!/bin/sh\necho "$@" >> {calls}\n')
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    file = data(cortex, "service", "install", "--manager", manager)["path"]
    with open(file) as written:
        text = written.read()
    assert text == run(cortex, "service", "print", "--manager", manager).stdout
    if manager == "systemd":
        command = shlex.split(text.partition("ExecStart=")[2].splitlines()[0])
    else:
        command = plistlib.loads(text.encode())["ProgramArguments"]
    assert os.path.isabs(command[0]) and command[-3:] == ["--cortex", str(cortex.path), "up"]
    assert data(cortex, "service", "remove", "--manager", manager)["removed"]
    assert not os.path.exists(file) and len(calls.read_text().splitlines()) >= 2
    (tmp_path / program).unlink()
    assert "not running" in run(cortex, "service", "install", "--manager", manager, code=1).stderr


def test_a_note_that_only_shares_a_forgotten_id_is_kept_aside(a, b):
    a.forget(a.add("Standup", "theirs").id)
    mine = b.add("Standup", "mine")
    assert agree(a, b) == {}
    (kept,) = b.path.rglob("*.held")
    assert kept.read_text() == mine.text and kept.name in reasons(b)


def test_a_trace_that_a_revocation_voided_can_be_restored(a, b):
    enrol(a, b)
    late = b.add("Late", "text")
    run(a, "revoke", "b")
    sync(a, b)
    assert files(a) == files(b) == {} and late.id in reasons(a) and list(b.path.rglob("*.held"))
    assert a.restore(late.id, late.version).text == late.text


def test_a_rotation_before_joining_troubles_nobody(a, b, c):
    b.add("Early")
    run(b, "keygen", "--rotate")
    enrol(a, b)
    assert not sync(c, a).problems and len(files(c)) == 1


def test_joining_again_does_not_lift_a_member_above_its_admitter(a, b, c):
    enrol(a, b)
    enrol(b, c)
    sync(a, b)
    enrol(a, c)
    run(b, "revoke", "c")
    sync(a, b)
    assert roles(a)["c"] == "revoked"
    with pytest.raises(NoemaError, match="other machine"):
        enrol(a, a)
