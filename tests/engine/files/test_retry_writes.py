"""A node takes up its work on a folder once the folder allows that, without a timed scan."""

import errno
import os

import pytest
from support import eventually, files, is_caught_up, save, sync

from noema_node.api.serving import running_node
from noema_node.engine.files.watcher import Watcher


@pytest.fixture
def deny(monkeypatch):
    """Make a call fail in a folder. Modes would not stop root, who may be running this."""
    monkeypatch.setattr(Watcher, "scan_seconds", 3600)

    def deny(call, folder, when=lambda *_: True):
        real, denied = getattr(os, call), [True]

        def guarded(path, *rest, **more):
            if denied and str(path).startswith(str(folder)) and when(*rest):
                raise PermissionError(errno.EACCES, "Permission denied")
            return real(path, *rest, **more)

        monkeypatch.setattr(os, call, guarded)
        return denied.clear

    return deny


async def test_files_are_written_once_their_folder_is_writable_again(a, b, deny):
    for number in range(40):
        save(b, f"notes/{number}.md", str(number))
    allow = deny("open", a.path / "traces", lambda flags, *_: flags & os.O_CREAT)
    await eventually(lambda: sync(a, b))
    async with running_node(a.path):
        await eventually(lambda: is_caught_up(a))
        assert files(a) == {} and len(a.status(scan=False)["warnings"]) == 40
        allow()
        await eventually(lambda: files(a) == files(b))


async def test_a_folder_is_read_once_it_can_be_listed_again(a, deny):
    allow = deny("listdir", save(a, "notes/kiln.md", "text").parent)
    async with running_node(a.path):
        await eventually(lambda: is_caught_up(a))
        assert a.status(scan=False)["traces"] == 0
        allow()
        await eventually(lambda: a.status(scan=False)["traces"])
