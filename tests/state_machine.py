"""Random histories over real cortexes. Peers must agree, and no edit may be lost.

Every edit writes a word of its own. A word may vanish only if a node that saw it took it away.
Attachments hold such words too. Ignore rules come and go, and all are lifted at the end.
"""

import re
import shutil
import tempfile
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from support import (
    YEAR_MS,
    Forger,
    clock_off,
    configure,
    enrol,
    files,
    place,
    read,
    same_tree,
    save,
    sync,
)

from noema_node import Cortex, NoemaError
from noema_node.engine import write_policy
from noema_node.engine.files import write_to_disk
from noema_node.model import names
from noema_node.store.fs.disk import Disk
from noema_node.sync.team import revocation

PICK = st.integers(0, 59)
NAMES = st.sampled_from(["x.md", "y.md", "X.md", "sub/x.md"])
PICTURES = st.sampled_from(["p.png", "q.png", "P.png", "sub/p.png"])
WRITERS = ("writer", "admin")
PATTERNS = st.sampled_from(["sub/", "*.png", "/q.png", ""])


def words(text):
    return set(re.findall(r"w\d+w", text))


class Killed(BaseException):
    pass


class Cortexes(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.nodes = [self.create(self.folder / name) for name in "abc"]
        self.reader, self.forgers = self.create(self.folder / "reader"), {}
        self.numbers, self.must_survive, self.backups = count(), set(), {}
        # Each word's author and trace. What a revoked cortex wrote, or is forgotten, may go.
        self.origins, self.ended, self.focus = {}, set(), set()

    def create(self, path):
        (node := Cortex.init(path, path.name)).set_mode("sync")
        return node

    def open_again(self, node):
        return Cortex(node.path)

    def sync(self, one, other, **options):
        """Also with a revoked node, so that every node ends up with every event."""
        with mock.patch.object(revocation, "may_pull_from", return_value=True):
            return sync(one, other, **options)

    def enrol(self, inviter, newcomer):
        enrol(inviter, newcomer)

    def word(self):
        self.must_survive.add(word := f"w{next(self.numbers)}w")
        self.origins[word] = self.focus
        return word

    def lines(self):
        return "".join(f"{self.word()}\n" for _ in range(3))

    def node(self, pick):
        return self.nodes[pick % len(self.nodes)]

    def writer(self, pick):
        """The picked node, or the founder if that one knows that it is revoked."""
        node = self.node(pick)
        if any(member["self"] and member["role"] not in WRITERS for member in node.members()):
            node = self.nodes[0]
        self.focus = {node.id}
        return node

    def may_change(self, node, trace):
        return trace.type not in ("divergence", "attachment") and (
            not trace.locked or node.id == self.nodes[0].id
        )

    def trace(self, pick, which, area="active"):
        node = self.writer(pick)
        found = [trace for trace in node.list(area=area) if self.may_change(node, trace)]
        trace = sorted(found, key=lambda trace: trace.path)[which % len(found)] if found else None
        self.focus.add(trace and trace.id)
        return node, trace

    @initialize()
    def begin(self):
        self.enrol(*self.nodes[:2])
        self.enrol(*self.nodes[1:])
        enrol(self.nodes[0], self.reader, "reader")
        self.add(0, "Shared")
        self.drop_in_a_file(0, "x.md")
        self.save_a_picture(0, "p.png")
        for pair in pairwise(self.nodes):
            self.sync(*pair)

    @rule(pick=PICK, title=st.sampled_from("PQ"))
    def add(self, pick, title):
        made = self.writer(pick).add(title, self.lines())
        self.focus.add(made.id)

    @rule(pick=PICK, name=NAMES)
    def drop_in_a_file(self, pick, name):
        (node := self.writer(pick)).sync()
        if not place(node, name).exists():
            save(node, name, self.lines())

    @rule(pick=PICK, which=PICK, skew=st.sampled_from([0, YEAR_MS, -YEAR_MS]))
    def append(self, pick, which, skew):
        node, trace = self.trace(pick, which)
        if trace:
            with clock_off(skew):
                node.append(trace.id, self.word())

    @rule(pick=PICK, which=PICK, line=PICK, replace=st.booleans())
    def edit_outside(self, pick, which, line, replace):
        node, trace = self.trace(pick, which)
        text = read(node, trace.path) if trace else ""
        if seen := sorted(words(text)):
            old = seen[line % len(seen)]
            self.must_survive -= {old} if replace else set()
            new = self.word() + ("" if replace else f"\n{old}")
            save(node, trace.path, text.replace(old, new))

    @rule(pick=PICK, which=PICK, other=PICK, saves=st.integers(1, 2))
    def save_a_stale_buffer(self, pick, which, other, saves):
        """An editor has a note open while a peer's edits and an agent's arrive in its file."""
        node, trace = self.trace(pick, which)
        if not (trace and isinstance(node, Cortex)) or node.status()["held"]:
            return
        text, focus = read(node, trace.path), self.focus
        for _ in range(saves if text == node.get(trace.id).text else 0):
            self.exchange(self.nodes.index(node), other, pull_only=True, blocks=False)
            now = next((t for t in node.list() if t.id == trace.id), None)
            if not now or now.path != trace.path or now.locked or self.writer(pick) is not node:
                return
            self.focus = focus
            node.append(trace.id, self.word())
            save(node, trace.path, text := f"{text}\n{self.word()}\n")

    @rule(pick=PICK, which=PICK, name=NAMES)
    def rename(self, pick, which, name):
        node, trace = self.trace(pick, which)
        if trace and place(node, trace.path).exists() and not place(node, name).exists():
            place(node, name).parent.mkdir(exist_ok=True)
            place(node, trace.path).rename(place(node, name))

    @rule(pick=PICK, which=PICK, how=st.sampled_from(["archive", "remove", "unlink"]))
    def put_away(self, pick, which, how):
        node, trace = self.trace(pick, which)
        if trace and how == "unlink":
            # What a file gained while it was ignored was never logged.
            self.must_survive -= words(read(node, trace.path)) - words(node.get(trace.id).text)
            place(node, trace.path).unlink(missing_ok=True)
            node.sync()
        elif trace:
            getattr(node, how)(trace.id)

    @rule(pick=PICK, which=PICK)
    def recover(self, pick, which):
        node, trace = self.trace(pick, which, "trash")
        if trace:
            node.recover(trace.id)

    def picture(self, pick, which):
        (node := self.writer(pick)).sync()
        found = sorted(node.folder.rglob("*.png"))
        return node, found[which % len(found)] if found else None

    @rule(pick=PICK, name=PICTURES)
    def save_a_picture(self, pick, name):
        (node := self.writer(pick)).sync()
        self.must_survive -= words(read(node, name))
        save(node, name, "\0" + self.word())

    @rule(pick=PICK, which=PICK, name=PICTURES, keep=st.booleans())
    def move_or_copy_a_picture(self, pick, which, name, keep):
        node, file = self.picture(pick, which)
        if file and not (target := place(node, name)).exists():
            target.parent.mkdir(exist_ok=True)
            (shutil.copyfile if keep else Path.rename)(file, target)

    @rule(pick=PICK, which=PICK)
    def delete_a_picture(self, pick, which):
        _, file = self.picture(pick, which)
        if file:
            self.must_survive -= words(file.read_text())
            file.unlink()

    @rule(pick=PICK, pattern=PATTERNS, everywhere=st.booleans())
    def ignore(self, pick, pattern, everywhere):
        if everywhere:
            save(self.writer(pick), ".noemaignore", f"# Rules\n{pattern}\n")
        else:
            configure(self.node(pick), "files", exclude=[pattern])

    def lift_rules(self, *nodes):
        """Returns whether there were any."""
        found = [file for node in nodes for file in node.folder.glob(".noemaignore*")]
        for file in found:
            file.unlink()
        for node in nodes:
            configure(node, "files", exclude=[])
            node.sync(**{"confirm_unignored": True} if isinstance(node, Cortex) else {})
        return bool(found)

    @rule(pick=PICK)
    def purge(self, pick):
        node = self.node(pick)
        node.sync()
        self.must_survive -= words(
            " ".join(t for p, t in files(node).items() if p.startswith("trash"))
        )
        node.purge()

    @rule(pick=PICK, how=st.sampled_from(["keep_both", "union", "body"]))
    def resolve(self, pick, how):
        node = self.writer(pick)
        for trace_id in node.status()["diverged"][:1]:
            self.focus.add(trace_id)
            if not self.may_change(node, node.get(trace_id)):
                continue
            if how != "body":
                node.resolve(trace_id, **{how if isinstance(node, Cortex) else "keep_both": True})
            else:
                self.must_survive -= words(node.get(f"divergence--{trace_id}").text)
                self.must_survive -= words(node.get(trace_id).text)
                node.resolve(trace_id, body=self.lines())

    @rule(which=PICK)
    def lock_or_unlock(self, which):
        node, trace = self.trace(0, which)
        if trace:
            (node.unlock if trace.locked else node.lock)(trace.id)

    @rule(pick=PICK)
    def break_a_lock(self, pick):
        """A member signs by hand what its own write policy would refuse."""
        node = self.node(pick)
        for trace in [t for t in node.list() if t.locked and node.id != self.nodes[0].id][:1]:
            with mock.patch.object(write_policy, "refusal", return_value=""):
                node.update(trace.id, body="forged")
            assert "forged" not in read(node, trace.path)

    @rule(pick=PICK, which=PICK)
    def forget(self, pick, which):
        node, trace = self.trace(pick, which)
        if trace and names.is_dated_id(trace.id):
            self.ended.add(node.forget(trace.id))

    @rule(pair=st.sampled_from([(0, 1), (0, 2), (1, 2), (2, 1)]))
    def revoke(self, pair):
        upper, lower = (self.nodes[place] for place in pair)
        with suppress(NoemaError):
            if isinstance(upper, Cortex):
                self.ended.add(upper.revoke(lower.id)["id"])

    @rule(place=st.sampled_from([1, 2]), by_code=st.booleans())
    def make_an_admin(self, place, by_code):
        founder, node = self.nodes[0], self.nodes[place]
        with suppress(NoemaError):
            if by_code and isinstance(node, Cortex):
                code = founder.recovery_code()
                self.sync(node, founder)
                node.team_recover(code)
            else:
                founder.team_promote(node.id)

    @rule(pick=PICK)
    def use_the_bucket(self, pick):
        if isinstance(node := self.node(pick), Cortex):
            if "store" not in [peer.name for peer in node._engine.settings.peers]:
                node.add_bucket("store", (self.folder / "bucket").as_uri())
            node.sync_peers("store")

    @rule(
        pick=PICK,
        which=PICK,
        is_reader=st.booleans(),
        action=st.sampled_from(["update", "forget", "revoke", "promote", "vouch"]),
    )
    def forge(self, pick, which, is_reader, action):
        """A reader, or a cortex that nobody admitted, gets an event to some node."""
        node, trace = self.trace(pick, which)
        if not trace or not all(isinstance(node, Cortex) for node in self.nodes):
            return
        made = Forger.as_member(self.reader) if is_reader else Forger()
        forger, events = self.forgers.setdefault(is_reader, (made, []))
        if action in ("update", "forget"):
            heads = node._engine.db.execute(
                "SELECT hash FROM events WHERE trace_id = ? AND head", (trace.id,)
            )
            fields = {"text": "forged", "parents": [hash for (hash,) in heads]}
            events.append(forger.event(trace.id, action=action, **fields))
        else:
            member = self.nodes[0].id if action == "revoke" else forger.stream.partition(".")[0]
            tips = {"tips": []} if action == "revoke" else {}
            events.append(forger.event("", action=action, member=member, **tips))
        before = node.members(), node.get(trace.id).text
        forger.send(node, *events)
        assert (node.members(), node.get(trace.id).text) == before

    @rule(one=PICK, other=PICK, pull_only=st.booleans(), blocks=st.booleans())
    def exchange(self, one, other, pull_only, blocks):
        if (one := self.node(one)) is not (other := self.node(other)):
            assert not self.sync(one, other, pull_only=pull_only, blocks=blocks).problems

    @rule(
        pick=PICK,
        which=PICK,
        step=st.sampled_from([(Disk, "put"), (write_to_disk._Round, "record_results")]),
    )
    def crash_in_a_write(self, pick, which, step):
        node, trace = self.trace(pick, which)
        if trace:
            with suppress(Killed), mock.patch.object(*step, side_effect=Killed):
                node.append(trace.id, self.word())

    def reopen(self, pick, change):
        """Lose a node's database. Its neighbour has its events, and it may lack others'."""
        node = self.node(pick)
        self.sync(self.node(pick + 1), node, pull_only=True)
        node.close()
        change(node.path)
        self.nodes[self.nodes.index(node)] = self.open_again(node)

    def copy_of(self, node):
        node.sync()
        node.close()
        return shutil.copytree(node.path, self.folder / f"copy{next(self.numbers)}")

    @rule(pick=PICK)
    def back_up(self, pick):
        self.backups[self.node(pick).path] = self.copy_of(self.node(pick))

    @rule(pick=PICK)
    def restore(self, pick):
        def put_back(path):
            shutil.rmtree(path)
            shutil.copytree(self.backups[path], path)

        if self.node(pick).path in self.backups:
            # A file that never left this node would go with its disk.
            pair = self.node(pick + 1), self.node(pick)
            while True:
                self.lift_rules(*pair)
                self.sync(*pair, pull_only=True)
                if not self.lift_rules(*pair):
                    break
            self.reopen(pick, put_back)

    @precondition(lambda self: len(self.nodes) < 5)
    @rule(pick=PICK)
    def twin(self, pick):
        self.nodes.append(Cortex(self.copy_of(self.node(pick))))

    @rule(pick=PICK)
    def rebuild(self, pick):
        self.reopen(pick, lambda path: shutil.rmtree(path / "db"))

    def teardown(self):
        try:
            # A rebuilt node answers its history with events of its own, which need a second pass.
            while True:
                self.lift_rules(*self.nodes)
                for _ in range(2):
                    for one, other in pairwise([*self.nodes, self.nodes[0]]):
                        self.sync(one, other)
                # Two nodes may each have deleted their rules before the other had them.
                for file in (founder := self.nodes[0]).files()["files"]:
                    if file["state"] == "waiting" and "/.noemaignore" in file["path"]:
                        founder.remove(file["id"])
                if not self.lift_rules(*self.nodes):
                    break
            with mock.patch.object(revocation, "may_pull_from", return_value=True):
                pictures = {name: data.decode() for name, data in same_tree(*self.nodes).items()}
            self.sync(self.reader, self.nodes[0], pull_only=True)
            assert files(self.reader) == files(self.nodes[0])
            teams = (
                [(m["id"], m["name"], m["role"]) for m in n.members()]
                for n in (*self.nodes, self.reader)
            )
            assert len({*map(tuple, teams)}) == 1
            found = files(self.nodes[0]) | pictures
            must_survive = {
                word for word in self.must_survive if not self.origins[word] & self.ended
            }
            assert must_survive <= words(" ".join(found.values()))
            assert "forged" not in " ".join(found.values())
            for node in self.nodes:
                status = node.status()
                assert (status["held"], status["skipped"], status["waiting"]) == ([], [], 0), status
                assert node.verify()["ok"]
        finally:
            for node in (*self.nodes, self.reader):
                node.close()
            shutil.rmtree(self.folder)
