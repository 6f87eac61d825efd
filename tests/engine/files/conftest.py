import pytest
from support import actions, agree, is_caught_up, save, until


@pytest.fixture(params=["command", "watcher"])
def logged(request, a, serve):
    """Wait until the log holds these actions. With a watcher, nothing else looks at the disk."""
    watched = request.param == "watcher"
    if watched:
        serve(a)
        until(lambda: is_caught_up(a))
        a._current = lambda: a._engine

    def logged(*expected):
        if watched:
            until(lambda: len(a.events()) >= len(expected) and is_caught_up(a))
        assert actions(a) == list(expected)

    return logged


@pytest.fixture
def many(a, b):
    """Sixty files in two folders, synced between `a` and `b`."""
    for number in range(60):
        save(a, f"{number % 2}/{number}.md", f"note {number}")
    return agree(a, b)
