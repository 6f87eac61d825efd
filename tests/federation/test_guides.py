"""The commands in the guides to sync, run as they are written."""

import json
import re
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
from support import HOMES, NOEMA, Served, free_port, read, roles, save, traces_of, tree, until
from teams import FEED, ask

from noema_node import Cortex
from noema_node.sync.team import published_addresses
from noema_node.sync.team.invitations import Token

PLAN = "Clients/Acme/plan.md"


def blocks(text):
    return re.findall(r"```sh\n(.*?)```", text, re.S)


def page(name):
    return (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")


def port_of(token):
    return int(Token.read(token).address.rpartition(":")[2])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Machines:
    """Each has a home and a working directory of its own. A host's name stands for loopback."""

    def __init__(self, folder, stack, monkeypatch):
        self._folder, self._stack, self._monkeypatch = folder, stack, monkeypatch
        self._directories, self._words, self._unused = {}, {}, []
        self.cortexes, self.nodes, self.last_token = {}, {}, ""

    def go_to(self, name):
        (home := self._folder / name).mkdir(exist_ok=True)
        for variable in HOMES:
            self._monkeypatch.setenv(variable, str(home))
        self._monkeypatch.chdir(self._directories.get(name, home))
        self._here = name

    def run(self, script):
        """Returns what each command printed. A comment such as `# On the laptop` goes there."""
        printed = []
        for line in script.replace("service install", "service print").splitlines():
            line = re.sub(r"\w+\.local", f"127.0.0.1 --port {free_port()}", line)
            words = [self._expand(word) for word in shlex.split(line, comments=True)]
            if machine := re.match(r"# On the (\w+)", line):
                self.go_to(machine[1])
            elif words[:1] == ["cd"]:
                self._directories[self._here] = words[1]
                self.go_to(self._here)
            elif words[:2] == ["noema", "up"]:
                self._up(words[1:])
            elif words:
                printed.append(self._command(words))
        return printed

    def _expand(self, word):
        if word == "TOKEN":
            self.last_token = self._unused.pop(0)
            until(lambda: is_listening(port_of(self.last_token)))
            return self.last_token
        return str(Path(word).expanduser()) if word[0] == "~" else self._words.get(word, word)

    def _up(self, words):
        cortex = self.cortexes[self._here] = self._stack.enter_context(Cortex(*words[1:]))
        words += [] if cortex._engine.settings.address else ["--port", "0"]
        node = self.nodes[self._here] = self._stack.enter_context(Served(cortex, command=words))
        assert "//127.0.0.1:" in node.url

    def _command(self, words):
        assert words[0] == "noema"
        done = subprocess.run(
            [*NOEMA, *words[1:], "--json"], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, (words, done.stderr)
        result = json.loads(done.stdout)
        if "token" in result:
            self._unused.append(result["token"])
        if key := {"add": "id", "recovery-code": "code"}.get(words[1 + (words[1] == "team")]):
            self._words[key.upper()] = result[key]
        return result


@pytest.fixture
def machines(tmp_path, stack, monkeypatch):
    return Machines(tmp_path, stack, monkeypatch)


def test_the_guide_to_two_machines_works_as_written(machines):
    first, *others = blocks(page("two-machines.md"))
    for name, script in (("desktop", first), ("laptop", "".join(others))):
        machines.go_to(name)
        machines.run(f"noema init --name own-{name}\nnoema add --title {name}\n{script}")
    (listed,) = machines.run("noema list")
    assert [trace["title"] for trace in listed] == ["desktop"]
    save(machines.cortexes["laptop"], "back.md", "both ways")
    until(lambda: read(machines.cortexes["desktop"], "back.md"))


def test_the_guide_to_a_team_works_as_written(machines):
    sections = (part.partition("\n") for part in re.split(r"\n##+ ", page("team.md")))
    steps = {title: "".join(blocks(text)) for title, _, text in sections if blocks(text)}

    def follow(title):
        return machines.run(steps.pop(title))

    for name in ("laptop", "desktop"):
        machines.go_to(name)
        machines.run(f"noema init --name own-{name}\nnoema add --title Private")
    follow("Start a team")
    laptop, desktop, workshop = machines.cortexes.values()
    assert laptop.list() == desktop.list() == workshop.list() == []

    rules, _ = follow("Lock a trace")
    for member in (desktop, workshop):
        until(lambda m=member: [trace.locked for trace in m.list()] == [True])
        until(lambda m=member: len(published_addresses.known(m._engine)["cards"]) == 3)

    machines.nodes["laptop"].kill()
    save(workshop, "meanwhile.md", "The laptop is gone.\n")
    until(lambda: read(desktop, "meanwhile.md"))
    follow("Recover from a lost laptop")
    replacement = machines.cortexes["replacement"]
    team = [
        ("desktop", "admin"),
        ("laptop", "admin"),
        ("laptop", "revoked"),
        ("workshop", "writer"),
    ]
    until(lambda: sorted((m["name"], m["role"]) for m in workshop.members()) == team)
    assert ask(machines.nodes["workshop"].port, FEED + "cortex_identity", member=laptop)[0] == 403
    workshop.append(rules["id"], "Or one.")
    until(lambda: "Or one." in read(replacement, rules["path"]))

    save(desktop, PLAN, "Fire on Monday.\n")
    follow("Share a folder with a contractor")
    guest, port = machines.cortexes["contractor"], port_of(machines.last_token)
    assert tree(guest.folder) == {"plan.md": b"Fire on Monday.\n"}
    save(guest, "plan.md", "Fire on Friday.\n")
    until(lambda: read(workshop, PLAN) == "Fire on Friday.\n")
    save(workshop, "Clients/Acme/reply.md", "Agreed.\n")
    until(lambda: read(guest, "reply.md"))
    assert traces_of(guest, "approvals") == [] and "contractor" not in roles(desktop)

    listed, revoked, ended = follow("List and end a share")
    for (share,), role in ((listed, "writer"), (revoked, "revoked")):
        assert share["folder"] == "Clients/Acme"
        assert [(g["name"], g["role"]) for g in share["guests"]] == [("contractor", role)]
    until(lambda: not is_listening(port))
    assert ended == [] and tree(guest.folder) == tree(desktop.folder / "Clients/Acme") != {}

    old_key = desktop.keygen()
    _, rotated = follow("Erase a trace, or replace a key")
    save(desktop, "later.md", "With the new key.\n")
    until(lambda: read(workshop, "later.md") and not read(workshop, rules["path"]))
    assert rotated["public_key"] != old_key and steps == {}
