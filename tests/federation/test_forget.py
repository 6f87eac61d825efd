"""`forget`, when other nodes have edits or a note with the same id."""

from support import agree, place, reasons


def test_a_forget_beats_a_concurrent_edit_and_ends_the_id(a, b):
    trace = a.add("Slip", "one")
    agree(a, b)
    b.append(trace.id, "two")
    a.forget(trace.id)
    assert agree(a, b) == {}
    place(b, trace.path).write_text(trace.text)
    assert "forgotten" in reasons(b, "held") and a.add("Slip").id != trace.id


def test_a_note_that_only_shares_a_forgotten_id_is_kept_aside(a, b):
    a.forget(a.add("Standup", "theirs").id)
    mine = b.add("Standup", "mine")
    assert agree(a, b) == {}
    (kept,) = b.path.rglob("*.held")
    assert kept.read_text() == mine.text and kept.name in reasons(b)
