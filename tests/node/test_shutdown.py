"""SIGTERM ends a node, whatever it is doing."""

import asyncio
import sys
from contextlib import closing

import pytest
from support import is_caught_up, save, until

from noema_node.node.authentication import Authenticator
from noema_node.node.http_server import _Listener
from noema_node.store.fs.write_lock import WriteLock
from noema_node.sync.local_node import LocalNode


async def test_a_stop_that_meets_a_save_is_not_lost(a):
    with closing(LocalNode(a.path)) as local:
        listener = _Listener(local, Authenticator(local, None, None), ("127.0.0.1", 0), False)
        listener.protocol = asyncio.Protocol
        for turns in range(4):
            task = asyncio.create_task(listener.keep_listening())
            for _ in range(3):
                await asyncio.sleep(0)
            local.wake_waiters()
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task], timeout=10)
            assert task.cancelled()
        await listener.close()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_a_node_that_waits_for_the_write_lock_still_ends(a, serve):
    node = serve(a, command=["up", "--port", "0"])
    until(lambda: is_caught_up(a))
    with WriteLock(a.path).held():
        save(a, "kiln.md", "text")
        until(lambda: not is_caught_up(a))
        # Asked many times, so that the watcher's delay of 1 ms is over and it waits for the lock.
        assert not any(is_caught_up(a) for _ in range(200))
        assert node.stop() == 0
    assert a.get("kiln.md").body == "text" and a.verify()["ok"]
