"""Read YAML frontmatter as written, and change one key without touching another byte."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from noema_node import lazy
from noema_node.model import limits
from noema_node.model.errors import NoemaError
from noema_node.model.text.frontmatter_block import KEY_LINE, YAML_LINE, Block, Span, broken

BOM = "\ufeff"
_OPEN = lazy.pattern(r"\ufeff?(?:[ \t]*(?:\r\n|\n|\r(?!\n)))*---[ \t]*(?:\r\n?|\n)")
_CLOSE = lazy.pattern(r"(?<=[\r\n])---[ \t]*(?:\r\n?|\n|\Z)")
_PLAIN = lazy.pattern(r"[^\W\d_][\w ./-]*(?<! )|\d{8}-[\w-]*[a-z][\w-]*|[\d-]{10}T[\d:]{8}Z")
_SIMPLE_LINE = lazy.pattern(
    r"([a-z_]{1,99}): (?:(\w[\w ./-]*+(?::\w[\w ./-]*+)*+)(?<! )"
    r"|\[(\w[\w./-]*+(?:, \w[\w./-]*+)*+)\])\n"
)
# A key in quotes may be written with escapes.
_MAY_BE_ID = lazy.pattern(r"[iI][dD]\b|\\")
_YAML_WORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})
_UNPRINTABLE = lazy.pattern(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

Value = str | list[str]


class Bare(str):
    """A value that its author wrote without quotes, such as a number, and that stays so."""


@dataclass(frozen=True, slots=True)
class Parts:
    """A file in four parts that join to give its text. Without frontmatter, `close` is empty."""

    open: str
    block: Block
    close: str
    body: str

    @property
    def head(self) -> str:
        return self.open + self.block.text + self.close

    @property
    def warning(self) -> str:
        if not self.block.problem:
            return ""
        line = len(self.open.splitlines()) + self.block.problem_line + 1
        return f"the frontmatter does not parse at line {line}: {self.block.problem}"

    def scalar(self, key: str) -> str:
        value = self.block.fields.get(key, "")
        return value if isinstance(value, str) else ""


def split(text: str) -> Parts:
    opening = _OPEN.match(text)
    closing = opening and _CLOSE.search(text, opening.end())
    if opening and closing and (found := read_block(text[opening.end() : closing.start()])):
        return Parts(opening[0], found, closing[0], text[closing.end() :])
    block = Block()
    if opening and not closing and KEY_LINE.match(rest := text[opening.end() :]):
        lines = re.split(r"\n\s*\n", rest[: limits.FRONTMATTER_BYTES], maxsplit=1)[0]
        block = replace(broken(lines + "\n", "it has no closing ---", 0) or block, text="")
    return Parts(BOM if text.startswith(BOM) else "", block, "", text.removeprefix(BOM))


def id_in(text: str) -> str:
    """Most notes have no `id`, which shows without parsing them."""
    opening = _OPEN.match(text)
    closing = opening and _CLOSE.search(text, opening.end())
    if not opening or (closing and not _MAY_BE_ID.search(text, 0, closing.start())):
        return ""
    return split(text).scalar("id")


def read_block(text: str) -> Block | None:
    """Read YAML that ends in a line break. None means that it is prose between two rules."""
    if not text.strip():
        return Block(text)
    if len(text.encode()) > limits.FRONTMATTER_BYTES:
        return broken(text, "it is over the limit of 64 KiB", 0)
    return _read_small_block(text)


@lru_cache(maxsize=1024)
def _read_small_block(text: str) -> Block | None:
    if block := read_simply(text):
        return block
    from noema_node.model.text.yaml_reader import (
        read_yaml,  # Slow to import, and most commands meet no such block.
    )

    return read_yaml(text)


def read_simply(text: str) -> Block | None:
    """Read the usual kind of block, one plain key a line, in a fifth of the parser's time."""
    fields: dict[str, Any] = {}
    spans, start = {}, 0
    while start < len(text):
        line = _SIMPLE_LINE.match(text, start)
        if line is None or line[1] in fields:
            return None
        fields[line[1]] = line[2] or line[3].split(", ")
        spans[line[1]] = Span(start, line.end(1), line.end() - 1)
        start = line.end()
    return Block(text, fields, spans)


def encode(value: Value) -> str:
    """Write a value on one line, so that any YAML reader gets the same text back."""
    if isinstance(value, list):
        return f"[{', '.join(map(encode, value))}]"
    if isinstance(value, Bare) or (_PLAIN.fullmatch(value) and value.lower() not in _YAML_WORDS):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def newline(text: str) -> str:
    """The line ending of the first line."""
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def render(fields: Mapping[str, Value], body: str) -> str:
    lines = ""
    for key, value in fields.items():
        if isinstance(value, list) and sum(map(len, value)) > 200:
            lines += f"{key}:\n" + "".join(f"  - {encode(item)}\n" for item in value)
        else:
            lines += f"{key}: {encode(value)}\n"
    return f"---\n{lines}---\n\n{body}"


def patch(text: str, changes: Mapping[str, Value | None]) -> str:
    """Set keys, or with None remove them. A file without frontmatter gains a block."""
    parts = split(text)
    if parts.warning:
        raise NoemaError(f"Cannot change a key: {parts.warning}. Fix that line first.")
    end = newline(text)
    block = parts.block
    for key, value in changes.items():
        if block.fields.get(key) != value:
            block = patch_block(block, key, value, end)
    if block is parts.block:
        return text
    # Removing the only key takes the block away, as setting it may have brought the block.
    if not block.text and not _OPEN.match(parts.body):
        return BOM * text.startswith(BOM) + parts.body
    if not parts.close:
        return f"{parts.open}---{end}{block.text}---{end}{parts.body}"
    return parts.open + block.text + parts.close + parts.body


def patch_block(block: Block, key: str, value: Value | None, end: str) -> Block:
    text, span = block.text, block.spans.get(key)
    if span is None:
        first = next(iter(block.spans.values()), None)
        indent = " " * _indent(text[first.start :]) if first else ""
        text += f"{indent}{key}: {encode('' if value is None else value)}{end}"
    else:
        old = text[span.key_end : span.value_end].rstrip()
        rest = text[span.key_end + len(old) :]
        bullet = re.match(r"[ \t]*:([^\r\n]*)\s*?[\r\n]( *- )", old)
        if value is None:
            text = text[: span.start] + YAML_LINE.sub("", rest, count=1)
        elif bullet and isinstance(value, list) and value:
            items = "".join(f"{end}{bullet[2]}{encode(item)}" for item in value)
            text = f"{text[: span.key_end]}:{bullet[1]}{items}{rest}"
        else:
            text = f"{text[: span.key_end]}: {encode(value)}{rest}"
    wanted = {k: v for k, v in {**block.fields, key: value}.items() if v is not None}
    patched = read_block(text)
    if patched is None or patched.problem or patched.fields != wanted:
        why = patched.problem if patched and patched.problem else "other keys would change too"
        raise NoemaError(f"Cannot change `{key}` in this frontmatter: {why}. Edit the file.")
    return patched


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
