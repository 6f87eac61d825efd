"""A cortex and its bucket as format version 1 wrote them. These files must never be regenerated.

Its keys were made for this test alone.
"""

import json
import tarfile
from pathlib import Path

import pytest
from support import agree, data, files, run

from noema_node import Cortex
from noema_node.model.log.event import TRACE_ACTIONS

FIXTURE = Path(__file__).parent / "format-1"
FILES = json.loads((FIXTURE / "files.json").read_text(encoding="utf-8"))


@pytest.fixture
def old(tmp_path):
    with Cortex.restore_backup(FIXTURE / "cortex.tar.gz", tmp_path / "old") as cortex:
        yield cortex


def test_it_opens_verifies_and_syncs(old, b):
    assert files(old) == FILES and old.verify()["findings"] == []
    assert {event["action"] for event in old.events()} == TRACE_ACTIONS | {
        "found",
        "admit",
        "revoke",
        "rotate",
    }
    assert [member["role"] for member in data(old, "members")] == ["writer", "writer", "revoked"]
    assert old.search("温室") and old.status()["divergences"] == 1
    assert agree(old, b) == FILES
    b.append("plain.md", "more")
    assert agree(old, b)["traces/plain.md"].endswith("more\r\n") and b.verify()["ok"]


def test_its_bucket_brings_what_was_written_after_the_backup(old, tmp_path):
    with tarfile.open(FIXTURE / "bucket.tar.gz") as archive:
        archive.extractall(tmp_path / "bucket", filter="data")
    run(old, "federation", "add-bucket", "store", (tmp_path / "bucket").as_uri())
    run(old, "federation", "sync")
    assert files(old) == FILES | {"traces/later.md": "Written after the backup.\n"}
