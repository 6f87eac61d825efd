"""Edits made apart: they merge or diverge, alike on every node."""

import shutil

import pytest
from support import (
    YEAR_MS,
    actions,
    agree,
    clock_off,
    configure,
    files,
    place,
    read,
    reasons,
    save,
    swap,
    sync,
    traces_of,
)

from noema_node import ConflictError, NoemaError

BODY = "Fire on Monday.\n\nUse cone 6.\n\nCool overnight.\n"


@pytest.fixture
def kiln(a, b):
    trace = a.add("Kiln", BODY, tags=["clay"])
    agree(a, b)
    return trace


@pytest.fixture
def split(a, b, kiln):
    """The path of the divergence after both changed one line."""
    swap(a, kiln.path, "cone 6", "cone 8")
    swap(b, kiln.path, "cone 6", "cone 10")
    (path,) = agree(a, b).keys() - {kiln.path}
    return path


def test_an_older_event_that_arrives_late_is_relayed(a, b, c):
    a.add("First")
    b.add("Second")
    sync(c, b, pull_only=True)
    sync(b, a, pull_only=True)
    sync(c, b, pull_only=True)
    assert {trace.title for trace in c.list()} == {"First", "Second"}


def test_a_later_edit_from_a_slow_clock_replaces_what_it_saw(a, b):
    with clock_off(YEAR_MS):
        trace = a.add("Kiln", "early")
    sync(b, a)
    with clock_off(-YEAR_MS):
        b.update(trace.id, body="late")
    assert list(agree(a, b)) == [trace.path]
    assert a.get(trace.id).body == "late"
    assert "skew" in reasons(b)


def test_one_line_changed_twice_diverges_alike_everywhere(a, b, c, kiln, split):
    text = agree(a, b, c)[split]
    assert "cone 8" in text and "cone 10" in text
    assert text.index("## What differs") < text.index("## Version") < text.index("noema resolve")
    (found,) = c.list(type="divergence")
    assert found.tags == ["divergence", "needs-resolution"]
    assert c.get(found.id).derived_from == [kiln.id]
    assert c.status()["divergences"] == 1
    assert [event["concurrent"] for event in c.events(kiln.id)] == [True, True, False]


@pytest.mark.parametrize("offset", [0, -YEAR_MS])
def test_an_edit_leaves_the_divergence_open(a, b, kiln, split, offset):
    with clock_off(offset):
        a.append(kiln.id, "Bring gloves.")
    place(a, split).unlink()
    found = agree(a, b)
    assert "Bring gloves." in found[kiln.path]
    assert "cone 8" in found[split] and "cone 10" in found[split]


def test_the_same_resolution_twice_is_one(a, b, kiln, split):
    a.resolve(kiln.id, accept="a")
    b.resolve(f"divergence--{kiln.id}", accept="a")
    assert list(agree(a, b)) == [kiln.path]
    assert "cone 8" in read(b, kiln.path)


def test_different_resolutions_diverge_once(a, b, kiln, split):
    a.resolve(kiln.id, accept="a")
    b.resolve(kiln.id, accept="b")
    found = agree(a, b)
    assert found.keys() == {kiln.path, split}
    assert "cone 8" in found[split] and "cone 10" in found[split]


def test_a_resolution_is_refused_if_a_version_arrived_since_it_was_read(a, b, kiln, split):
    version = a.get(split).version
    b.append(kiln.id, "More.")
    sync(a, b)
    with pytest.raises(ConflictError, match="Read it again"):
        a.resolve(kiln.id, accept="a", base=version)
    a.resolve(kiln.id, accept="a", base=a.get(split).version)
    assert list(agree(a, b)) == [kiln.path]


def test_an_edited_divergence_is_held_and_never_logged(a, b, kiln, split):
    swap(a, split, "Nothing is lost", "My own words")
    sync(a, b)
    assert "divergence" in reasons(a, "held")
    assert "My own words" in read(a, split) and "My own words" not in read(b, split)
    with pytest.raises(NoemaError, match="noema resolve"):
        b.append(split, "no")


def test_a_divergence_follows_its_trace_into_the_trash_and_back(a, b, kiln, split):
    a.remove(kiln.id)
    assert all(path.startswith("trash/") for path in agree(a, b))
    b.recover(kiln.id)
    assert agree(a, b).keys() == {kiln.path, split}


MERGES = {
    "paragraphs": (
        lambda n, t: swap(n, t.path, "Monday", "Friday"),
        lambda n, t: swap(n, t.path, "overnight", "slowly"),
        ["Friday", "slowly"],
    ),
    "appends": (
        lambda n, t: n.append(t.id, "One."),
        lambda n, t: n.append(t.id, "Two."),
        ["One.\n", "Two.\n"],
    ),
    "tags and body": (
        lambda n, t: n.update(t.id, tags=["clay", "hot"]),
        lambda n, t: n.update(t.id, body="New."),
        ["[clay, hot]", "New."],
    ),
}


@pytest.mark.parametrize("never", [False, True])
@pytest.mark.parametrize("case", MERGES)
def test_what_does_not_overlap_merges_unless_told_never_to(a, b, kiln, case, never):
    one, other, expected = MERGES[case]
    if never:
        configure(a, "federation", merge="never")
    one(a, kiln)
    other(b, kiln)
    found = agree(a, b)
    assert len(found) == 1 + never
    assert all(any(text in file for file in found.values()) for text in expected)
    assert actions(a) == ["create", "update", "update"]


@pytest.mark.parametrize("merge", ["auto", "never"])
def test_the_same_edit_twice_is_one(a, b, kiln, merge):
    for node, offset in ((a, 0), (b, 60_000)):
        configure(node, "federation", merge=merge)
        with clock_off(offset):
            node.update(kiln.id, body="Same.")
    assert list(agree(a, b)) == [kiln.path]


def test_one_title_created_twice_can_keep_both(a, b):
    trace = a.add("Glaze", "blue")
    assert b.add("Glaze", "green").id == trace.id
    assert len(agree(a, b)) == 2 and a.status()["divergences"] == 1
    b.resolve(trace.id, keep_both=True)
    agree(a, b)
    assert sorted(a.get(t.id).body for t in a.list()) == ["blue", "green"]


@pytest.mark.parametrize("delete_first", [False, True])
def test_an_edit_beats_a_delete(a, b, kiln, delete_first):
    steps = [lambda: a.append(kiln.id, "Kept."), lambda: b.remove(kiln.id)]
    for step in reversed(steps) if delete_first else steps:
        step()
    assert list(agree(a, b)) == [kiln.path]
    assert "Kept." in read(b, kiln.path)


def test_an_edit_beats_a_purge(a, b, kiln):
    a.append(kiln.id, "Kept.")
    b.remove(kiln.id)
    b.purge()
    assert "Kept." in agree(a, b)[kiln.path]


def test_a_rename_and_an_edit_both_apply(a, b, kiln):
    place(a, kiln.path).rename(place(a, "oven.md"))
    b.append(kiln.id, "Kept.")
    assert list(agree(a, b)) == ["traces/oven.md"]
    assert "Kept." in read(a, "oven.md")


def test_archive_beats_trash(a, b, kiln):
    a.archive(kiln.id)
    b.remove(kiln.id)
    assert list(agree(a, b)) == ["archive/" + kiln.path]


def test_two_copies_of_one_folder_are_one_set_of_traces(a, b):
    for path in ("one.md", "deep/two.md", "deep/same.md", "same.md"):
        save(a, path, "the same text\n" if "same" in path else f"# {path}\n")
    a.add("Made by Noema", "text")
    shutil.copytree(a.path / "traces", b.path / "traces", dirs_exist_ok=True)
    before = files(a)
    assert agree(a, b) == before
    assert len(b.list()) == 5
    swap(b, "one.md", "one", "uno")
    assert agree(a, b) == before | {"traces/one.md": "# uno.md\n"}


@pytest.mark.parametrize(("old", "count"), [("Monday", 1), ("cone 6", 2)])
def test_an_edit_that_nobody_saw_is_never_overwritten(a, b, kiln, old, count, monkeypatch):
    b.update(kiln.id, body=BODY.replace("cone 6", "cone 10"))
    swap(a, kiln.path, old, "MINE")
    monkeypatch.setattr(a, "sync", lambda: None)
    sync(a, b)
    monkeypatch.undo()
    found = agree(a, b)
    assert len(found) == count
    assert all(word in "".join(found.values()) for word in ("MINE", "cone 10"))


@pytest.mark.parametrize("origin", ["a", "b"])
def test_a_body_that_looks_like_a_divergence_comes_back_exactly(a, b, kiln, origin):
    tricky = "## Version from a\n```\n<<<<<<< HEAD\nx\n=======\ny\n>>>>>>> z\n## Settle it\n````"
    bodies = {node.name: f"{node.name}\n{tricky}{node.name}" for node in (a, b)}
    for node in (a, b):
        node.update(kiln.id, body=bodies[node.name])
    agree(a, b)
    assert a.resolve(kiln.id, accept=origin)[0].body == bodies[origin]


def test_two_traces_that_are_moved_to_one_path_are_both_kept(a, b):
    one, other = a.add("One", "1"), b.add("Other", "2")
    place(a, one.path).rename(place(a, "x.md"))
    place(b, other.path).rename(place(b, "x.md"))
    assert len(agree(a, b)) == 2
    assert a.get("x.md").id == min(one.id, other.id)
    a.remove("x.md")
    agree(a, b)
    assert b.get("traces/x.md").id == max(one.id, other.id)


def test_a_purge_reaches_every_node_and_a_late_joiner_gets_no_text(a, b, c, kiln):
    assert traces_of(b, "overnight")
    a.remove(kiln.id)
    assert a.purge(days=1) == []
    assert a.purge() == [kiln.id]
    assert agree(a, b, c) == {}
    assert [event["erased"] for event in c.events(kiln.id)] == [False, True, True]
    assert reasons(c) == ""
    assert [traces_of(node, "overnight") for node in (a, b, c)] == [[], [], []]


def test_a_new_note_is_not_mistaken_for_an_old_version_of_another(a, b, kiln):
    file = save(a, "draft.md", "# T")
    for name in ("inbox.md", "january.md"):
        a.sync()
        file = file.rename(place(a, name))
    save(b, "inbox.md", "# T")
    assert agree(a, b).keys() == {kiln.path, "traces/inbox.md", "traces/january.md"}
