"""The reads that a viewer needs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import noise, save, sync

from noema_node import NoemaError
from noema_node.model.merge import settle

TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "a"]), max_size=8).map("".join)


@given(st.lists(TEXTS, min_size=2, max_size=4))
def test_choosing_one_side_for_every_clash_gives_that_side(sides):
    clashes = sum(stretch.is_clash for stretch in settle.stretches(sides))
    assert [settle.settled(sides, [[n]] * clashes) for n in range(len(sides))] == sides


def test_settling_keeps_a_last_line_without_a_break_and_one_bom():
    sides = [f"\ufeff{colour}\nThe end." for colour in ("Blue", "Red")]
    assert settle.settled(sides, [[0, 1]]) == "\ufeffBlue\nRed\nThe end."
    assert settle.settled(["Top\nBlue", "Top\nRed"], [[0, 1]]) == "Top\nBlue\nRed"


@pytest.mark.parametrize("choices", [[], [[2]], [[]], [[0, 1]]])
def test_a_choice_that_would_lose_or_break_something_is_refused(choices):
    with pytest.raises(NoemaError, match="Nothing was resolved"):
        settle.settled([f"---\ntype: {kind}\n---\nSame.\n" for kind in ("fact", "note")], choices)


def test_folders_are_those_with_notes(a):
    for path in ("top.md", "A/x.md", "A/B/C/x.md", "A b/x.md", "A0/x.md", "Gone/x.md", "P/x.png"):
        save(a, path, path)
    a.remove("Gone/x.md")
    assert a.folders() == ["A b", "A", "A0"]
    assert (a.folders("A"), a.folders("A/B"), a.folders("A0")) == (["A/B"], ["A/B/C"], [])


def test_a_bounded_graph_still_has_links(a):
    for number in range(20):
        save(a, f"n{number}.md", f"[[n{(number + 10) % 20}]]")
    whole, part = a.graph(), a.graph(limit=6)
    assert (len(whole["nodes"]), len(whole["edges"]), whole["bounded"]) == (20, 20, False)
    assert (len(part["nodes"]), len(part["edges"]), part["bounded"]) == (6, 6, True)
    assert [node["title"] for node in a.graph("n3")["nodes"]] == ["n3", "n13"]


def test_an_attachment_is_a_transfer_until_it_has_arrived(a, b):
    save(a, "film.mp4", film := noise(5000))
    a.sync()
    sync(b, a, blocks=False)
    assert b.transfers() == [{"path": "traces/film.mp4", "size": 5000, "received": 0}]
    with pytest.raises(NoemaError, match="not on this machine yet"):
        next(b.attachment("film.mp4").read(0))
    sync(b, a)
    assert b.transfers() == [] and b"".join(b.attachment("film.mp4").read(7)) == film[7:]


def test_a_preview_counts_as_no_use(a):
    a.add("Thermocouple drift", "It reads low.", project="studio")
    found = a.preview("the thermocouple", project="studio")
    assert [*found.offer.items[0]["explain"]] == ["thermocouple"] and found.recall.items
    assert a.memory_stats()["recalls"] == 0
