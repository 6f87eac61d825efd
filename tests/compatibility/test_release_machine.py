"""The state machine, with one node that runs the first release until it is upgraded."""

import asyncio
import json
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import release
from hypothesis import Phase, settings
from hypothesis.stateful import precondition, rule, run_state_machine_as_test
from state_machine import PICK, Cortexes, words
from support import configure

from noema_node import Cortex, NoemaError
from noema_node.store.config.cortex_md import Peer
from noema_node.sync.local_node import LocalNode
from noema_node.sync.session import SyncSession
from noema_node.sync.team import invitations, revocation


def exchange(worker, message):
    print(json.dumps(message), file=worker.stdin, flush=True)
    answer = json.loads(
        worker.stdout.readline(),
        object_hook=lambda it: SimpleNamespace(**it["dataclass"]) if "dataclass" in it else it,
    )
    if "error" in answer:
        raise NoemaError(answer["error"])
    return answer["result"]


class Released:
    """A cortex whose every method runs in the release."""

    def __init__(self, worker, path):
        self.worker, self.path, self.name, self.folder = worker, path, path.name, path / "traces"

    def __getattr__(self, name):
        def call(*arguments, **options):
            return exchange(self.worker, ["api", str(self.path), name, arguments, options])

        return call() if name == "id" else call


class Routes:
    fingerprint = ""

    def __init__(self, node):
        self.node = node

    def __getattr__(self, name):
        async def call(*arguments):
            return exchange(self.node.worker, ["route", str(self.node.path), name, arguments, {}])

        return call


class Mixed(Cortexes):
    worker = None
    exchanges = 0

    def create(self, path):
        if path.name != "c":
            return super().create(path)
        (node := Released(self.worker, path)).init()
        configure(node, "federation", mode="sync")
        return node

    def open_again(self, node):
        return node if isinstance(node, Released) else super().open_again(node)

    def enrol(self, inviter, newcomer):
        if isinstance(newcomer, Cortex):
            return super().enrol(inviter, newcomer)
        place = {"address": "https://127.0.0.1:1"}
        token, _ = invitations.invite(inviter._engine, place, "writer", 60)
        exchange(self.worker, invitations.admit(inviter._engine, newcomer.join(token)))
        return self.sync(inviter, newcomer)

    def sync(self, one, other, **options):
        """Today's node dials, and both pulls and offers."""
        new, old = sorted((one, other), key=lambda node: isinstance(node, Released))
        if isinstance(old, Cortex):
            return super().sync(one, other, **options)

        async def run():
            with closing(LocalNode(new.path)) as local:
                session = SyncSession(local, Routes(old), Peer(old.name, "http://" + old.id))
                await session.once()
                return session

        new.sync()
        old.sync()
        Mixed.exchanges += 1
        with mock.patch.object(revocation, "may_pull_from", return_value=True):
            return asyncio.run(run())

    @rule(pick=PICK)
    def break_a_lock(self, pick):
        if isinstance(self.node(pick), Cortex):
            super().break_a_lock(pick)

    @rule(which=PICK, line=PICK, other=PICK)
    def edit_on_two_new_nodes_and_the_old(self, which, line, other):
        for pick in range(3):
            self.edit_outside(pick, which, line + pick * other, replace=True)
        self.exchange(0, 1, pull_only=False, blocks=False)
        self.exchange(1, 2, pull_only=False, blocks=False)

    @precondition(lambda self: len(self.origins) > 40)
    @rule()
    def upgrade(self):
        if isinstance(old := self.nodes[2], Released):
            # A revoked node could never share the pictures that its release left out.
            for file in (
                old.folder.rglob("*.png") if self.ended & {n.id for n in self.nodes} else ()
            ):
                self.must_survive -= words(file.read_text())
                file.unlink()
            self.nodes[2] = Cortex(old.path)
            self.nodes[2].files(enable=True)

    def teardown(self):
        self.upgrade()
        for node in self.nodes:
            node.files(enable=True)
        super().teardown()


def test_nothing_is_lost_and_all_agree_once_the_old_node_is_upgraded(home):
    command = [release.interpreter(), "-I", Path(__file__).with_name("release_worker.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=release.environment(home), **pipes) as Mixed.worker:
        examples = settings.default.max_examples // 16
        limits = settings(phases=[Phase.generate], max_examples=examples, stateful_step_count=40)
        run_state_machine_as_test(Mixed, settings=limits)
    assert Mixed.exchanges > examples
