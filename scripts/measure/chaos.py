"""Write to five real nodes while they are killed, cut off and restored. Then count what is lost.

Each write adds a word of its own to a note or an attachment, and nothing takes words away. Files
that are ignored throughout must stay where they were written. The seed fixes each node's choices
and the order of faults; how they interleave is up to the machine.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from rig import NOEMA, Node, Proxy, add_peer, folder_of, make, noema, query, wait

from noema_node import Cortex, NoemaError
from noema_node.store.config import cortex_md

NODES = 5


def obey(path):
    """The writer process: one call of the API for each line on stdin."""
    with Cortex(path) as cortex:
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            try:
                getattr(cortex, method)(*arguments)
                print("done", flush=True)
            except NoemaError:
                print("refused", flush=True)


def append(file, word):
    with open(os.open(file, os.O_WRONLY | os.O_APPEND), "w") as opened:
        return bool(opened.write(word + "\n"))


class Machine:
    """A node, a writer process, and a thread that plays its user."""

    def __init__(self, path, seed):
        self.path, self.rng = make(path), random.Random(f"{seed} {path.name}")
        (path / "traces/.noemaignore").write_text("private-*\n")
        self.node, self.turn = Node(path), threading.Lock()
        self.acknowledged, self.backup = set(), None
        self.start_writer()

    def start_writer(self):
        command = [sys.executable, __file__, "--obey", self.path]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.writer = subprocess.Popen(command, **pipes)

    def call(self, *arguments):
        with suppress(BrokenPipeError):
            self.writer.stdin.write(json.dumps(arguments).encode() + b"\n")
            if answer := self.writer.stdout.readline():
                return answer == b"done\n"
        self.writer.communicate()
        self.start_writer()
        return False

    def act(self, word):
        """Do one thing. True if it wrote the word and that was acknowledged."""
        rng, traces = self.rng, self.path / "traces"
        if rng.random() < 0.1:
            return self.act_on_attachment(word)
        names = sorted(name for name in os.listdir(traces) if name.endswith(".md"))
        names = [name for name in names if not name.startswith((".", "diver", "private"))]
        # Most writes go to a few traces, so that they collide.
        name = names and rng.choice(names[:20] if rng.random() < 0.6 else names)
        kinds = {"add": 4, "file": 4, "append": 50, "edit": 36, "move": 3, "rename": 2, "back": 2}
        (kind,) = rng.choices([*kinds], [*kinds.values()]) if name else ["add"]
        if kind == "add":
            return self.call("add", f"Note {rng.randrange(1000)}", word + "\n")
        if kind == "append":
            return self.call("append", f"traces/{name}", word)
        if kind == "move":
            self.call(rng.choice(["archive", "remove"]), f"traces/{name}")
        elif kind == "back":
            area, method = rng.choice([("archive", "unarchive"), ("trash", "recover")])
            for file in sorted((self.path / area / "traces").glob("*.md"))[:1]:
                self.call(method, str(file))
        with suppress(FileNotFoundError):
            if kind == "rename":
                (traces / name).rename(traces / f"moved-{word[1:]}.md")
            elif kind == "file":
                return bool((traces / f"file-{word[1:]}.md").write_text(word + "\n"))
            elif kind == "edit":
                return append(traces / name, word)
        return False

    def act_on_attachment(self, word):
        rng, traces = self.rng, self.path / "traces"
        found = sorted(traces.glob("pic-*.bin"))
        (kind,) = (
            rng.choices(["new", "edit", "rename", "private"], [4, 4, 1, 1]) if found else ["new"]
        )
        if kind == "private":
            (traces / f"private-{word[1:]}.{rng.choice(['md', 'bin'])}").write_text("private")
            return False
        if kind == "new":
            filler = rng.randbytes(1_200_000 if rng.random() < 0.05 else 2000).hex()
            return bool((traces / f"pic-{word[1:]}.bin").write_text(f"{filler}\n{word}\n"))
        with suppress(FileNotFoundError):
            if kind == "edit":
                return append(rng.choice(found[:10]), word)
            rng.choice(found).rename(traces / f"pic-{word[1:]}.bin")
        return False

    def exclude(self, *patterns):
        with cortex_md.editing(self.path) as settings:
            cortex_md.child(settings, "files", {})["exclude"] = [*patterns]

    def play(self, allowed):
        attempts = 0
        while (limit := allowed()) is not None:
            if len(self.acknowledged) >= limit:
                time.sleep(0.01)
                continue
            attempts += 1
            with self.turn:
                if self.act(word := f"w{self.path.name}x{attempts}w"):
                    self.acknowledged.add(word)

    def restore(self, neighbour):
        """Go back to the last backup, and take the next one.

        Writes that never left the machine would go with its disk, so they are synced first.
        """
        with self.turn:
            if self.backup:
                for machine in (self, neighbour):
                    machine.exclude()
                    noema(machine.path, "sync")
                add_peer(self.path, "direct", neighbour.node.port)
                self.node.kill()
                noema(self.path, "federation", "sync", "direct")
            self.stop()
            old, self.backup = self.backup, self.path.with_suffix(f".{self.rng.random()}")
            if old:
                shutil.rmtree(self.path)
                if old.is_dir():
                    old.rename(self.path)
                else:
                    restore = [*NOEMA, "restore-backup", old, "--path", self.path]
                    subprocess.run(restore, check=True, capture_output=True)
            # A plain copy forks the node's stream when it comes back; the command does not.
            if self.rng.random() < 0.5:
                shutil.copytree(self.path, self.backup)
            else:
                noema(self.path, "backup", self.backup)
            self.node.start()
            self.start_writer()
        return bool(old)

    def stop(self):
        self.node.kill()
        self.writer.kill()
        self.writer.wait()


def inflict(machines, proxies, rng, faults):
    """One kill, and perhaps another fault with it."""
    machine = rng.choice(machines)
    if rng.random() < 0.5:
        machine.node.kill()
        machine.node.start()
    else:
        machine.writer.kill()
    faults["kills"] += 1
    for proxy in proxies:
        proxy.is_cut &= rng.random() < 0.6
    if rng.random() < 0.5:
        for proxy in rng.sample(proxies, 3):
            proxy.cut()
        faults["partitions"] += 1
    if rng.random() < 0.4:
        rng.choice(machines).exclude(*rng.choice([(), ("*.bin",), ("pic-n1*", "file-n2*")]))
        faults["rule_changes"] += 1
    if faults["kills"] % 5 == 0:
        number = faults["kills"] // 10 % NODES
        faults["restores"] += machines[number].restore(machines[number - 1])


def run(folder, writes, kills, seed):
    rng, faults, share = random.Random(seed), Counter(kills=0, partitions=0, restores=0), 0
    with ExitStack() as stack:
        machines = [Machine(folder / f"n{number}", seed) for number in range(NODES)]
        proxies = []
        for number, machine in enumerate(machines):
            stack.callback(machine.stop)
            proxies.append(Proxy(machines[number - 1].node))
            add_peer(machine.path, "next", proxies[-1].port)
        players = [
            threading.Thread(target=m.play, args=[lambda: share], daemon=True) for m in machines
        ]
        for player in players:
            player.start()

        def written():
            return sum(len(machine.acknowledged) for machine in machines)

        for step in range(1, kills + 1):
            # The writers may run one step ahead, so that each fault finds them at work.
            share = -(-writes * min(kills, step + 1) // kills // NODES)
            wait(lambda step=step: written() >= writes * (step - 0.5) / kills, 900)
            inflict(machines, proxies, rng, faults)
        wait(lambda: written() >= writes, 900)
        share = None
        for player in players:
            player.join()
        for proxy in proxies:
            proxy.is_cut = False
        leaked = []
        for machine in machines:
            machine.exclude()
            for file in (machine.path / "traces").glob("private-*"):
                leaked += [file.name] * (not file.name.startswith(f"private-{machine.path.name}"))
                file.unlink()
            leaked += [t.path for t in Cortex(machine.path).search("private")]

        def agree():
            tips = "SELECT group_concat(hash) FROM tips"
            if len({query(machine.path, tips) for machine in machines}) > 1:
                return False
            folders = [folder_of(machine.path) for machine in machines]
            return all(other == folders[0] for other in folders)

        with suppress(TimeoutError):
            wait(agree, 180, 0.5)
        findings = [f for machine in machines for f in Cortex(machine.path).verify()["findings"]]
        # A file that is left out before any peer has it, and is then renamed and changed, leaves a
        # version that is waited for and exists nowhere. `agree` fails if one machine does have it.
        nowhere = {f["subject"] for f in findings if f["check"] == "waiting"}
        acknowledged = set().union(*(machine.acknowledged for machine in machines))
        lost = set()
        for machine in machines:
            text = " ".join(folder_of(machine.path).values())
            lost |= acknowledged - set(re.findall(r"wn\dx\d+w", text))
        return {
            "acknowledged": len(acknowledged),
            "lost": sorted(lost),
            "leaked": leaked,
            "attachments": Cortex(machines[0].path).status()["files"],
            "agree": agree(),
            "verified": all(finding["check"] == "waiting" for finding in findings),
            "versions_nowhere": len(nowhere),
            "tracebacks": sum(m.node.log.read_text().count("Traceback") for m in machines),
            **faults,
            "divergences": Cortex(machines[0].path).status()["divergences"],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writes", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--obey", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.obey:
        return obey(options.obey)
    folder, start = Path(tempfile.mkdtemp(prefix="noema-chaos-")), time.monotonic()
    os.environ |= {"HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    report = run(folder, options.writes, max(1, options.kills), options.seed)
    print(json.dumps(report | {"seconds": round(time.monotonic() - start)}))
    faults = report["lost"] or report["leaked"] or report["tracebacks"]
    if faults or not (report["agree"] and report["verified"]):
        return f"The run failed. Its cortexes and logs are kept in {folder}."
    return shutil.rmtree(folder)


if __name__ == "__main__":
    sys.exit(main())
