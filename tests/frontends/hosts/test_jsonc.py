"""Editing JSON that has comments."""

import json

from hypothesis import given
from hypothesis import strategies as st

from noema_node.frontends.hosts import jsonc

KEYS = st.sampled_from(["a", "b", '"', "//", ","])
VALUES = st.recursive(
    st.integers() | KEYS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6
)


@given(
    st.dictionaries(KEYS, VALUES),
    KEYS,
    VALUES | st.none(),
    st.sampled_from([None, 2]),
    st.booleans(),
)
def test_setting_a_key_changes_no_other_value(settings, key, value, indent, comments):
    text = json.dumps(settings, indent=indent).replace("\n", " // c\n" if comments else "\n")
    wanted = {k: v for k, v in (settings | {key: value}).items() if v is not None}
    changed = jsonc.put(text, [key], value)
    assert (jsonc.loads if comments else json.loads)(changed) == wanted
