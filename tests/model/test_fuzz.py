"""The readers take anything, and the patcher changes one key and no other byte."""

import json
from contextlib import suppress

import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import Forger

from noema_node import NoemaError
from noema_node.engine import receive_events
from noema_node.model.merge import diff3, three_way
from noema_node.model.text import frontmatter, terms, trace
from noema_node.model.text.yaml_reader import read_yaml

PIECES = st.sampled_from(
    [
        *("---\n", "\n", "\r\n", "\r", "  ", "\t", ": ", ":", "- ", "# c", "? ", "...", "%"),
        *("!!str ", "k:\n  - v\n"),
        *("[", "]", "{", "}", ", ", '"', "'", "&x ", "*x", "|", ">-", "\\", "\0", "\x85", "\ufeff"),
        *("tags", "title", "Tags", "a", "温室", "😀", "\u2028", "tags: [a]\n", "title: T\n"),
    ]
)  # fmt: skip
SOUP = st.lists(PIECES, max_size=14).map("".join)
FILES = SOUP | st.text() | st.builds("---\n{}\n---\n{}".format, SOUP, SOUP)
VALUES = st.text() | SOUP | st.lists(st.text() | SOUP, max_size=3)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@given(FILES)
def test_any_text_splits_into_parts_that_join_again(text):
    parts = frontmatter.split(text)
    assert parts.head + parts.body == text
    assert trace.title(parts, "name.md")
    assert "".join("".join(terms.passages(parts.body)).split()) == "".join(parts.body.split())


@given(FILES, st.sampled_from(["tags", "title", "new"]), VALUES | st.none())
def test_a_patch_changes_one_key_or_refuses(text, key, value):
    before = frontmatter.split(text)
    with suppress(NoemaError):
        after = frontmatter.split(frontmatter.patch(text, {key: value}))
        wanted = {**before.block.fields, key: value}
        assert after.block.fields == {k: v for k, v in wanted.items() if v is not None}
        assert after.body.lstrip("\ufeff") == before.body.lstrip("\ufeff")


WORDS = st.lists(st.sampled_from([*"a_1é温²-./ :,[]#\n", ", ", ": "]), max_size=6).map("".join)


@given(
    st.lists(st.builds(str.format, st.sampled_from(["a: x{}\n", "b: [x{}]\n"]), WORDS), max_size=2)
)
def test_the_quick_reader_agrees_with_the_parser(lines):
    text = "first: 12:30\n" + "".join(lines)
    assert frontmatter.read_simply(text) in (None, read_yaml(text))
    assert frontmatter.read_simply("first: 12:30\n")


@given(VALUES)
def test_any_value_reads_back_here_and_in_other_yaml_readers(value):
    parts = frontmatter.split(frontmatter.render({"key": value}, ""))
    assert parts.block.fields == yaml.load(parts.block.text, yaml.BaseLoader) == {"key": value}


@given(FILES, FILES, FILES)
def test_any_three_texts_merge_or_conflict(base, newer, older):
    assert (
        three_way.merge(base, newer, base) == newer and three_way.merge(base, base, older) == older
    )
    assert isinstance(three_way.merge(base, newer, older), str | None)
    assert isinstance(three_way.merge_unrelated(newer, older), str | None)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=8)


@given(LINES, LINES, LINES, st.integers(0, 8), st.integers(0, 8))
def test_a_merge_keeps_what_each_side_added(base, newer, older, here, there):
    newer.insert(here, "mine\n")
    older.insert(there, "theirs\n")
    merged = diff3.merge(*map("".join, (base, newer, older)))
    assert merged is None or (merged.count("mine"), merged.count("theirs")) == (1, 1)


@given(JSON | st.fixed_dictionaries(dict.fromkeys(["header", "signature", "payload"], JSON)))
def test_anything_on_the_wire_is_an_event_or_a_problem(item):
    arrivals, problem = receive_events.unpack([item], {}, verify=True)
    assert bool(arrivals) != bool(problem)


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
