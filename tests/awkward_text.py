"""Strategies for files that are made of the pieces which trouble a reader of YAML."""

from hypothesis import strategies as st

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
