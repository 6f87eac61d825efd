"""The hub's files and its guide, run without a container: a folder stands for the volume."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from support import NOEMA, files, free_port, run, until

from noema_node import Cortex
from noema_node.store.config.cortex_md import DEFAULT_PORT
from noema_node.sync.team import published_addresses

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the hub's commands need sh")


def instruction(name):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"(?m)^{name} (.*)", text)[-1]


def guide(heading):
    text = (ROOT / "docs/hub.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines()


class Hub:
    def __init__(self, folder, stack):
        self.volume, self.port, self._stack = folder / "volume", free_port(), stack
        self.volume.mkdir()
        (program := folder / "noema").write_text(f'#!/bin/sh\nexec {shlex.join(NOEMA)} "$@"\n')
        program.chmod(0o755)
        stated = dict(pair.split("=") for pair in self._local(instruction("ENV")).split())
        self._environment = os.environ | stated | {"PATH": f"{folder}:{os.environ['PATH']}"}

    def _local(self, text):
        text = text.replace("0.0.0.0", f"127.0.0.1 --port {self.port}")
        return text.replace("hub.example.com", "127.0.0.1").replace("/data", str(self.volume))

    def _launch(self, command):
        process = subprocess.Popen(
            ["sh", "-c", self._local(command)],
            cwd=self.volume,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def is_healthy(self):
        return self._launch(instruction("HEALTHCHECK").partition(" CMD ")[2]).wait(60) == 0

    def follow(self, lines):
        """Do what Compose would for each line. Returns what the commands printed."""
        printed = ""
        for line in lines:
            if line.startswith("docker compose up"):
                self.node = self._launch("exec " + shlex.join(json.loads(instruction("CMD"))))
                until(self.is_healthy, 60)
            elif inside := re.match(r"docker compose (?:exec|run)(?: -\S+)* hub (.*)", line):
                printed += (process := self._launch(inside[1])).communicate(timeout=60)[0]
                assert process.returncode == 0, line
        return printed

    def wait_until_listening(self):
        assert until(lambda: _accepts(self.port))


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def hub(tmp_path, stack):
    return Hub(tmp_path, stack)


def test_a_hub_starts_a_team_and_is_healthy_only_while_it_answers(hub, join):
    assert not hub.is_healthy()
    token = re.search(r"noema join (\S+)", hub.follow(guide("Start a new team")))[1]
    hub.wait_until_listening()
    laptop = join(token, "laptop")
    laptop.add("Kiln")
    run(laptop, "federation", "sync")
    assert "1 trace" in hub.follow(guide("Check on it"))

    hub.node.send_signal(signal.SIGSTOP)
    assert not hub.is_healthy()
    hub.node.send_signal(signal.SIGCONT)
    until(hub.is_healthy)
    hub.node.terminate()
    assert hub.node.wait(30) == 0 and not hub.is_healthy()

    hub.follow(guide("Back up and upgrade"))
    hub.wait_until_listening()
    run(laptop, "federation", "sync")
    hub.node.kill(), hub.node.wait()
    assert not hub.is_healthy()


def test_a_hub_joins_a_team_and_members_connect_to_it(hub, a, up):
    token = a.invite(host="127.0.0.1", port=free_port())["token"]
    founder = up(a)
    hub.follow(line.replace("TOKEN", token) for line in guide("Join an existing team"))
    until(lambda: f":{hub.port}" in str(published_addresses.known(a._engine)))
    founder.stop()
    a.add("Kiln")
    run(a, "federation", "sync", "hub")
    with Cortex(hub.volume / "hub") as joined:
        assert files(joined) == files(a) != {}


def test_the_files_agree_with_each_other_and_with_the_package():
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["hub"]
    assert service["ports"] == [f"{DEFAULT_PORT}:{instruction('EXPOSE')}"]
    assert service["volumes"] == [f"data:{instruction('VOLUME')}"]
    assert int(instruction("USER").partition(":")[0]) > 0
    package = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = package["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel["force-include"], package["project"]["readme"]}
    assert needed <= set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    (extras,) = re.findall(r"/src\[(.*?)\]", (ROOT / "Dockerfile").read_text())
    assert set(extras.split(",")) <= package["project"]["optional-dependencies"].keys()
