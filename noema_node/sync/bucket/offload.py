"""Leave old versions to a bucket, and take them back."""

from noema_node.engine.engine import Engine
from noema_node.engine.write_path import writing
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.results import Offloaded
from noema_node.model.team import bucket_encryption
from noema_node.store.bucket import keyring, offloaded_payloads
from noema_node.store.bucket.offloaded_payloads import payloads_in
from noema_node.store.bucket.segment_catalog import SegmentCatalog
from noema_node.store.db import database
from noema_node.sync.bucket.bucket_sync import BucketSync


def offload(engine: Engine, days: float) -> Offloaded:
    """A payload goes only after it has been read back from the bucket and has matched its hash."""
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
    size, count = (engine.root / database.PATH).stat().st_size, 0
    for bucket in buckets:
        error = bucket.sync()["error"]
        if bucket.has_failed:
            raise NoemaError(f"Nothing more was offloaded. {bucket.peer.name}: {error}")
        with engine.reading():
            segments = SegmentCatalog(engine.db, bucket.peer.endpoint).segments()
        for done, (name, row) in enumerate(segments.items()):
            engine.progress("Offloading", done, len(segments))
            count += _offload_segment(engine, bucket, name, (row.id, latest))
    with writing(engine):
        database.demand_scrub(
            engine.db, "pages" if count else database.get_meta(engine.db, "scrub")
        )
    return {
        "versions": count,
        "freed_bytes": max(0, size - (engine.root / database.PATH).stat().st_size),
    }


def _offload_segment(engine: Engine, bucket: BucketSync, name: str, which: tuple[int, str]) -> int:
    with engine.reading():
        if not offloaded_payloads.offloadable(engine.db, *which):
            return 0
    try:
        there = payloads_in(
            bucket_encryption.unseal(keyring.load(engine.root), bucket.client.get(name) or b"")
        )
    except (bucket_encryption.UnreadableError, bucket_encryption.NoKeyError):
        return 0
    with engine.locked(), database.transaction(engine.db):
        going = {
            n
            for n, hash in offloaded_payloads.offloadable(engine.db, *which).items()
            if hash in there
        }
        offloaded_payloads.offload(engine.db, engine.payloads, going)
    return len(going)


def take_back(engine: Engine) -> Offloaded:
    with engine.locked(), database.transaction(engine.db):
        count = offloaded_payloads.take_back(engine.db, engine.payloads, engine.progress)
    return {"versions": count, "freed_bytes": 0}
