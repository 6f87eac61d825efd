"""What each signal adds to the ranking."""

import pytest
from support import data, ids

from noema_node.recall import modes, rank_passages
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
