"""Search by words, and its filters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import save

from noema_node import NoemaError


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("blue-green", "a blue-green deploy"),
        ("won't", "it won't start"),
        ("lib/io.py", "see lib/io.py for it"),
        ("c++", "written in C++ once"),
        ("a::b", "call a::b first"),
        ('"open', "the door is open"),
        ("kiln AND", "the kiln"),
        ("温室", "明天修理温室的窗户"),
        ("東京", "明日は東京に行きます"),
        ("학교", "나는 학교에 갑니다"),
        ("โรงเรียน", "ฉันไปโรงเรียนทุกวัน"),
        ("cafe", "at the Café"),
        ("ПЕЧЬ", "старая печь"),
        ("заметки", "одна заметка"),
        ("when does the kiln fire", "kiln fires at dawn"),
        ("user id", "call getUserId here"),
        ("getUserId", "call getUserId here"),
    ],
)
def test_a_query_finds_its_note_and_no_other(a, query, text):
    a.add("Decoy", "when does the wheel turn in c")
    wanted = a.add("Note", text)
    assert [hit.id for hit in a.search(query)] == [wanted.id]


def test_no_query_raises(a):
    a.add("Kiln", "fires at dawn")
    syntax = st.sampled_from([*"\"'*^:-+(){}\\\0 ", "AND", "NEAR", "kiln", "温", "\ud800"])

    @given(st.text() | st.lists(syntax).map("".join))
    def search(query):
        assert len(a.search(query)) <= 1

    search()


def test_what_matches_nothing_returns_nothing(a):
    a.add("Kiln", "fires at dawn")
    assert a.search("") == a.search("zeppelin") == a.search("where is the zeppelin") == []
    with pytest.raises(NoemaError, match="10,000"):
        a.search("x" * 10_001)


def test_a_title_and_every_word_rank_first(a):
    for number in range(5):
        a.add(f"Filler {number}", "nothing of note")
    passing = a.add("Diary", "A long day. The kiln was mentioned once, among other things.")
    about = a.add("Kiln", "How it works.\n\nIt needs gas.")
    assert [hit.id for hit in a.search("kiln")] == [about.id, passing.id]
    assert [hit.id for hit in a.search("kiln gas")] == [about.id]


def test_the_snippet_comes_from_the_matching_passage(a):
    a.add("Long", "padding words\n\n" * 200 + "the hidden thermocouple\n\n" + "more\n\n" * 50)
    assert a.search("thermocouple")[0].snippet == "the hidden thermocouple"


def test_filters_narrow_a_search_and_a_list(a):
    one = a.add("Kiln one", type="fact", tags=["Hot", "x"], author="agent")
    two = a.archive(a.add("Kiln two").id)
    three = a.add("Kiln three", tags=["x"])
    for only, expected in [
        ({}, [one, three]),
        ({"type": "fact"}, [one]),
        ({"tags": ["hot", "x"]}, [one]),
        ({"author": "agent"}, [one]),
        ({"origin": "b"}, []),
        ({"area": "archive"}, [two]),
        ({"area": "all", "origin": "a"}, [one, two, three]),
    ]:
        for found in (a.search("kiln", **only), a.list(**only)):
            assert {trace.id for trace in found} == {trace.id for trace in expected}


def test_the_index_follows_an_edit(a):
    save(a, "k.md", "first\n\nsecond\n\nthird")
    assert a.search("third")
    save(a, "k.md", "second\n\nfourth")
    assert a.search("fourth") and a.search("second")
    assert a.search("first") == a.search("third") == []
