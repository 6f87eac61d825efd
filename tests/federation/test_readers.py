"""Members that may only read."""

from support import files, read, run, save, swap
from teams import invite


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
