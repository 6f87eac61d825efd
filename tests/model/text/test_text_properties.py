"""The readers take anything, and the patcher changes one key and no other byte."""

from contextlib import suppress

import yaml
from awkward_text import FILES, SOUP
from hypothesis import given
from hypothesis import strategies as st

from noema_node import NoemaError
from noema_node.model.text import frontmatter, terms, trace
from noema_node.model.text.yaml_reader import read_yaml

VALUES = st.text() | SOUP | st.lists(st.text() | SOUP, max_size=3)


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
