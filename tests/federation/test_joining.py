"""Joining a team over real TLS on loopback."""

import shutil

from support import clock_off, data, files, free_port, run, until
from teams import invite

from noema_node.sync.team.invitations import Token


def test_each_way_that_a_join_fails_has_its_own_message(a, up, join, tmp_path):
    used, fresh = invite(a), invite(a)
    with clock_off(-2 * 86_400_000):
        expired = invite(a)
    up(a)
    join(used, "first")

    def changed(**fields):
        return Token.read(fresh)._replace(**fields).encode()

    for token, name, words in [
        (fresh[:-9], "new", "not a whole token"),
        (changed(secret="guess"), "new", "does not know this token"),
        (used, "new", "has been used"),
        (expired, "new", "has expired"),
        (changed(fingerprint="0" * 64), "new", "secret was not sent"),
        (changed(address=f"https://127.0.0.1:{free_port()}"), "new", "nothing answers"),
        (changed(role="reader"), "new", "consent is wrong"),
        (fresh, "first", "another --name"),
    ]:
        assert (
            words
            in run(None, "join", token, "--name", name, "--path", tmp_path / "new", code=1).stderr
        )
        assert not (tmp_path / "new").exists()
    assert join(f" {fresh[:70]}\r\n{fresh[70:]}\n", "new")


def test_a_running_node_starts_to_listen_when_it_invites(a, b, up, join):
    node = up(a)
    token = invite(a)
    until(lambda: f"now listening at {Token.read(token).address}" in node.log)
    b.add("From a cortex that was there before")
    assert files(join(token, "b")) == files(a) != {}
    b.close()
    shutil.rmtree(b.path / "db")
    run(b, "federation", "sync")
    assert len(data(b, "members")) == 2
