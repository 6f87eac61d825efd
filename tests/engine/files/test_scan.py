"""Scans of a disk that fails to answer, or whose timestamps are coarse."""

import errno
import os

import pytest
from support import actions, place, reasons, save

from noema_node.store.fs import system


@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES])
@pytest.mark.parametrize(("call", "name"), [("listdir", "traces/0"), ("open", "traces/0/2.md")])
@pytest.mark.parametrize("exact", [True, False])
def test_what_cannot_be_read_is_a_warning_and_not_a_delete(
    a, many, monkeypatch, call, name, code, exact
):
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


def test_an_icloud_stub_is_not_a_delete(a, many):
    place(a, "0/2.md").rename(place(a, "0/.2.md.icloud"))
    assert "iCloud" in reasons(a) and set(actions(a)) == {"create"}


def test_a_second_save_with_the_same_timestamp_is_seen(a, monkeypatch):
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
