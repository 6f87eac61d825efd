"""Five nodes on one LAN, each in a network namespace, and the seconds until sync works again.

The LAN is a bridge in a namespace of its own, so no packet reaches this machine's interfaces.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import rig

NAMES = ("founder", "studio", "office", "laptop", "tablet")


class Machine:
    def __init__(self, stack, folder, number):
        self.name, self._stack = NAMES[number], stack
        self.path, self.log = folder / self.name, folder / f"{self.name}.log"
        self._env = os.environ | {"HOME": str(folder / f"{self.name}-home")}
        self._holder = self._start("unshare", "-n", "sleep", "600")
        rig.wait(lambda: os.readlink(f"/proc/{self._holder.pid}/ns/net") != own_namespace(), 10)
        peer = f"peer name eth0 netns {self._holder.pid}"
        ip(f"link add port{number} master lan up type veth {peer}")
        self.run("ip", "link", "set", "lo", "up")
        self.move(f"10.9.0.{number + 1}")

    def _start(self, *command, **options):
        process = self._stack.enter_context(
            subprocess.Popen([*map(str, command)], env=self._env, **options)
        )
        self._stack.callback(process.kill)
        return process

    def _inside(self):
        return "nsenter", "-n", "-t", str(self._holder.pid)

    def run(self, *command):
        return subprocess.check_output(
            [*self._inside(), *map(str, command)], env=self._env, text=True, timeout=60
        )

    def noema(self, *words):
        return json.loads(self.run(*rig.NOEMA, "--cortex", self.path, *words, "--json"))

    def move(self, address):
        for change in (
            "addr flush dev eth0",
            f"addr add {address}/24 dev eth0",
            "link set eth0 up",
        ):
            self.run("ip", *change.split())

    def up(self):
        with self.log.open("w") as log:
            self.node = self._start(
                *self._inside(), *rig.NOEMA, "up", self.path, stdout=log, stderr=log
            )
        rig.wait(lambda: "is up at" in self.log.read_text(), 60)

    def stop(self):
        self.node.terminate()
        self.node.wait(30)


def own_namespace():
    return os.readlink("/proc/self/ns/net")


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def until_synced(step, machines):
    """Each writes a note, and all must have all of them."""
    notes = [f"traces/{step} {machine.name}.md" for machine in machines]
    for machine, note in zip(machines, notes, strict=True):
        (machine.path / note).write_text(note)
    try:
        return rig.wait(
            lambda: all((m.path / note).exists() for m in machines for note in notes), 60
        )
    except TimeoutError:
        sys.exit(
            f"No sync after: {step}\n"
            + "".join(m.name + ":\n" + m.log.read_text() for m in machines)
        )


def measure(folder, stack):
    ip("link add lan up type bridge mcast_snooping 0")
    founder, *others = machines = [Machine(stack, folder, n) for n in range(len(NAMES))]
    founder.noema("init", "--name", founder.name, "--path", founder.path)
    tokens = [founder.noema("invite", "--host", "10.9.0.1")["token"] for _ in others]
    founder.up()
    for machine, token in zip(others, tokens, strict=True):
        machine.noema("join", token, "--name", machine.name, "--path", machine.path)
    for machine in others:
        machine.up()
        assert "listens on every address" in machine.log.read_text()
    until_synced("start", machines)

    seconds = {}
    founder.stop()
    seconds["the founder is off"] = until_synced("off", others)
    others[0].move("10.9.0.77")
    seconds["one has a new address"] = until_synced("one", others)
    # No published address is right any more, so only discovery can bring them together.
    for number, machine in enumerate(others):
        machine.move(f"10.9.0.{100 + number}")
    seconds["all have new addresses"] = until_synced("all", others)
    founder.move("10.9.0.200")
    founder.up()
    seconds["the founder is back elsewhere"] = until_synced("back", machines)
    assert "is up at https://10.9.0.200" in founder.log.read_text()
    assert not any("Traceback" in machine.log.read_text() for machine in machines)
    return seconds


def main():
    if sys.argv[2:] != ["inside"]:
        os.execvp("unshare", ["unshare", "-rn", sys.executable, *sys.argv[:2], "inside"])
    with ExitStack() as stack:
        print(json.dumps(measure(Path(sys.argv[1]).resolve(), stack)))


if __name__ == "__main__":
    main()
