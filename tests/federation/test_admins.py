"""A team outlives its founder, and admins that revoke each other end alike everywhere."""

import json
from itertools import permutations
from unittest import mock

import pytest
from support import YEAR_MS, Forger, agree, clock_off, data, enrol, files, relay, roles, run, sync
from teams import head_of

from noema_node import NoemaError
from noema_node.store.db import streams


@pytest.fixture
def team(a, b, c):
    enrol(a, b), enrol(a, c)
    agree(a, b, c)


def spread(*nodes):
    """Twice, since a node answers some events with its own."""
    for source, target in [*permutations(nodes, 2)] * 2:
        relay(source, target)
    assert all(roles(node) == roles(nodes[0]) and files(node) == files(nodes[0]) for node in nodes)
    return roles(nodes[0])


def test_an_admin_revokes_the_founder_and_frees_its_locks_and_its_name(a, b, c, team, tmp_path):
    rules = a.lock(a.add("Rules", "Two approvals.").id)
    assert "only another admin" in run(b, "revoke", "a", code=1).stderr
    assert "no admin" in run(b, "team", "promote", "b", code=1).stderr
    assert data(a, "team", "promote", "b")["role"] == "admin"
    agree(a, b, c)
    b.revoke("a")
    sync(c, b)
    assert not c.get(rules.id).locked
    c.unlock(c.append(rules.id, "Or one.").id)
    with type(a).init(tmp_path / "again", "a") as again:
        enrol(b, again)
        assert "Or one." in agree(c, b, again)[rules.path]
        assert sorted(m["role"] for m in again.members() if m["name"] == "a") == [
            "revoked",
            "writer",
        ]
    assert b.verify()["ok"] and c.verify()["ok"]


def test_an_admin_can_be_invited_but_only_by_an_admin(a, b, c):
    enrol(a, b)
    with pytest.raises(NoemaError, match="no admin"):
        enrol(b, c, "admin")
    enrol(a, c, "admin")
    assert [(m["name"], m["role"]) for m in c.members() if m["admin"]] == [
        ("a", "writer"),
        ("c", "admin"),
    ]
    c.revoke("b")


def test_a_writer_cannot_revoke_an_admin_that_it_admitted(a, b, c):
    enrol(a, b), enrol(b, c)
    agree(a, b, c)
    a.team_promote("c")
    b.revoke("c")
    assert spread(a, b, c)["c"] == "admin"


def test_invite_tells_a_lone_founder_what_to_keep(a):
    invite = "invite", "--host", "127.0.0.1"
    assert "team recovery-code" in run(a, *invite).stderr
    a.recovery_code()
    assert "recovery-code" not in run(a, *invite).stderr


def test_a_recovery_code_works_once_and_is_stored_nowhere(a, b, c, team):
    replaced, code = (data(a, "team", "recovery-code")["code"] for _ in range(2))
    agree(a, b, c)
    count = len(b.events())
    for wrong in (replaced, code[:-1], "A" * 32, "A" * 10**6, code[::-1]):
        run(b, "team", "recover", wrong, code=1)
    assert len(b.events()) == count
    run(b, "team", "recover", *code.lower().split("-"))
    sync(c, b)
    assert "has been used" in run(c, "team", "recover", code, code=1).stderr
    assert roles(c) == {"a": "writer", "b": "admin", "c": "writer"}
    assert code.replace("-", "") not in str(b.sync_events(limit=99)).replace("-", "")


def test_a_used_code_cannot_be_used_again_behind_the_teams_back(a, b, c, team):
    code = a.recovery_code()
    agree(a, b, c)
    b.team_recover(code)
    sync(a, b)
    c.team_recover(code)
    assert spread(a, b, c) == {"a": "writer", "b": "admin", "c": "writer"}


def test_a_revoked_admins_code_ends_with_it(a, b, c, team):
    a.team_promote("b")
    agree(a, b, c)
    code = b.recovery_code()
    agree(a, b, c)
    a.revoke("b")
    c.team_recover(code)
    assert spread(a, b, c)["c"] == "writer"


def test_a_readers_proof_and_a_copied_proof_make_no_admin(a, b, c, team, make):
    enrol(a, reader := make("reader"), "reader")
    code = a.recovery_code()
    agree(a, b, c, reader)
    assert "reader" in run(reader, "team", "recover", code, code=1).stderr
    b.team_recover(code)
    used = b._engine.db.execute("SELECT header FROM events ORDER BY n DESC").fetchone()[0]
    proof = {key: json.loads(used)[key] for key in ("recovery_key", "proof")}
    copier = Forger.as_member(c)
    copier.send(
        a,
        copier.event("", action="redeem", **proof),
        copier.event("", action="promote", member=c.id),
    )
    assert roles(a)["c"] == "writer"


@pytest.fixture
def admins(a, b, c, team):
    a.team_promote("b"), a.team_promote("c")
    agree(a, b, c)


def test_two_admins_that_revoke_each_other_with_no_witness_are_both_out(a, b, c, admins):
    b.revoke("c"), c.revoke("b")
    relay(b, c), relay(c, a)
    assert spread(a, b, c) == {"a": "writer", "b": "revoked", "c": "revoked"}


@pytest.mark.parametrize("honest", [0, 1])
def test_a_revoked_admin_cannot_win_by_backdating(a, b, c, admins, honest):
    winner, thief = (a, b)[honest], (b, a)[honest]
    note = winner.add("Precious")
    agree(a, b, c)
    winner.revoke(thief.name)
    sync(c, winner)
    with clock_off(-YEAR_MS):
        thief.forget(note.id)
        thief.revoke(winner.name), thief.revoke("c")
    found = spread(thief, c, winner)
    assert [name for name, role in found.items() if role == "revoked"] == [thief.name]
    assert files(c) == {note.path: note.text}


def test_a_thiefs_own_newcomers_are_no_witnesses(a, b, c, admins, make):
    b.revoke("a")
    sync(c, b)
    puppets = [make(f"puppet{n}") for n in range(2)]
    for puppet in puppets:
        enrol(a, puppet)
    a.revoke("b")
    for puppet in puppets:
        sync(puppet, a)
    found = spread(a, b, c)
    assert (found["a"], found["b"], found["puppet0"]) == ("revoked", "admin", "unadmitted")


def test_the_holder_of_the_founders_code_needs_no_witness(a, b):
    enrol(a, b)
    code = a.recovery_code()
    sync(a, b)
    b.team_recover(code)
    sync(a, b)
    b.revoke("a"), a.revoke("b"), a.recovery_code()
    assert spread(a, b) == {"a": "revoked", "b": "admin"}


def test_a_revoked_founder_cannot_take_back_its_admissions_with_a_rotation(a, b, c, admins):
    note = a.add("Precious")
    agree(a, b, c)
    b.revoke("a")
    with mock.patch.object(streams, "tips", return_value=[]):
        a.keygen(rotate=True)
    assert spread(a, b, c) == {"a": "revoked", "b": "admin", "c": "admin"}
    assert head_of(c, note.id) and files(c) == {note.path: note.text}


def test_in_a_tie_no_edit_is_lost_and_nothing_is_erased(a, b):
    enrol(a, b, "admin")
    ours, theirs = b.add("Ours"), a.add("Theirs")
    agree(a, b)
    b.revoke("a")
    a.forget(theirs.id)
    with mock.patch.object(streams, "tips", return_value=[]):
        a.revoke("b")
    relay(a, b)
    assert set(roles(b).values()) == {"revoked"} and files(b).keys() == {ours.path, theirs.path}
