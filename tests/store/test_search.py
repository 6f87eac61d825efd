"""Search by words, and its filters."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import data, run, save

from noema_node import NoemaError
from noema_node.model.text import folding
from noema_node.store.index import postings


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
        ("HAUPTSTRASSE", "Hauptstraße"),
        ("Hauptstraße", "HAUPTSTRASSE 5"),
        ("lodz", "Łódź"),
        ("Łódź", "we were in Lodz"),
        ("ışık", "Işık"),
        ("istanbul", "İSTANBUL'da"),
        ("Ankara'nın", "Ankara"),
        ("l'eau", "eau"),
        ("مدرسة", "مَدْرَسَة"),
        ("שלום", "שָׁלוֹם"),
        ("οδος", "ΟΔΌΣ"),
        ("ёлка", "елка"),
        ("kube", "Kubernetes"),
        ("Haus", "Häuser"),
        ("Häuser", "Haus"),
        ("buy", "we bought it"),
        ('"cafe au lait"', "I had a café au lait with it this morning"),
        ('"naive resumes"', "The café has naïve résumés for the team"),
        ("जरूरी", "ज़रूरी"),
        ("компʼютер", "комп'ютер"),
        ("میخوانم", "می\u200cخوانم"),
        ("rate-limit", "limit the rate"),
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


# For each language that Snowball stems: a sentence, and another form of one of its words.
SENTENCES = {
    "arabic": ("ذهب الطلاب إلى المدرسة في الصباح", "مدرسة"),
    "armenian": ("Այս գրքեր շատ հին են", "գրքերում"),
    "basque": ("Etxeak oso handiak dira eta zaharrak", "etxeetan"),
    "catalan": ("Les finestres dels veïns són molt velles però boniques", "finestra"),
    "czech": ("Ve městě jsou staré knihovny, ale také nové", "knihovnami"),
    "danish": ("Bøgerne blev efter noget tid solgt af ham", "bøger"),
    "dutch": ("De huizen zijn niet van deze tijd", "huis"),
    "esperanto": ("La hundoj estas en la ĝardeno kaj dormas", "hundon"),
    "estonian": ("Raamatud on väga vanad, aga see ei loe", "raamatutes"),
    "finnish": ("Taloissa on kylmä, mutta se ei haittaa", "talosta"),
    "french": ("Les chevaux sont dans la prairie", "cheval"),
    "german": ("Die Häuser sind alt und nicht bewohnt", "Hauses"),
    "greek": ("Τα βιβλία είναι στο τραπέζι", "βιβλίων"),
    "hindi": ("लड़कियाँ स्कूल में हैं", "लड़कियों"),
    "hungarian": ("A könyvek az asztalon vannak, és nem régiek", "könyvekben"),
    "indonesian": ("Saya membaca buku itu dengan teman", "dibaca"),
    "irish": ("Tá an bhean ag obair agus níl sé anseo", "mbean"),
    "italian": ("Gli alberi della piazza sono molto alti", "albero"),
    "lithuanian": ("Knygos yra ant stalo, bet tai labai sena", "knygomis"),
    "nepali": ("किताबहरू घरमा छन् र यो पनि छ", "किताबलाई"),
    "norwegian": ("Bilene ble solgt av ham etter noe tid", "biler"),
    "persian": ("این کتابها را از او گرفتم", "کتابهای"),
    "polish": ("Stare samochody są na ulicy, ale nie jeżdżą", "samochodami"),
    "portuguese": ("Os meninos não estão em casa com você", "menina"),
    "romanian": ("Copacii sunt în grădină și nu au frunze", "copacilor"),
    "russian": ("Мы читали старые книги", "книгами"),
    "serbian": ("Gradovi su veliki, ali nije što je bilo", "gradovima"),
    "sesotho": ("Batho ba bala dibuka tse ngata haholo", "balang"),
    "spanish": ("Las canciones son muy viejas pero bonitas", "canción"),
    "swedish": ("Flickorna är inte hemma och jag väntar", "flickor"),
    "tamil": ("இந்த மரங்கள் பெரியவை", "மரங்களில்"),
    "turkish": ("Bu kitapları çok seviyorum ve okuyorum", "kitabı"),
    "yiddish": ("די קינדער זענען אין דער שול", "קינדס"),
}


def test_every_language_is_stemmed_in_a_cortex_that_mixes_them(a):
    for name, (sentence, _) in SENTENCES.items():
        save(a, f"{name}.md", sentence)
    first = {name: [h.title for h in a.search(form)][:1] for name, (_, form) in SENTENCES.items()}
    assert first == {name: [name] for name in SENTENCES}
    for name, (sentence, form) in SENTENCES.items():
        assert name in [item["title"] for item in a.recall(form).items]
        for word in (f'"{sentence}"', folding.folded(sentence), *sentence.split()):
            assert name in [hit.title for hit in a.search(word)], word


@pytest.mark.parametrize(
    "spellings", [("ma", "má", "mà"), ("resume", "résumé"), ("schon", "schön")]
)
@pytest.mark.parametrize("around", ["{}", "Das ist nicht {} und auch nie", "của là các có {}"])
def test_the_exact_spelling_comes_first_and_the_others_follow(a, spellings, around):
    for i, word in enumerate(spellings):
        save(a, f"{i}.md", around.format(word))
    for i, word in enumerate(spellings):
        assert a.search(word)[0].title == a.recall(word).items[0]["title"] == str(i)
        assert len(a.search(word)) == len(spellings)


def test_a_prefix_stands_in_only_for_a_word_that_occurs_nowhere(a):
    a.add("One", "Kubernetes")
    kube = a.add("Two", "kube")
    assert [hit.id for hit in a.search("kube")] == [kube.id]


def test_a_stem_of_one_language_does_not_match_in_another(a):
    a.add("Harbour", "The ship is at the dock.")
    german = a.add("Notiz", "Wir nutzen Docker und es ist nicht schwer.")
    assert [hit.id for hit in a.search("docker")] == [german.id]


def test_a_snippet_shows_a_word_in_another_spelling(a):
    a.add("Trip", "We drove on. " * 40 + "Then came Łódź.")
    assert "Łódź" in a.search("lodz")[0].snippet


def test_dates_and_a_folder_narrow_search_list_and_recall(a, monkeypatch):
    monkeypatch.setattr(postings, "COMMON", 2)
    for path, day in (
        ("Work/old", "2025-03-10"),
        ("Work/A/mid", "2025-06-10"),
        ("Works/x", "2025-06-20"),
    ):
        save(a, f"{path}.md", f"---\nupdated: {day}T12:00\n---\nkiln")
    save(a, "new.md", "kiln")
    for options, titles in {
        "--until 2025-03-10": {"old"},
        "--since 2025-06-10 --until 2025-12-31T10:00+02:00": {"mid", "x"},
        "--since 7d": {"new"},
        "--since yesterday --until today": {"new"},
        "--folder Work": {"old", "mid"},
        "--folder Work/ --since 2025-04-01": {"mid"},
    }.items():
        found = [data(a, *words, *options.split()) for words in (["search", "kiln"], ["list"])]
        for traces in (*found, data(a, "recall", "kiln", *options.split())["items"]):
            assert {trace["title"] for trace in traces} == titles, options
    for options, cause in (("--since soon", "not a time"), ("--since 1d --until 2d", "later than")):
        assert cause in run(a, "list", *options.split(), code=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "Booked flights to São Paulo",
        "Zürich meetings booked",
        "We booked it for them. Das ist nicht schwer und auch nicht teuer, wie wir sehen.",
        "Это не так: el hotel de la costa, booked",
    ],
)
def test_english_words_are_stemmed_in_a_passage_that_may_be_foreign(a, text):
    a.add("One", "A book.")
    a.add("Two", text)
    assert len(a.search("book")) == 2


def test_an_apostrophe_within_a_word_does_not_cut_it(a):
    for text in ("сім днів", "Моя сім'я", "Xi spoke", "Xi'an is old"):
        a.add("Note", text)
    assert [len(a.search(word)) for word in ("сім'я", "Xi'an")] == [1, 1]


def test_a_word_that_is_only_in_the_trash_still_falls_back_to_a_prefix(a):
    wanted = a.add("One", "Kubernetes upgrade").id
    trashed = a.remove(a.add("Two", "kube-proxy is down").id).id
    assert a.search("kube")[0].id == a.recall("kube").items[0]["id"] == wanted
    assert a.search("kube", area="trash")[0].id == trashed


def test_a_folder_is_taken_as_results_print_it_and_a_wrong_one_is_named(a):
    save(a, "Work/k.md", "kiln")
    save(a, "h.md", "---\ntags: [handoff]\n---\nStopped here.")
    assert len(a.list(folder="traces/Work")) == 1 and len(a.list(folder="./")) == 2
    assert a.recall("what was I working on", folder="Work").items == []
    assert a.list(folder="work") == [] and "no folder 'work'" in a.warnings()[0]


@pytest.mark.parametrize("zone", ["PST8", "JST-9"])
def test_a_day_is_the_same_in_a_filter_and_in_its_results(a, time_zone, zone):
    time_zone(zone)
    save(a, "date.md", "---\nupdated: 2026-06-01\n---\nkiln")
    for hour in ("00:30", "23:30"):
        time = datetime.fromisoformat(f"2026-06-01T{hour}").astimezone().isoformat()
        save(a, f"{hour[:2]}.md", f"---\nupdated: {time}\n---\nkiln")
    day = ["--since", "2026-06-01", "--until", "2026-06-01"]
    assert run(a, "list", *day).stdout.count("2026-06-01") == 3
    assert [item["date"] for item in data(a, "recall", "kiln", *day)["items"]] == ["2026-06-01"] * 3
    assert a.list(until="2026-05-31") == a.list(since="2026-06-02") == []


def test_the_newest_matches_score_as_they_do_among_all(a, monkeypatch):
    for number in range(12):
        a.add(f"Note {number}", f"{'café' if number % 3 else 'cafe'} kiln" + " clay" * number)
    for number in range(30):
        a.add(f"Other {number}", "Nothing of the kind.")
    among_all = {hit.id: hit.score for hit in a.search("cafe kiln ", typing=True)}
    monkeypatch.setattr("noema_node.store.index.search.WHILE_TYPING", 5)
    newest = {hit.id: hit.score for hit in a.search("cafe kiln ", typing=True, limit=3)}
    assert len(newest) == 3 and newest.items() < among_all.items()
    assert [*newest] != [*among_all][:3]
