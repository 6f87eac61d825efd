"""Leave old versions to a bucket, and take them back."""

from noema_node.engine import offloaded
from noema_node.engine.engine import Engine
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.results import Offloaded
from noema_node.model.team import bucket_encryption
from noema_node.store.bucket import keyring, offloaded_payloads
from noema_node.store.bucket.offloaded_payloads import payloads_in
from noema_node.store.bucket.segment_catalog import SegmentCatalog
from noema_node.store.db import database, scrub
from noema_node.sync.bucket.bucket_sync import BucketSync


def offload(engine: Engine, days: float, *, shrink: bool = False) -> Offloaded:
    """A payload goes only after it has been read back from the bucket and has matched its hash.

    A large database keeps the freed pages for later use, unless `shrink` has it rewritten.
    """
    buckets = [
        BucketSync(engine, peer)
        for peer in engine.settings.peers
        if peer.is_bucket and not peer.paused
    ]
    if not buckets:
        raise NoemaError(
            "There is no bucket to offload to. Add one with `noema federation add-bucket`."
        )
    latest = clock.to_iso(int(max(0, clock.now_ms() - days * clock.DAY_MS)), "milliseconds")
    freed = count = 0
    for bucket in buckets:
        error = bucket.sync()["error"]
        if bucket.has_failed:
            raise NoemaError(f"Nothing more was offloaded. {bucket.peer.name}: {error}")
        with engine.reading():
            segments = SegmentCatalog(engine.db, bucket.peer.endpoint).segments()
        for done, (name, row) in enumerate(segments.items()):
            engine.progress("Offloading", done, len(segments))
            versions, size = _offload_segment(engine, bucket, name, (row.id, latest))
            count, freed = count + versions, freed + size
    with engine.locked():
        if shrink or (count and scrub.is_small(engine.db)):
            size = database.bytes_in_use(engine.db)
            database.rewrite(engine.db)
            database.empty_wal(engine.db)
            freed += size - database.bytes_in_use(engine.db)
    return {"versions": count, "freed_bytes": max(0, freed)}


def _offload_segment(
    engine: Engine, bucket: BucketSync, name: str, which: tuple[int, str]
) -> tuple[int, int]:
    """Returns how many versions went, and the bytes that this freed."""
    with engine.reading():
        if not offloaded_payloads.offloadable(engine.db, *which):
            return 0, 0
    try:
        there = payloads_in(
            bucket_encryption.unseal(keyring.load(engine.root), bucket.client.get(name) or b"")
        )
    except (bucket_encryption.UnreadableError, bucket_encryption.NoKeyError):
        return 0, 0
    with engine.locked(), database.transaction(engine.db):
        size = database.bytes_in_use(engine.db)
        going = {
            n
            for n, hash in offloaded_payloads.offloadable(engine.db, *which).items()
            if hash in there
        }
        offloaded_payloads.offload(engine.db, engine.payloads, going)
        return len(going), size - database.bytes_in_use(engine.db)


def take_back(engine: Engine) -> Offloaded:
    with engine.reading():
        versions = offloaded_payloads.everything(engine.db)
    offloaded.take_back(engine, versions)
    return {"versions": len(versions), "freed_bytes": 0}
