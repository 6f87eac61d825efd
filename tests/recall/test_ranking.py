"""What each signal adds to the ranking."""

import pytest
from support import data, ids, save

from noema_node.recall import modes, query, rank_passages
from noema_node.store.index import postings


def test_a_linked_trace_is_recalled_though_it_shares_no_word_with_the_query(a, monkeypatch):
    cause = a.add("Outage in March", "The broker lost messages when its disk filled.")
    a.add("Queue choice", "We left RabbitMQ after [[Outage in March]].")
    assert cause.id in ids(a.recall("why not rabbitmq"))
    monkeypatch.setitem(modes.MODES, "default", modes.MODES["default"]._replace(links=0))
    assert cause.id not in ids(a.recall("why not rabbitmq"))


def test_an_exact_identifier_beats_its_words(a, monkeypatch):
    exact = a.add("One", "Raise max_retry in the worker when the upstream is slow to answer.")
    words_only = a.add("Two", "At max, retry.")
    assert ids(a.recall("max_retry")) == [exact.id, words_only.id]
    monkeypatch.setitem(rank_passages.WEIGHTS, "entities", 0)
    assert ids(a.recall("max_retry")) == [words_only.id, exact.id]


def test_files_and_modes_raise_a_rank_and_the_explanation_sums_to_the_score(a):
    plain = a.add("One", "Timeout trouble.")
    listed = a.add("Two", "A timeout was seen once.", files=["src/io.py"])
    gotcha = a.add("Three", "A timeout was seen twice.", tags=["gotcha"])
    named = a.add("Four", "Keep lib/net.py small.")
    assert ids(a.recall("timeout"))[0] == plain.id
    assert ids(a.recall("timeout", files=["/home/me/repo/src/io.py"]))[0] == listed.id
    assert ids(a.recall("timeout", mode="debugging"))[0] == gotcha.id
    assert ids(a.recall("zeppelin", files=["lib/net.py"])) == [named.id]
    for item in data(
        a, "recall", "timeout", "--mode", "debugging", "--file", "src/io.py", "--explain"
    )["items"]:
        assert sum(item["explain"].values()) == pytest.approx(item["score"])
        assert ("files" in item["explain"]) == (item["id"] == listed.id)


def test_an_old_trace_with_every_common_word_is_still_found(a, monkeypatch):
    monkeypatch.setattr(postings, "COMMON", 5)
    wanted = a.add("Wanted", "kiln and glaze")
    for number in range(16):
        a.add(f"Filler {number}", f"{['kiln', 'glaze'][number % 2]} {number}")
    assert ids(a.recall("kiln glaze"))[0] == wanted.id


def test_a_short_answer_gains_more_from_its_question_than_a_long_one(a):
    essay = "This goes on about other things entirely. " * 20
    long = a.add("One", f"Hello.\n\nWhich glaze cracked, then?\n\n{essay}")
    short = a.add("Two", "Hello.\n\nWhich glaze cracked, please?\n\nThe blue one.")
    ranking = rank_passages.Ranking(
        a._engine, "glaze", query.scope_for(a._engine), modes.MODES["default"], (), {}
    )
    answers = {p.source.row.id: p.shares for p in ranking.run() if p.place == 3}
    for share in ("nearby", "context"):
        assert answers[short.id][share] > 5 * answers[long.id][share]


def test_a_note_about_a_word_comes_before_one_that_mentions_it(a):
    about = a.add("Kiln", "It needs gas.")
    a.add("Diary", "A long day.\n\nThe kiln was mentioned once.")
    assert ids(a.recall("kiln"))[0] == about.id


def test_a_note_that_opens_with_the_subject_comes_first(a):
    first = a.add("One", "The kiln is new.\n\nSo is the wheel.")
    a.add("Two", "So is the wheel.\n\nThe kiln is old.")
    assert ids(a.recall("kiln"))[0] == first.id


@pytest.mark.parametrize(
    "when", ["on 3 March 2025", "March 2nd, 2025", "in March 2025", "2025-03-03", "am 3.3.2025"]
)
def test_a_date_in_the_question_favours_what_was_written_then(a, when):
    for name, day in (("a", "2025-01-03"), ("b", "2025-03-03"), ("c", "2025-06-03")):
        save(a, f"{name}.md", f"---\ncreated: {day}T12:00\n---\nWe fired the kiln, load {name}.")
    assert a.recall(f"what was in the kiln {when}").items[0]["title"] == "b"
