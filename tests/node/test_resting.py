"""An idle node only calls `stat` on its files, and still follows each change."""

import asyncio

import pytest
from support import configure, eventually, free_port, is_caught_up, save

from noema_node.api.serving import running_node
from noema_node.engine.files import node_probe
from noema_node.node import idle_checks, node
from noema_node.store.fs.process_lock import ProcessLock


@pytest.fixture
def resting(monkeypatch):
    """Waits for 20 idle checks in a row with no poll. No timer ends the rest."""
    since_poll, poll, look = [], node.read_poll, node.Node._idle_state
    monkeypatch.setattr(node, "_TICK", 0.002)
    monkeypatch.setattr(idle_checks, "LONGEST_REST", 10**9)
    monkeypatch.setattr(node, "read_poll", lambda *given: since_poll.clear() or poll(*given))
    monkeypatch.setattr(node.Node, "_idle_state", lambda self: since_poll.append(1) or look(self))
    return lambda: since_poll.clear() or eventually(lambda: len(since_poll) > 20)


async def test_a_resting_node_takes_over_and_follows_its_folder_and_settings(a, resting, caplog):
    (leader := ProcessLock(a.path, node_probe.LOCK)).acquire()
    async with running_node(a.path):
        await resting()
        leader.close()
        await eventually(lambda: is_caught_up(a))
        await resting()
        (a.path / "traces").rename(a.path / "before")
        save(a, "kiln.md", "text")
        await eventually(lambda: a.status(scan=False)["traces"])
        await resting()
        configure(a, "watch", enabled=False)
        await eventually(lambda: node_probe.ask(a.path) is node_probe.NodeState.NOT_WATCHING)
        await resting()
        (a.path / "cortex.md").write_text("---\nwatch: on\n---\n")
        await eventually(lambda: "`watch`" in caplog.text)


async def test_a_long_pause_ends_at_a_command_and_hides_no_replaced_folder(a, monkeypatch, caplog):
    caplog.set_level("INFO", "noema")
    monkeypatch.setattr(node, "_QUIET_AFTER", -1)
    monkeypatch.setattr(node, "_QUIET_TICKS", 10**6)
    async with running_node(a.path):
        await eventually(lambda: is_caught_up(a))
        (a.path / "traces").rename(a.path / "before")
        save(a, "kiln.md", "text")
        assert await asyncio.to_thread(a.search, "text")
        a.add_peer("gone", f"http://127.0.0.1:{free_port()}")
        await eventually(lambda: "nothing answers" in caplog.text)
