"""A node whose watcher is off, or gets no events from the system."""

import errno
from contextlib import closing

import pytest
from support import configure, eventually, indexed, is_caught_up, reasons, save, until

from noema_node.engine.files import fs_events, watcher
from noema_node.node.http_server import serving
from noema_node.store.fs import process_lock
from noema_node.sync.local_node import LocalNode


@pytest.mark.parametrize("how", ["flag", "setting"])
def test_watching_can_be_turned_off(a, serve, how):
    if how == "setting":
        configure(a, "watch", enabled=False)
    serve(a, *["--no-watch"] * (how == "flag"))
    save(a, "a.md", "text")
    until(lambda: process_lock.is_locked(a.path, "node"))
    assert not is_caught_up(a)
    assert indexed(a) == 0
    assert len(a.list()) == 1


def no_watches(*_, **__):
    raise OSError(errno.ENOSPC, "inotify watch limit reached")


@pytest.mark.parametrize("fault", ["dropped", "limit"])
async def test_the_scan_catches_up_without_events(a, monkeypatch, fault):
    monkeypatch.setattr(watcher.Watcher, "scan_seconds", 0.02)
    if fault == "dropped":
        monkeypatch.setattr(fs_events.FolderEvents, "dispatch", lambda *_: None)
    else:
        monkeypatch.setattr(fs_events.Observer, "schedule", no_watches)
    with closing(LocalNode(a.path)) as local:
        async with serving(local, "127.0.0.1", 0):
            for number in (1, 2):
                save(a, f"{number}.md", "text")
                await eventually(lambda n=number: indexed(a) == n)
    assert ("inotify watch limit" in reasons(a)) == (fault == "limit")
