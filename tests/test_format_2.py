"""A cortex and its bucket as format version 2 wrote them. These files must never be regenerated.

Its keys were made for this test alone. `files.json` has the SHA-256 of each file.
"""

import json
import tarfile
from pathlib import Path

import pytest
from support import agree, enrol, read, roles, run, tree

from noema_node import Cortex, Principal
from noema_node.model.log.event import CORTEX_ACTIONS, TRACE_ACTIONS
from noema_node.model.names import sha256

FIXTURE = Path(__file__).parent / "format-2"
FILES = json.loads((FIXTURE / "files.json").read_text(encoding="utf-8"))


def digests(cortex):
    return {
        f"{area}/{name}": sha256(content)
        for area in ("traces", "archive", "trash")
        for name, content in tree(cortex.path / area).items()
    }


@pytest.fixture
def old(tmp_path):
    with Cortex.restore_backup(FIXTURE / "cortex.tar.gz", tmp_path / "old") as cortex:
        yield cortex


def test_it_opens_whole(old):
    assert digests(old) == FILES["backup"] and old.verify()["findings"] == []
    assert {event["action"] for event in old.events()} == TRACE_ACTIONS | CORTEX_ACTIONS
    assert roles(old) == {
        "laptop": "writer",
        "desk": "admin",
        "lost": "revoked",
        "plain": "peer",
        "viewer": "reader",
    }
    status = old.status()
    assert (status["divergences"], len(status["conflicts"]), status["warnings"]) == (1, 1, [])
    assert read(old, "merged.md") == "The kiln fires at noon and cools by morning.\n"
    assert all(map(old.search, ("温室", "Haus", "opening")))
    versions = [event["version"] for event in old.events("Logs/long.md")]
    assert len({old.get("Logs/long.md", version).text for version in versions}) == 12
    for agent, may_read in (("codex", True), ("cursor", False)):
        principal = Principal.agent(agent, max_sensitivity="confidential")
        with Cortex(old.path, principal=principal) as seen:
            assert bool(seen.search("Scoped")) == may_read


def test_a_new_member_gets_the_same_files_from_its_events(old, b):
    enrol(old, b)
    agree(old, b)
    assert digests(b) == FILES["backup"] and b.verify()["ok"]


def test_its_bucket_brings_a_delta_a_note_and_an_attachment(old, tmp_path):
    with tarfile.open(FIXTURE / "bucket.tar.gz") as archive:
        archive.extractall(tmp_path / "bucket", filter="data")
    run(old, "federation", "add-bucket", "store", (tmp_path / "bucket").as_uri())
    run(old, "federation", "sync", "store")
    assert digests(old) == FILES["backup"] | FILES["bucket"] and len(FILES["bucket"]) == 3
