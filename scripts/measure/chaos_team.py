"""The team of the chaos run. Its admins promote members, and admit and revoke visitors.

A visitor only sends, since fetching the whole history for each would take most of the run.
"""

import random
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from chaos_machine import Machine
from chaos_user import note_text
from rig import HOST, query, wait

from noema_node import Cortex, NoemaError

VOID_NOTE = "void-"


def found(folder, size):
    """The machines of a new team, in a ring. Only the first is an admin."""
    with Cortex.init(folder / "n0", "n0") as cortex:
        (cortex.folder / ".noemaignore").write_text("private-*\n")
        cortex.invite(host=HOST)
    yield (founder := Machine(folder / "n0"))
    wait(founder.node.listening, 120)
    for number in range(1, size):
        yield Machine(join(founder, folder / f"n{number}"))


def _invite(admin, role="writer"):
    with admin.turn():
        answer = admin.call("invite", host=HOST, port=admin.proxy.port, role=role)
    return answer and answer["token"]


def join(admin, path):
    """As a member that gets everything."""
    # The first call only finds out if the writer had been killed.
    Cortex.join(_invite(admin) or _invite(admin), path, path.name).close()
    return path


@dataclass
class Visitor:
    """`tip` is its last checked event, once that has reached the member that admitted it."""

    path: Path
    inviter: str
    tip: str = ""
    revokers: list[str] = field(default_factory=list)


class Team:
    """What was acknowledged must hold in the end. What was only tried may or may not."""

    def __init__(self, machines, ledger, seed):
        self.machines, self.ledger, self.rng = machines, ledger, random.Random(f"{seed} team")
        self.admitted, self.promoted = {m.name for m in machines}, {machines[0].name}
        self.revoked, self.tried_to_revoke, self.tried_to_promote = set(), set(), set()
        self.visitors, self.invited = [], 0

    def choose_admin(self):
        return self.rng.choice([m for m in self.machines if m.name in self.promoted])

    def act(self, admin, visitors_due):
        """One turn of an admin, who may be cut off or killed meanwhile."""
        writers = [m.name for m in self.machines[:-1] if m.name not in self.promoted]
        if writers:
            self._promote(admin, self.rng.choice(writers))
        for visitor in [*self.visitors]:
            if not visitor.tip:
                self._deliver(visitor)
            elif not visitor.revokers and self.rng.random() < 0.3:
                self._promote(admin, visitor.path.name)
            elif admin.name not in visitor.revokers:
                self._revoke(admin, visitor)
        if len(self.admitted) - len(self.machines) < visitors_due:
            self._admit(admin)

    def _promote(self, admin, name):
        self.tried_to_promote.add(name)
        with admin.turn():
            if admin.call("team_promote", name):
                self.promoted.add(name)

    def _admit(self, admin):
        self.invited += 1
        path = admin.path.with_name(name := f"v{self.invited}")
        role = self.rng.choice(["writer", "admin"])
        if not (token := _invite(admin, role)):
            return
        self.tried_to_promote |= {name} if role == "admin" else set()
        with Cortex.init(path, name) as cortex:
            cortex.set_mode("publish")
        with suppress(NoemaError):
            Cortex.join(token, path, name).close()
            self.admitted.add(name)
            self.promoted |= {name} if role == "admin" else set()
            (path / f"traces/file-{name}.md").write_text(note_text(self.rng, f"w{name}x1w"))
            self.visitors.append(visitor := Visitor(path, admin.name))
            self._deliver(visitor)

    def _send(self, visitor):
        with Cortex(visitor.path) as cortex:
            return not cortex.sync_peers(visitor.inviter)[0]["error"]

    def _deliver(self, visitor):
        if self._send(visitor):
            name = visitor.path.name
            visitor.tip = query(visitor.path, "SELECT hash FROM events ORDER BY n DESC")
            self.ledger.acknowledge(f"w{name}x1w", f"visit file-{name}.md")
            self.ledger.notes.append([f"file-{name}.md"])

    def _revoke(self, admin, visitor):
        """A revocation voids what its admin has not seen, so this waits for the checked write.

        The visitor writes on, and an inviter that has not heard yet passes that on. Members may
        build on the edit. Nobody touches the new note, so it must vanish everywhere.
        """
        name = visitor.path.name
        with admin.turn():
            if not query(admin.path, f"SELECT count(*) FROM events WHERE hash = '{visitor.tip}'"):
                return
            self.tried_to_revoke.add(name)
            if not admin.call("revoke", name):
                return
        self.revoked.add(name)
        visitor.revokers.append(admin.name)
        with (visitor.path / f"traces/file-{name}.md").open("a") as file:
            file.write(f"- revoked by {admin.name}\n")
        (visitor.path / f"traces/{VOID_NOTE}{name}.md").write_text(f"Too late for {name}.\n")
        self._send(visitor)
        # Otherwise a second admin revokes it too, perhaps without knowing of the first.
        if len(visitor.revokers) > 1 or self.rng.random() < 0.5:
            self.visitors.remove(visitor)

    def faults_in(self, members):
        """How one cortex's list of members differs from what the admins were told."""
        revoked = {member["name"] for member in members if member["revoked"]}
        admins = {member["name"] for member in members if member["admin"]}
        writers = {m["name"] for m in members if m["role"] in ("writer", "admin")}
        wrong = {
            "is no member": self.admitted - writers - revoked,
            "is not revoked": self.revoked - revoked,
            "is revoked": revoked - self.tried_to_revoke,
            "is no admin": self.promoted - admins - revoked,
            "is an admin": admins - self.promoted - self.tried_to_promote,
        }
        return {f"{name} {fault}" for fault, names in wrong.items() for name in names}
