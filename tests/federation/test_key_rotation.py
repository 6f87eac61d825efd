"""A cortex that takes a new signing key."""

from support import agree, data, enrol, files, run, sync

from noema_node.model.log.event import Signer
from noema_node.model.team import statements


def test_peers_follow_key_rotations_by_themselves(a, b, c):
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


def test_a_key_rotation_before_joining_is_accepted_by_every_member(a, b, c):
    b.add("Early")
    run(b, "keygen", "--rotate")
    enrol(a, b)
    assert not sync(c, a).problems and len(files(c)) == 1
