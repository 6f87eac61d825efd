"""An edit of a long note stores and indexes what changed, and gives what a full pass would."""

import random

import pytest
from support import agree, read, reasons, save

from noema_node.model.text import frontmatter, shared_runs
from noema_node.model.text.trace import Doc
from noema_node.store.db import payloads
from noema_node.store.index import edited_labels, entries, indexer


def paragraphs(count):
    rng = random.Random(count)
    return [f"Firing mark{n} took {rng.randbytes(100).hex()}.\n\n" for n in range(count)]


def test_no_version_is_stored_whole_again_and_none_needs_a_long_chain(a, monkeypatch):
    monkeypatch.setattr(payloads, "_STRIDE", 2)
    monkeypatch.setattr(payloads, "_MOST_LINKS", 5)
    versions = [a.add("Log", "".join(paragraphs(30)))]
    versions += (a.append(versions[0].id, f"Line {n}") for n in range(20))
    first, *rest = (len(data) for (data,) in a._engine.db.execute("SELECT data FROM payloads"))
    assert first > 3000 and len(rest) == 20 and max(rest) < 250
    a._engine.payloads.erase({1})
    sizes = [len(data) for (data,) in a._engine.db.execute("SELECT data FROM payloads")]
    assert len(sizes) == 20 and sum(size > 250 for size in sizes) == 1
    for version in versions[1:]:
        a._engine.payloads._cache.clear()
        assert a.get(version.id, version.version).text == version.text


def test_a_paragraph_at_the_top_is_indexed_alone_and_the_others_are_still_found(a, monkeypatch):
    text, written, searchable = paragraphs(200), [], indexer.searchable
    save(a, "log.md", "".join(text))
    a.sync()
    monkeypatch.setattr(indexer, "searchable", lambda row: written.append(row) or searchable(row))
    for edit in (["A xylophone.\n\n", "Twice.\n\n", "Twice.\n\n"], ["# Title\n\n", "Twice.\n\n"]):
        text[:1], text[150:152] = edit, []
        save(a, "log.md", "".join(text))
        a.sync()
        assert a.verify()["ok"]
        assert a.search("mark100")[0].snippet.startswith("Firing mark100 ")
        assert "Firing mark100 " in "".join(a.recall("mark100", budget=200).items[0]["passages"])
    assert len(written) <= 5 and not a.search("xylophone")
    a.forget("log.md")
    a.add("Next", "One.\n\nTwo.\n\nThree.")
    assert a.search("two")[0].snippet == "Two." and a.verify()["ok"]


def test_labels_after_an_edit_are_those_of_the_whole_text(monkeypatch):
    for name, value in {"LONG_CHARS": 0, "_START_CHARS": 0, "_CONTEXT_CHARS": 100}.items():
        monkeypatch.setattr(shared_runs, name, value)
    rng = random.Random(3)
    kinds = ["#t{}\n", "[[n{}]]\n", "\n", "    #c{}\n", "`#s{}`\n", "Plain {}.\n", "~~~\n"]

    def lines(count, fences):
        chosen = rng.choices(kinds, [9, 9, 9, 9, 9, 40, fences], k=count)
        return [line.format(rng.randrange(400)) for line in chosen]

    text = lines(1200, 0.1)
    for _ in range(60):
        old = Doc("active", "n.md", "".join(text))
        place = rng.randrange(len(text))
        text[place : place + rng.randrange(2)] = lines(2, 5)
        new = Doc("active", "n.md", "".join(text))
        was, parts = frontmatter.split(old.text), frontmatter.split(new.text)
        found = edited_labels.after_edit(new, parts, "n", was, entries.labels_of(old, was, "n"))
        assert found == entries.labels_of(new, parts, "n")


@pytest.mark.parametrize("before", ["<br>", "[[Kiln]]"])
def test_a_tag_counts_alike_whether_or_not_the_rest_of_a_long_note_is_read(a, before):
    text = "".join(paragraphs(1200)).replace("mark600 ", "#far ")
    for version in (text, f"{text}{before}#near\n"):
        save(a, "log.md", version)
        a.sync()
    assert a.verify()["ok"]


@pytest.mark.parametrize("has_reloaded", [True, False])
def test_a_save_of_a_long_note_keeps_what_arrived_far_from_its_edit(a, b, has_reloaded):
    text = "".join(paragraphs(1000))
    assert len(text) > shared_runs.LONG_CHARS
    save(a, "log.md", text)
    agree(a, b)
    save(b, "log.md", arrived := text.replace("Firing mark400 ", "Bring gloves.\nFiring mark400 "))
    agree(a, b)
    save(a, "log.md", (arrived if has_reloaded else text) + "Order clay.\n")
    agree(a, b)
    assert read(a, "log.md") == arrived + "Order clay.\n"
    assert ("had not reloaded" in reasons(a)) != has_reloaded
