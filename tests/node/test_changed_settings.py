"""A change of `cortex.md` holds from the next event on, before the node has restarted any job."""

import asyncio
from contextlib import closing, suppress
from unittest import mock

import pytest
from support import eventually, files

from noema_node.engine.engine import Engine
from noema_node.node import background_jobs
from noema_node.sync.following import FollowingSession
from noema_node.sync.local_node import LocalNode
from noema_node.sync.session import SettingsChangedError

CHANGES = {
    "pause": lambda cortex, _: cortex.pause_peer("other"),
    "remove": lambda cortex, _: cortex.remove_peer("other"),
    "mode": lambda cortex, mode: cortex.set_mode(mode),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("mode", ["publish", "subscribe"])
async def test_an_open_session_passes_no_later_note(a, b, change, mode):
    a.add_peer("other", "http://127.0.0.1:1")
    b.set_mode("sync")
    writer, reader = (b, a) if mode == "publish" else (a, b)
    with closing(LocalNode(a.path)) as local, closing(LocalNode(b.path)) as remote:
        session = FollowingSession(local, remote, *local.reader.settings.peers, for_node=True)
        follow = asyncio.create_task(session.follow(60))
        await eventually(lambda: session.worked and any(remote._polls.values()))
        CHANGES[change](a, mode)
        writer.add("Kiln")
        (remote if writer is b else local).wake_waiters()
        await eventually(lambda: follow.done() or files(reader))
        follow.cancel()
        with suppress(SettingsChangedError, asyncio.CancelledError):
            await follow
    assert not files(reader)


@pytest.mark.parametrize("change", ["pause", "remove"])
def test_a_bucket_gets_no_later_note(a, tmp_path, change):
    (folder := tmp_path / "bucket").mkdir()
    a.add_bucket("other", folder.as_uri())
    objects = []

    def rounds(_):
        yield
        objects.append({*folder.glob("*.events")})
        CHANGES[change](a, "")
        a.add("Kiln")
        yield

    with closing(Engine(a.path)) as engine:
        stop = mock.Mock(after_commits=rounds)
        background_jobs.follow_bucket(*engine.settings.peers, mock.Mock(), dict, engine, stop)
    assert objects[0] and objects == [{*folder.glob("*.events")}]
