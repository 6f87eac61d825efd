"""Traces that only one cortex may change."""

import pytest
from support import agree, place, read, reasons, swap, sync

from noema_node import NoemaError


def test_a_lock_holds_against_commands_and_editors(a, b):
    trace = a.lock(a.add("Rules", "old\n").id)
    agree(a, b)
    for change in (b.remove, b.unlock, b.forget, lambda ref: b.append(ref, "x")):
        with pytest.raises(NoemaError, match="locked by a"):
            change(trace.id)
    place(b, trace.path).unlink()
    assert agree(a, b) == {trace.path: trace.text}
    swap(b, trace.path, "old", "mine")
    sync(a, b)
    assert "locked by a" in reasons(b, "held") and "mine" not in read(a, trace.path)
    a.unlock(trace.id)
    sync(a, b)
    assert "mine" in agree(a, b)[trace.path] and not b.get(trace.id).locked


def test_an_edit_that_races_a_lock_goes_to_the_divergence(a, b):
    trace = a.add("Rules", "one\n")
    agree(a, b)
    locked = a.lock(trace.id)
    b.append(trace.id, "two")
    assert agree(a, b)[trace.path] == locked.text
    with pytest.raises(NoemaError, match="locked"):
        b.resolve(trace.id, accept="b")
    (resolved,) = a.resolve(trace.id, accept="b")
    assert resolved.body == "one\ntwo\n" and resolved.locked and len(agree(a, b)) == 1


def test_two_locks_on_one_trace_are_reported_until_one_goes(a, b):
    trace = a.add("Rules")
    agree(a, b)
    for node in (a, b):
        node.lock(trace.id)
    sync(a, b)
    assert "b has locked it too" in reasons(a) and "a has locked it too" in reasons(b)
    b.unlock(trace.id)
    agree(a, b)
