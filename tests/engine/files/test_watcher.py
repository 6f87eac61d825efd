"""A node whose watcher is off, or gets no events from the system."""

import asyncio
import errno
import os
import shutil
import stat
import subprocess
import sys
import threading
from contextlib import closing

import pytest
import support
from support import configure, eventually, indexed, is_caught_up, reasons, save, until

from noema_node.engine.files import background_hashing, fs_events, node_probe, rescan, watcher
from noema_node.node.http_server import serving
from noema_node.store.blobs import hashing
from noema_node.store.fs import process_lock
from noema_node.store.fs.disk import Disk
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


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a mode without the right to read")
async def test_an_edit_is_logged_once_its_file_may_be_read(a, monkeypatch):
    read = Disk.read

    # The system would let the root user read anything.
    def read_if_allowed(disk, path, *more):
        if not os.stat(disk.whole(path)).st_mode & stat.S_IRUSR:
            raise PermissionError(errno.EACCES, "Permission denied")
        return read(disk, path, *more)

    monkeypatch.setattr(Disk, "read", read_if_allowed)
    (file := save(a, "kiln.md", "text")).chmod(0o200)
    with closing(LocalNode(a.path)) as local:
        async with serving(local, "127.0.0.1", 0):
            await eventually(lambda: a.status(scan=False)["warnings"] and is_caught_up(a))
            file.chmod(0o600)
            await eventually(lambda: indexed(a) == 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only inotify watches each folder")
def test_a_folder_that_becomes_readable_is_watched(a, serve, monkeypatch):
    if os.geteuid() == 0:
        as_any_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        if not shutil.which("setpriv") or subprocess.call([*as_any_user, "true"]):
            pytest.skip("the root user cannot give up reading everything here")
        monkeypatch.setattr(support, "NOEMA", [*as_any_user, *support.NOEMA])
    (folder := a.folder / "locked").mkdir(0)
    serve(a)
    until(lambda: a.status(scan=False)["warnings"] and is_caught_up(a))
    folder.chmod(0o700)
    until(lambda: not a.status(scan=False)["warnings"] and is_caught_up(a))
    save(a, "locked/kiln.md", "text")
    until(lambda: indexed(a) == 1)


async def test_a_node_that_reads_an_attachment_does_not_claim_to_have_it(a, monkeypatch):
    may_end, real = threading.Event(), hashing.hash_file

    def hash_slowly(*arguments):
        if threading.current_thread().name.startswith("hashing"):
            may_end.wait(60)
        return real(*arguments)

    monkeypatch.setattr(hashing, "hash_file", hash_slowly)
    monkeypatch.setattr(background_hashing, "_AT_ONCE", 0)
    monkeypatch.setattr(rescan, "_LARGE", 0)
    a.add("Kiln")
    save(a, "film.bin", b"\1frames")
    with closing(LocalNode(a.path)) as local:
        async with serving(local, "127.0.0.1", 0):
            try:
                await eventually(lambda: node_probe.ask(a.path) is node_probe.NodeState.HASHING)
                assert len(await asyncio.to_thread(a.list)) == indexed(a) == 1
                assert (await asyncio.to_thread(a.status))["files"] == 1
            finally:
                may_end.set()
