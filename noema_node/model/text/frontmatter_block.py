"""A block of frontmatter, as it was read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from noema_node import lazy
from noema_node.model import limits

YAML_LINE = lazy.pattern(r"[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029])")
KEY_LINE = lazy.pattern(r"(?:^|(?<=\r))([\w-]+)[ \t]*:(?=\s)([^\r\n]*)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Span:
    """Where a top-level key stands in the block: its line, and the ends of its key and value."""

    start: int
    key_end: int
    value_end: int


@dataclass(frozen=True, slots=True)
class Block:
    """What stands between the fences. Top-level keys are in lower case."""

    text: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    spans: Mapping[str, Span] = field(default_factory=dict)
    problem: str = ""
    problem_line: int = 0


def broken(text: str, problem: str, line: int) -> Block | None:
    """Keep the simple lines, so that one typo costs a trace neither its id nor its privacy."""
    pairs = KEY_LINE.findall(text, 0, limits.FRONTMATTER_BYTES)
    fields = {key.lower(): value.strip().strip("\"'") for key, value in pairs}
    return Block(text, fields, {}, problem, line) if pairs else None
