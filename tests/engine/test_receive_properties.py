"""No event from a peer breaks a cortex, whatever it holds."""

import json

from awkward_text import FILES
from hypothesis import given
from hypothesis import strategies as st
from support import Forger

from noema_node.engine import receive_events

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@given(JSON | st.fixed_dictionaries(dict.fromkeys(["header", "signature", "payload"], JSON)))
def test_any_json_decodes_to_an_event_or_is_reported(item):
    incoming, problem = receive_events.unpack([item], {}, verify=True)
    assert bool(incoming) != bool(problem)


def test_no_signed_header_or_text_breaks_a_cortex(a):
    other = Forger()
    other.send(a, other.event("first"))
    keys = [*json.loads(Forger().event("x")["header"]), "parents", "seen", "vclock", "locked"]
    actions = st.sampled_from(["update", "purge", "forget", "admit", "revoke"])

    @given(st.dictionaries(st.sampled_from(keys), JSON | actions, max_size=2), FILES)
    def send(fields, text):
        place = other.prev, other.seq
        try:
            event = other.event(f"t{other.seq // 3}", text=text, **fields)
        except ValueError:
            event = None
        if not (event and other.send(a, event).stored):
            other.prev, other.seq = place
        assert len(a.events(limit=1)) == 1

    send()
    assert a.verify()["findings"] == []
