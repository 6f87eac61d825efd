"""Disks that fail, files that vanish, and processes that are killed."""

import errno
import os
import shutil
import subprocess
import sys
import unicodedata
from contextlib import closing
from itertools import count

import pytest
from support import (
    NOEMA,
    actions,
    agree,
    eventually,
    files,
    is_caught_up,
    place,
    read,
    reasons,
    run,
    save,
    swap,
    sync,
    until,
)

from noema_node import Cortex, NoemaError
from noema_node.engine.files import fs_events, watcher
from noema_node.node.http_server import serving
from noema_node.store.fs import disk, system
from noema_node.sync.local_node import LocalNode


@pytest.fixture
def many(a, b):
    for number in range(60):
        save(a, f"{number % 2}/{number}.md", f"note {number}")
    return agree(a, b)


def empty_traces(a):
    for folder in "01":
        shutil.rmtree(place(a, folder))


@pytest.mark.parametrize(
    "accident",
    [
        lambda a: shutil.rmtree(a.path / "traces"),
        empty_traces,
        lambda a: shutil.rmtree(place(a, "0")),
    ],
)
@pytest.mark.parametrize("way_out", ["--restore-deleted", "--confirm-deletes", "return"])
def test_w5_a_mass_delete_is_held(a, b, many, accident, way_out):
    accident(a)
    gone = many.keys() - files(a).keys()
    sync(a, b)
    assert files(b) == many
    assert "--restore-deleted" in reasons(a, "held") and "--confirm-deletes" in reasons(a, "held")
    if way_out == "return":
        for path in gone:
            save(a, path, many[path])
    else:
        run(a, "sync", way_out)
    trashed = gone if way_out == "--confirm-deletes" else ()
    assert agree(a, b) == {"trash/" * (path in trashed) + path: many[path] for path in many}
    assert reasons(a, "held") == ""


def test_w5_the_watcher_holds_a_mass_delete_too(a, many, serve):
    serve(a)
    until(lambda: is_caught_up(a))
    shutil.rmtree(place(a, "0"))
    until(lambda: len(a._engine.files.held_files()) == 30)
    assert set(actions(a)) == {"create"}


@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES])
@pytest.mark.parametrize(("call", "name"), [("listdir", "traces/0"), ("open", "traces/0/2.md")])
@pytest.mark.parametrize("exact", [True, False])
def test_w6_what_cannot_be_read_is_unknown(a, many, monkeypatch, call, name, code, exact):
    monkeypatch.setattr(system, "EXACT_NAMES", exact)
    real = getattr(os, call)

    def failing(path, *rest, **more):
        if str(path).endswith(name):
            raise OSError(code, os.strerror(code))
        return real(path, *rest, **more)

    save(a, "0/2.md", "changed")
    with monkeypatch.context() as patch:
        patch.setattr(os, call, failing)
        assert [warning["path"] for warning in a.status()["warnings"]] == [name]
        assert set(actions(a)) == {"create"}
    assert reasons(a) == "" and a.get("0/2.md").body == "changed"


def test_w6_an_icloud_stub_is_not_a_delete(a, many):
    place(a, "0/2.md").rename(place(a, "0/.2.md.icloud"))
    assert "iCloud" in reasons(a) and set(actions(a)) == {"create"}


def no_watches(*_, **__):
    raise OSError(errno.ENOSPC, "inotify watch limit reached")


@pytest.mark.parametrize("fault", ["dropped", "limit"])
async def test_w7_the_scan_catches_up_without_events(a, monkeypatch, fault):
    monkeypatch.setattr(watcher.Watcher, "scan_seconds", 0.02)
    if fault == "dropped":
        monkeypatch.setattr(fs_events.FolderEvents, "dispatch", lambda *_: None)
    else:
        monkeypatch.setattr(fs_events.Observer, "schedule", no_watches)
    with closing(LocalNode(a.path)) as local:
        async with serving(local, "127.0.0.1", 0):
            for number in (1, 2):
                save(a, f"{number}.md", "text")
                await eventually(lambda n=number: a._engine.files.count() == n)
    assert ("inotify watch limit" in reasons(a)) == (fault == "limit")


def test_w10_a_second_save_within_one_tick_is_seen(a, monkeypatch):
    def coarse(real):
        def stat(*arguments):
            info = real(*arguments)
            times = {f"st_{t}time_ns": start for t in "mc"}
            return os.stat_result(info, times)

        return stat

    start = save(a, "k.md", "one").stat().st_mtime_ns
    monkeypatch.setattr(os, "lstat", coarse(os.lstat))
    monkeypatch.setattr(os, "fstat", coarse(os.fstat))
    assert a.get("k.md").body == "one"
    save(a, "k.md", "two")
    assert a.get("k.md").body == "two"


# Dies just before the nth call that the write path makes to the disk or the database.
KILLED = """
import os, sys
from noema_node import Cortex
cortex, left = Cortex(sys.argv[1]), int(sys.argv[2])
cortex.get("k.md")
def count(frame, event, function):
    global left
    name = function.__name__ if event == "c_call" else frame.f_code.co_name * (event == "call")
    left -= name in ("commit", "write", "fsync", "unlink", "rename", "_rename")
    if not left:
        os._exit(9)
sys.setprofile(count)
"""


@pytest.mark.parametrize(
    ("change", "after"),
    [
        ("cortex.append('k.md', 'two')", {"traces/k.md": "one\ntwo\n"}),
        ("cortex.archive('k.md')", {"archive/traces/k.md": "one\n"}),
    ],
)
def test_w11_a_kill_at_each_step_leaves_the_old_state_or_the_new(make, change, after):
    outcomes = []
    for step in count(1):
        node = make(f"step{step}")
        save(node, "k.md", "one\n")
        node.sync()
        code = subprocess.call([sys.executable, "-c", KILLED + change, node.path, str(step)])
        outcomes.append(len(node.events()))
        assert files(node) == {1: {"traces/k.md": "one\n"}, 2: after}[outcomes[-1]]
        assert node.verify()["ok"] and not list(node.path.rglob(".noema-*"))
        if code == 0:
            break
        assert code == 9
    assert outcomes == sorted(outcomes) and outcomes[0] == 1 and outcomes.count(2) > 4


class Killed(BaseException):
    pass


def die(*_):
    raise Killed


@pytest.mark.parametrize("left", [None, "", "one\ntw", "one\n\0\0\0\0", "one\n"])
def test_w11_a_file_that_is_owed_and_torn_is_written_again(a, monkeypatch, left):
    save(a, "k.md", "one\n")
    a.sync()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(disk.Disk, "flush", die)
        a.append("k.md", "two")
    place(a, "k.md").unlink()
    if left is not None:
        save(a, "k.md", left)
    assert actions(a) == ["create", "update"] and files(a) == {"traces/k.md": "one\ntwo\n"}


@pytest.mark.parametrize("moment", [(disk.Disk, "put"), (system, "rename_over")])
def test_a_save_while_the_file_is_being_replaced_is_kept(a, monkeypatch, moment):
    if moment[0] is system and not system.LINUX:
        pytest.skip("only Linux can exchange two files")
    save(a, "k.md", "one\n\nend\n")
    real = getattr(*moment)

    def save_first(*arguments):
        monkeypatch.setattr(*moment, real)
        swap(a, "k.md", "one", "saved")
        return real(*arguments)

    monkeypatch.setattr(*moment, save_first)
    a.append("k.md", "appended")
    assert read(a, "k.md") == "saved\n\nend\nappended\n"


@pytest.mark.skipif(system.WINDOWS, reason="it needs a limit on the size of files")
def test_w12_a_full_disk_is_a_clear_failure(a):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    command = [*NOEMA, "--cortex", a.path, "add", "--title", "Big", "--body", "-"]
    body = os.urandom(500_000).hex()
    result = subprocess.run(command, input=body, text=True, capture_output=True, preexec_fn=limit)
    assert result.returncode == 1 and result.stdout == ""
    assert "not saved" in result.stderr and "Free some space" in result.stderr
    assert a.list() == [] and a.verify()["ok"]


@pytest.mark.parametrize("call", ["write", "fsync"])
def test_w12_a_file_that_does_not_fit_is_written_later(a, monkeypatch, call):
    trace = a.add("Kiln", "one\n")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(NoemaError, match="do not repeat"):
        patch.setattr(os, call, full)
        a.append(trace.id, "two")
    assert actions(a) == ["create", "update"]
    assert read(a, trace.path).endswith("one\ntwo\n")


def test_w14_awkward_names_sync(a, b):
    for name in ("Kiln.md", "kiln.md", "x" * 248 + ".md", "aux.md", "why: now?.md"):
        save(a, name, name)
    texts = sorted(files(a).values())
    assert sorted(agree(a, b).values()) == texts
    assert len({path.casefold() for path in files(b)}) == len(texts)


def test_w14_both_forms_of_a_name_are_one_trace(a, b):
    forms = {a: unicodedata.normalize("NFC", "café.md"), b: unicodedata.normalize("NFD", "café.md")}
    for node, name in forms.items():
        save(node, name, "one\n")
    sync(a, b)
    a.append(forms[a], "two")
    sync(a, b)
    assert len(b.list()) == 1 and files(b) == {f"traces/{forms[b]}": "one\ntwo\n"}


def test_w14_a_name_that_this_system_refuses_is_reported_and_not_deleted(a, b, monkeypatch):
    for name in ("aux.md", "why: now?.md"):
        save(a, name, name)
    before = files(a)
    monkeypatch.setattr(system, "can_name", lambda path: not system._WINDOWS_REFUSES.search(path))
    sync(b, a)
    sync(b, a)
    assert files(a) == before and files(b) == {}
    assert reasons(b).count("does not allow that name") == 2 and b.get("aux-").body == "aux.md"
    place(a, "aux.md").rename(place(a, "fine.md"))
    sync(b, a)
    assert files(b) == {"traces/fine.md": "aux.md"}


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


def test_w14_a_new_file_goes_into_the_folder_as_this_disk_spells_it(a, b):
    save(a, "cafe\u0301/x.md", "x")
    sync(a, b)
    save(b, "caf\xe9/y.md", "y")
    sync(a, b)
    assert files(a).keys() == {"traces/cafe\u0301/x.md", "traces/cafe\u0301/y.md"}
    assert actions(a) == ["create"] * 2
