"""`noema service`, with a script in place of the service manager."""

import os
import plistlib
import shlex

import pytest
from support import data, run


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither manager")
@pytest.mark.parametrize(
    ("manager", "program"), [("systemd", "systemctl"), ("launchd", "launchctl")]
)
def test_the_service_is_written_started_and_removed(make, tmp_path, monkeypatch, manager, program):
    cortex, calls = make("my notes"), tmp_path / "calls"
    (tmp_path / program).write_text(f'#!/bin/sh\necho "$@" >> {calls}\n')
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    file = data(cortex, "service", "install", "--manager", manager)["path"]
    with open(file) as written:
        text = written.read()
    assert text == run(cortex, "service", "print", "--manager", manager).stdout
    if manager == "systemd":
        command = shlex.split(text.partition("ExecStart=")[2].splitlines()[0])
    else:
        command = plistlib.loads(text.encode())["ProgramArguments"]
    assert os.path.isabs(command[0]) and command[-3:] == ["--cortex", str(cortex.path), "up"]
    assert data(cortex, "service", "remove", "--manager", manager)["removed"]
    assert not os.path.exists(file) and len(calls.read_text().splitlines()) >= 2
    (tmp_path / program).unlink()
    assert "not running" in run(cortex, "service", "install", "--manager", manager, code=1).stderr
