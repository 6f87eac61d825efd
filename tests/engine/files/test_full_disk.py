"""Writes to a disk that has no room."""

import errno
import os
import subprocess

import pytest
from support import NOEMA, actions, read

from noema_node import NoemaError
from noema_node.store.fs import system


@pytest.mark.skipif(system.WINDOWS, reason="it needs a limit on the size of files")
def test_a_full_disk_is_a_clear_failure(a):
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
def test_a_file_that_does_not_fit_is_written_later(a, monkeypatch, call):
    trace = a.add("Kiln", "one\n")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(NoemaError, match="do not repeat"):
        patch.setattr(os, call, full)
        a.append(trace.id, "two")
    assert actions(a) == ["create", "update"]
    assert read(a, trace.path).endswith("one\ntwo\n")
