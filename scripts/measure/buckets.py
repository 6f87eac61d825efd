"""Sync through a real S3 server on loopback, and what a long note costs a bucket in bytes."""

import os
import random
import sys
import time
from pathlib import Path
from statistics import mean, median
from unittest import mock

import rig

from noema_node import Cortex
from noema_node.store.bucket.bucket_client import BucketClient
from noema_node.store.config.cortex_md import Peer
from noema_node.sync.bucket import bucket_joining
from noema_node.sync.bucket.bucket_sync import BucketSync
from noema_node.sync.team.invitations import Token

sys.path.append(str(Path(__file__).parents[2] / "tests/federation"))
import s3


def newcomer(founder, path):
    """A member that has not synced yet. `Cortex.join` would also do the sync that is measured."""
    token = Token.read(founder.invite(bucket="store")["token"])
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
        founder.add_bucket("store", url := f"s3://{s3.BUCKET}/large")
        timed, counted = (newcomer(founder, folder / name) for name in ("timed", "counted"))
    found["bucket_s"] = rig.timed(rig.noema, timed.path, "federation", "sync")
    # Only the bucket's client counts requests.
    (store := BucketSync(counted._engine, Peer("store", url))).exchange()
    assert rig.folder_of(timed.path) == rig.folder_of(source) == rig.folder_of(counted.path)
    return found | {
        "bucket / direct": found["bucket_s"] / found["direct_s"],
        "requests": store.client.requests,
    }


def take_turns(folder, count):
    start, founder = time.perf_counter(), Cortex(rig.make(folder / "n0"))
    founder.add_bucket("store", url := f"s3://{s3.BUCKET}/crowd")
    shared = founder.add("Shared")
    paths = [founder.path, *(folder / f"n{number}" for number in range(1, count))]
    for path in paths[1:]:
        newcomer(founder, path).close()
    for writing in (True, False):
        for path in paths:
            with Cortex(path) as cortex:
                assert not cortex.sync_peers()[0]["error"]
                if writing:
                    cortex.append(shared.id, path.name)
                    cortex.add(f"From {path.name}")
                    assert not cortex.sync_peers()[0]["error"]
    expected = rig.folder_of(founder.path)
    assert len(expected) == count + 1 and len(founder.get(shared.id).body.split()) == count
    assert all(rig.folder_of(path) == expected for path in paths)
    return {
        "cortexes that agree": count,
        "seconds for all": time.perf_counter() - start,
        "objects": len(BucketClient(url).listing()),
    }


def through_s3(folder, options):
    if not s3.program():
        return {"skipped: set WEED": {}}
    (folder / "server").mkdir(parents=True)
    with s3.seaweed(folder / "server") as variables:
        os.environ |= variables
        return {"noema": catch_up(folder) | take_turns(folder, 200)}


def bytes_moved(work):
    """All that is uploaded and downloaded meanwhile."""
    sizes, put, get = [], BucketClient.put, BucketClient.get

    def counted_put(client, name, data):
        sizes.append(len(data))
        return put(client, name, data)

    def counted_get(client, name):
        sizes.append(len((data := get(client, name)) or b""))
        return data

    with mock.patch.multiple(BucketClient, put=counted_put, get=counted_get):
        assert not work()[0]["error"]
    return sum(sizes)


def long_history(folder, is_mixed):
    """2,000 appends to a 200 kB note. It syncs after every 100, and after each of the last 200."""
    rng, edits = random.Random(3), []
    with Cortex(rig.make(folder / "source")) as founder:
        founder.add_bucket("store", (folder / "bucket").as_uri())
        if is_mixed:
            # An unused invitation counts as a member on the first release.
            founder.invite(bucket="store")
        trace = founder.add("Log", rig.prose(rng, 28_000))
        for number in range(1, 2001):
            founder.append(trace.id, rig.prose(rng, 10))
            if number > 1800 or number % 100 == 0:
                edits.append(bytes_moved(founder.sync_peers))
        with newcomer(founder, folder / "new") as new:
            received = bytes_moved(new.sync_peers)
    assert rig.folder_of(new.path) == rig.folder_of(founder.path)
    return {
        "edit_median_kb": median(edits[-200:]) / 1000,
        "edit_mean_kb": mean(edits[-200:]) / 1000,
        "new_peer_kb": received / 1000,
        "database_kb": (founder.path / "db/noema.db").stat().st_size / 1000,
    }


def long_note(folder, options):
    def one_run(run):
        teams = {"deltas": False, "mixed": True}
        found = {team: long_history(folder / f"{team}{run}", teams[team]) for team in teams}
        return {f"{team}_{key}": value for team in found for key, value in found[team].items()}

    return rig.spread([*map(one_run, range(rig.RUNS))])
