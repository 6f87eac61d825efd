"""Properties of the three-way merge."""

from awkward_text import FILES
from hypothesis import given
from hypothesis import strategies as st

from noema_node.model.merge import diff3, three_way


@given(FILES, FILES, FILES)
def test_any_three_texts_merge_or_conflict(base, newer, older):
    assert (
        three_way.merge(base, newer, base) == newer and three_way.merge(base, base, older) == older
    )
    assert isinstance(three_way.merge(base, newer, older), str | None)
    assert isinstance(three_way.merge_unrelated(newer, older), str | None)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=8)


@given(LINES, LINES, LINES, st.integers(0, 8), st.integers(0, 8))
def test_a_merge_keeps_what_each_side_added(base, newer, older, here, there):
    newer.insert(here, "mine\n")
    older.insert(there, "theirs\n")
    merged = diff3.merge(*map("".join, (base, newer, older)))
    assert merged is None or (merged.count("mine"), merged.count("theirs")) == (1, 1)
