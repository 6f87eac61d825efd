"""Sync with some peers once, without a running node."""

import asyncio
from contextlib import closing

from noema_node.engine.attachments.downloads import Downloads
from noema_node.engine.engine import Engine
from noema_node.model.errors import NoemaError
from noema_node.model.results import SyncResult
from noema_node.store.config.cortex_md import Peer
from noema_node.sync import block_protocol
from noema_node.sync.block_session import BlockSession
from noema_node.sync.http.client import HttpPeer
from noema_node.sync.http.credentials import Credentials
from noema_node.sync.local_node import LocalNode
from noema_node.sync.session import SyncSession, explain


def _sync_with_bucket(engine: Engine, peer: Peer) -> SyncResult:
    from noema_node.sync.bucket.bucket_blocks import BucketBlocks
    from noema_node.sync.bucket.bucket_sync import BucketSync

    result = (events := BucketSync(engine, peer)).sync()
    if not events.has_failed:
        problem = (blocks := BucketBlocks(engine, peer, Downloads(engine))).sync()
        result["error"] = result["error"] or problem or None
        result["received_bytes"], result["sent_bytes"] = blocks.received, blocks.sent
    return result


async def _sync_once(local: LocalNode, peer: Peer) -> SyncResult:
    """One full exchange with a peer. A failure is part of the result."""
    if peer.is_bucket:
        return await local.write(_sync_with_bucket, peer)
    async with HttpPeer(local, Credentials(peer)) as remote:
        session, error = SyncSession(local, remote, peer), None
        blocks = BlockSession(session)
        try:
            await session.once()
            await blocks.once()
            error = session.problems or None
        except NoemaError as failure:
            error = explain(failure)
            local.report(peer, endpoint=peer.endpoint, error=error)
    await local.flush()
    return {
        "name": peer.name,
        "pulled": session.pulled,
        "offered": session.offered,
        "received_bytes": blocks.received,
        "sent_bytes": blocks.sent,
        "error": error,
    }


async def sync_all(local: LocalNode, peers: list[Peer]) -> list[SyncResult]:
    """Sync with all at once, so that none holds up another. Then pass on what each brought.

    A peer was not asked for the blocks that another was being asked for, and may have them alone.
    """
    results = await asyncio.gather(*(_sync_once(local, peer) for peer in peers))
    for peer, result in zip(peers, results, strict=True):
        others = [other for other in results if other is not result]
        has_news = any(other["pulled"] or other["received_bytes"] for other in others)
        waits = others and (await local.read(block_protocol.file_status))["wants_blocks"]
        if not result["error"] and (has_news or waits):
            again = await _sync_once(local, peer)
            result["pulled"] += again["pulled"]
            result["offered"] += again["offered"]
            result["received_bytes"] += again["received_bytes"]
            result["sent_bytes"] += again["sent_bytes"]
            result["error"] = again["error"]
    return results


def sync_with(engine: Engine, peers: list[Peer]) -> list[SyncResult]:
    with closing(LocalNode(engine.root)) as local:
        local.writer.progress = engine.progress
        return asyncio.run(sync_all(local, peers))
