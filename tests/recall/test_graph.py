"""Browsing by entity and by link."""

from support import data


def test_browse_finds_traces_by_entity_and_neighbors_by_link(a):
    first = a.add("First", "We use Redis.")
    second = a.add("Second", "See [[First]] about Redis.")
    third = a.add("Third", derived_from=[second.id])
    assert data(a, "browse")[0] == {"entity": "Redis", "traces": 2}
    assert {t["id"] for t in data(a, "browse", "redis")} == {first.id, second.id}
    assert [n["id"] for n in data(a, "neighbors", first.id)] == [second.id]
    far = data(a, "neighbors", first.id, "--hops", 2)[1]
    assert (far["id"], far["hops"], far["relation"]) == (third.id, 2, "source_of")
