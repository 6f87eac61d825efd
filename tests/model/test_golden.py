"""Format version 1, frozen. A failure here means that nodes of two releases would disagree."""

import json
from pathlib import Path

import pytest
from support import files

from noema_node.engine import receive_events
from noema_node.model import names
from noema_node.model.log.event import Signer, decode
from noema_node.model.merge.rule1 import three_way

GOLDEN = json.loads((Path(__file__).parent / "golden.json").read_text(encoding="utf-8"))
EVENTS = GOLDEN["events"]


def test_an_events_bytes_hash_and_signature_are_frozen():
    signer, first = Signer(bytes(range(32))), EVENTS[0]
    event = signer.event(json.loads(first["header"]))
    assert (event.header, event.signature) == (first["header"], first["signature"])
    assert (event.hash, signer.key) == (GOLDEN["first_hash"], GOLDEN["first_key"])
    assert not decode(first["header"] + " ", first["signature"]).is_signed_by(signer.key)


@pytest.mark.parametrize("order", [sorted, lambda streams: sorted(streams, reverse=True)])
def test_frozen_events_give_frozen_files_in_any_order(a, order):
    streams = {json.loads(event["header"])["stream"] for event in EVENTS}
    for stream in order(streams):
        page = [e for e in EVENTS if json.loads(e["header"])["stream"] == stream]
        assert (
            receive_events.receive(
                a._engine, receive_events.unpack(page, {}, True)[0], "test"
            ).refused
            == {}
        )
    assert files(a) == GOLDEN["files"]


def test_ids_from_titles_and_paths_are_frozen():
    assert (
        names.title_id("Why we chose: SQLite?", "20260329", 2) == "20260329-why-we-chose-sqlite-2"
    )
    assert [names.title_id("温室", "20260329", 1), names.path_id("a/Café.md", 1)] == GOLDEN["ids"]


def front(*lines, body="body\n"):
    return "---\n" + "".join(f"{line}\n" for line in lines) + "---\n" + body


@pytest.mark.parametrize(
    ("base", "newer", "older", "merged"),
    [
        ("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"),
        ("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
        ("a\nb\n", "a\nX\n", "a\nY\n", None),
        ("a\nb\nc\n", "a\nc\n", "a\nB\nc\n", None),
        ("a\nc\n", "a\nx\nc\n", "a\ny\nc\n", None),
        ("a\n", "a\nnew\n", "a\nold\n", "a\nold\nnew\n"),
        ("a\n", "a\nx\ny\n", "a\nx\n", "a\nx\ny\n"),
        ("a", "a\nnew", "a\nold", "a\nold\nnew"),
        ("a\nb\n", "\ufeffa\r\nb\r\n", "a\nB\n", "\ufeffa\r\nB\r\n"),
        (
            front("tags: [a, b]"),
            front("tags: [a, new]"),
            front("tags: [a, b, o]"),
            front("tags: [a, o, new]"),
        ),
        (
            front("x: 1", "y: 1"),
            front("x: 2", "y: 1"),
            front("x: 1", "y: 2", "z: 3"),
            front("x: 2", "y: 2", "z: 3"),
        ),
        (front("x: 1"), front("x: 2"), front("x: 3"), None),
        (front("x: [3]"), front('x: [3, "5"]'), front("x: [3, no]"), front('x: [3, no, "5"]')),
        (front("x: [3, 3]"), front("x: [3, 3, 5]"), front("x: [3, 3, 7]"), None),
        (
            front("updated: 2026-01-01"),
            front("updated: 2026-01-02", body="new\n"),
            front("updated: 2026-01-03"),
            front("updated: 2026-01-03", body="new\n"),
        ),
    ],
)
def test_merge_results_are_frozen(base, newer, older, merged):
    assert three_way.merge(base, newer, older) == merged
