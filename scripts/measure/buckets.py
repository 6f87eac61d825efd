"""Sync through a real S3 server on loopback."""

import os
import sys
import time
from pathlib import Path

import rig

from noema_node import Cortex
from noema_node.sync.bucket import bucket_joining
from noema_node.sync.bucket.bucket_sync import BucketSync

sys.path.append(str(Path(__file__).parents[2] / "tests/federation"))
import s3


def newcomer(founder, peer, path):
    token, _ = bucket_joining.invite(founder._engine, peer, "writer", 3600)
    bucket_joining.join(token, path, path.name)
    return Cortex(path)


def catch_up(folder):
    """Both ways are one `noema federation sync` on an empty cortex."""
    source, direct = rig.make(folder / "source"), rig.make(folder / "direct")
    rig.write_notes(source / "traces", 10_000)
    with rig.Node(source) as node:
        node.wait_until_caught_up()
        rig.add_peer(direct, "source", node.port)
        found = {"direct_s": rig.timed(rig.noema, direct, "federation", "sync")}
    with Cortex(source) as founder:
        peer = bucket_joining.add(founder._engine, "store", f"s3://{s3.BUCKET}/large")
        timed, counted = (newcomer(founder, peer, folder / name) for name in ("timed", "counted"))
    found["bucket_s"] = rig.timed(rig.noema, timed.path, "federation", "sync")
    (store := BucketSync(counted._engine, peer)).exchange()
    assert rig.folder_of(timed.path) == rig.folder_of(source) == rig.folder_of(counted.path)
    return found | {
        "bucket / direct": found["bucket_s"] / found["direct_s"],
        "requests": store.client.requests,
    }


def take_turns(folder, count):
    start, founder = time.perf_counter(), Cortex(rig.make(folder / "n0"))
    peer = bucket_joining.add(founder._engine, "store", f"s3://{s3.BUCKET}/crowd")
    shared = founder.add("Shared")
    paths = [founder.path, *(folder / f"n{number}" for number in range(1, count))]
    for path in paths[1:]:
        newcomer(founder, peer, path).close()
    for writing in (True, False):
        for path in paths:
            with Cortex(path) as cortex:
                store = BucketSync(cortex._engine, peer)
                assert not store.exchange()
                if writing:
                    cortex.append(shared.id, path.name)
                    cortex.add(f"From {path.name}")
                    assert not store.exchange()
    expected = rig.folder_of(founder.path)
    assert len(expected) == count + 1 and len(founder.get(shared.id).body.split()) == count
    assert all(rig.folder_of(path) == expected for path in paths)
    return {
        "cortexes that agree": count,
        "seconds for all": time.perf_counter() - start,
        "objects": len(store.client.listing()),
    }


def through_s3(folder, options):
    if not s3.program():
        return {"skipped: set WEED": {}}
    (folder / "server").mkdir(parents=True)
    with s3.seaweed(folder / "server") as variables:
        os.environ |= variables
        return {"noema": catch_up(folder) | take_turns(folder, 200)}
