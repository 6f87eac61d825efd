"""Admissions and revocations, whatever the route or order by which events arrive."""

import pytest
from support import Forger, agree, enrol, files, read, reasons, relay, roles, run, sync

from noema_node import NoemaError
from noema_node.model.team import statements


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


def test_a_trace_that_a_revocation_voided_can_be_restored(a, b):
    enrol(a, b)
    late = b.add("Late", "text")
    run(a, "revoke", "b")
    relay(b, a), relay(a, b)
    assert files(a) == files(b) == {} and late.id in reasons(a) and list(b.path.rglob("*.held"))
    assert a.restore(late.id, late.version).text == late.text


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
