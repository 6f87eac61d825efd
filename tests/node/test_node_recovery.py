"""Sync goes on when a node's process is killed, or its database is taken away."""

from support import actions, files, is_caught_up, read, save, until

from noema_node import Cortex


def test_another_serve_takes_over_when_the_first_is_killed(a, b, serve):
    a.add_peer("b", serve(b).url)
    first = serve(a)
    until(lambda: is_caught_up(a))
    assert serve(a).url
    save(a, "one.md", "1")
    until(lambda: read(b, "one.md"))
    first.kill()
    save(a, "two.md", "2")
    save(b, "three.md", "3")
    until(lambda: len(files(a)) == 3 and files(a) == files(b))
    assert actions(a) == ["create"] * 3


def test_a_running_node_outlives_its_database(a, b, serve):
    a.add_peer("b", serve(b).url)
    serve(a)
    save(a, "one.md", "1")
    until(lambda: read(b, "one.md"))
    (a.path / "db").rename(a.path.parent / "old db")
    save(b, "two.md", "2")
    save(a, "three.md", "3")
    until(lambda: len(files(a)) == 3 and files(a) == files(b))
    with Cortex(a.path) as again:
        assert again.verify()["ok"]
