"""What people do apart on an ordinary day, and the one result that they would expect."""

import pytest
from support import agree, ids, read, run, save, swap, sync, traces_of, until

from noema_node import ConflictError

NOTE = "traces/note.md"
ESSAY = "The kiln is new.\n\nWe fire it to cone 6 on Monday.\n\nThe shelves are cracked.\n"


def apart(a, b, base, ours, theirs):
    """Returns every file, once `a` and then `b` have edited one note and all is synced."""
    save(a, NOTE, base)
    agree(a, b)
    for node, text in ((a, ours), (b, theirs)):
        save(node, NOTE, text)
        node.sync()
    return agree(a, b)


def append(node, line):
    save(node, NOTE, read(node, NOTE) + line + "\n")
    node.sync()


@pytest.fixture
def clash(a, b):
    """The id of a note in which one word clashes, and each side changed another paragraph."""
    ours = ESSAY.replace("6", "eight").replace("new", "old")
    theirs = ESSAY.replace("6", "ten").replace("cracked", "mended")
    apart(a, b, ESSAY, ours, theirs)
    return a.get(NOTE).id


def essay_with(middle):
    return f"The kiln is old.\n\n{middle}\n\nThe shelves are mended.\n"


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        (
            "It rained. We stayed in. It got dark.\n",
            "It snowed. We stayed in. It got dark.\n",
            "It rained. We stayed in. It got late.\n",
            "It snowed. We stayed in. It got late.\n",
        ),
        (
            "## Log\n- up\n\n## Plans\n",
            "## Log\n- up\n- tea\n\n## Plans\n",
            "## Log\n- up\n- run\n\n## Plans\n",
            "## Log\n- up\n- tea\n- run\n\n## Plans\n",
        ),
        (
            "| a | b |\n|---|---|\n\nEnd\n",
            "| a | b |\n|---|---|\n| 1 | 2 |\n\nEnd\n",
            "| a | b |\n|---|---|\n| 3 | 4 |\n\nEnd\n",
            "| a | b |\n|---|---|\n| 1 | 2 |\n| 3 | 4 |\n\nEnd\n",
        ),
        (
            "---\nmodified: 2026-01-01T10:00\n---\none\n\ntwo\n",
            "---\nmodified: 2026-01-03T10:00\n---\nuno\n\ntwo\n",
            "---\nmodified: 2026-01-02T10:00\n---\none\n\ndos\n",
            "---\nmodified: 2026-01-03T10:00\n---\nuno\n\ndos\n",
        ),
    ],
    ids=["two sentences", "a bullet each", "a row each", "a stamp"],
)
def test_these_merge(a, b, base, ours, theirs, merged):
    assert apart(a, b, base, ours, theirs) == {NOTE: merged}


@pytest.mark.parametrize(
    "texts",
    [
        [f"---\ndue: 2026-01-0{day}\n---\nPay.\n" for day in (1, 3, 2)],
        [f"---\nlocation: [{at}]\n---\n" for at in ("48.1, 11.5", "52.5, 13.4", "50.9, 6.9")],
        [
            "## Todo\n- [ ] glaze\n\n## Doing\n\n## Done\n",
            "## Todo\n\n## Doing\n- [ ] glaze\n\n## Done\n",
            "## Todo\n\n## Doing\n\n## Done\n- [ ] glaze\n",
        ],
    ],
    ids=["a due date", "a place", "a card moved twice"],
)
def test_these_diverge_and_the_note_shows_the_newer(a, b, texts):
    found = apart(a, b, *texts)
    assert found[NOTE] == texts[2] and len(found) == 2
    a.resolve(NOTE, accept="a")
    assert agree(a, b) == {NOTE: texts[1]}


def test_appends_of_three_machines_through_a_hub_all_stay(a, b, c, make):
    hub = make("hub")
    save(a, NOTE, "start\n")
    agree(a, hub, b, c)
    append(b, "b1")
    append(a, "a1")
    sync(a, b)
    append(b, "b2")
    append(c, "c1")
    append(a, "a2")
    assert agree(a, hub, c, b) == {NOTE: "start\nb1\na1\nb2\na2\nc1\n"}


def test_appends_through_two_relays_appear_once_each(a, b, c, make):
    left, right = make("left"), make("right")
    save(a, NOTE, "start\n")
    agree(a, left, b, right, c)
    routes = [(a, left), (b, right), (c, left), (a, right), (b, left), (c, right), (a, left)]
    for number, (writer, relay) in enumerate(routes):
        append(writer, f"line {number}")
        sync(writer, relay)
    (text,) = agree(a, left, b, right, c).values()
    assert sorted(text.splitlines()) == [*(f"line {n}" for n in range(7)), "start"]


def test_only_the_clash_waits(a, b, clash):
    assert read(a, NOTE) == essay_with("We fire it to cone ten on Monday.")
    waiting = a.get(f"divergence--{clash}").body
    assert "cone eight" in waiting and "kiln" not in waiting and "shelves" not in waiting
    assert a.diff(clash)["diff"].count("\n-") == 1
    assert a.divergence(clash).with_markers().count("<<<<<<<") == 1


@pytest.mark.parametrize("origin", ["a", "b"])
def test_accepting_a_side_keeps_what_merged_of_the_other(a, b, clash, origin):
    a.resolve(clash, accept=origin)
    cone = {"a": "eight", "b": "ten"}[origin]
    assert agree(a, b) == {NOTE: essay_with(f"We fire it to cone {cone} on Monday.")}


def test_a_union_keeps_both_sides_in_the_one_note(a, b, clash):
    for node in (a, b):
        run(node, "resolve", clash, "--union")
    both = "We fire it to cone ten on Monday.\nWe fire it to cone eight on Monday."
    assert agree(a, b) == {NOTE: essay_with(both)}


def test_a_union_is_as_hidden_as_its_most_hidden_side(a, b):
    secret = "---\nsensitivity: restricted\nstatus: pending\n---\nIt costs 900.\n"
    apart(a, b, "It costs 1.\n", secret, "It costs 2.\n")
    assert "900" not in read(b, NOTE)
    (note,) = b.resolve(NOTE, union=True)
    assert (note.sensitivity, note.status) == ("restricted", "pending")
    assert note.body.splitlines() == ["It costs 2.", "It costs 900."]


def test_a_union_is_refused_while_a_sides_frontmatter_is_broken(a, b):
    apart(a, b, "One.\n", "---\nsensitivity: restricted\n---\nTwo.\n", "---\nx: [\n---\nThree.\n")
    assert "does not parse" in run(b, "resolve", NOTE, "--union", code=1).output


@pytest.mark.parametrize("by_command", [False, True])
def test_what_merged_of_a_diverged_side_can_be_edited_and_deleted(a, b, clash, by_command):
    text = read(b, NOTE).replace("The kiln is old.\n\n", "")
    if by_command:
        b.update(clash, body=text, base=b.get(clash).version)
    else:
        save(b, NOTE, text)
    assert agree(a, b)[NOTE] == text and a.status()["diverged"] == [clash]
    a.resolve(clash, accept="a")
    assert agree(a, b) == {NOTE: text.replace("ten", "eight")}


def test_the_version_of_a_diverged_note_names_the_text_that_was_read(a, b, clash):
    before = a.get(clash)
    a.append(clash, "Buy more.")
    assert a.get(clash, before.version).text == before.text
    a.update(clash, body=before.body.replace("old", "ancient"), base=before.version)
    assert read(a, NOTE) == before.text.replace("old", "ancient") + "Buy more.\n"
    with pytest.raises(ConflictError):
        a.update(clash, body=before.body.replace("old", "worn"), base=before.version)


def test_typing_the_other_sides_words_ends_the_divergence(a, b, clash):
    swap(b, NOTE, "ten", "eight")
    assert agree(a, b) == {NOTE: essay_with("We fire it to cone eight on Monday.")}


def test_search_and_recall_find_the_text_that_waits_and_none_of_noemas(a, clash):
    waiting = f"divergence--{clash}"
    assert [hit.id for hit in a.search("eight")] == ids(a.recall("eight"))[:1] == [waiting]
    assert "cone eight" in a.recall("eight").text
    assert [hit.id for hit in a.search("shelves")] == [clash] and not a.search("editor")
    a.archive(clash)
    assert not a.recall("eight").items


def test_the_node_says_when_a_divergence_appears(a, b, up):
    save(a, NOTE, ESSAY)
    agree(a, b)
    node = up(a)
    swap(a, NOTE, "6", "8")
    swap(b, NOTE, "6", "10")
    sync(b, a)
    until(lambda: f"noema get divergence--{a.get(NOTE).id}" in node.log)
    assert node.log.count("note.md has a divergence") == 1


def cross(a, b, rounds):
    save(a, NOTE, "start\n")
    agree(a, b)
    for number in range(rounds):
        append(a, f"zebra {number}")
        append(b, f"okapi {number}")
        sync(a, b)


def checkpoints(node):
    return node._engine.db.execute("SELECT count(*) FROM checkpoints").fetchone()[0]


def test_crossing_edits_replay_only_the_latest(a, b, monkeypatch):
    from noema_node.model.merge.rule2 import snapshot

    cross(a, b, 30)
    replayed, real = [], snapshot.edited
    monkeypatch.setattr(snapshot, "edited", lambda *given: replayed.append(1) or real(*given))
    append(a, "last of a")
    append(b, "last of b")
    assert agree(a, b)[NOTE].count("\n") == 63
    assert 0 < len(replayed) < 10
    assert a.verify()["ok"]


def test_a_damaged_checkpoint_is_only_slower_and_forgetting_erases_it(a, b):
    cross(a, b, 8)
    assert checkpoints(a) == checkpoints(b) == 1
    a._engine.db.execute("UPDATE checkpoints SET data = substr(data, 1, 40)")
    append(a, "one")
    append(b, "two")
    assert agree(a, b)[NOTE].endswith("okapi 7\none\ntwo\n")
    a.forget(NOTE)
    assert agree(a, b) == {}
    assert checkpoints(a) == checkpoints(b) == 0 and traces_of(b, "zebra") == []
