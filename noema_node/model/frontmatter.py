"""Read YAML frontmatter as written, and change one key without touching another byte."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate
from typing import Any

import yaml

from . import limits
from .errors import NoemaError

BOM = "\ufeff"
_OPEN = re.compile(r"\ufeff?(?:[ \t]*(?:\r\n|\n|\r(?!\n)))*---[ \t]*(?:\r\n?|\n)")
_CLOSE = re.compile(r"(?<=[\r\n])---[ \t]*(?:\r\n?|\n|\Z)")
_YAML_LINE = re.compile(r"[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029])")
_KEY_LINE = re.compile(r"(?:^|(?<=\r))([\w-]+)[ \t]*:(?=\s)([^\r\n]*)", re.MULTILINE)
_PLAIN = re.compile(r"[^\W\d_][\w ./-]*(?<! )|\d{8}-[\w-]*[a-z][\w-]*|[\d-]{10}T[\d:]{8}Z")
_YAML_WORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})
_UNPRINTABLE = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

Value = str | list[str]


class Bare(str):
    """A value that its author wrote without quotes, such as a number, and that stays so."""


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


class _UnreadableError(Exception):
    def __init__(self, problem: str, event: Any) -> None:
        self.problem, self.line = problem, event.start_mark.line


def split(text: str) -> Parts:
    opening = _OPEN.match(text)
    closing = opening and _CLOSE.search(text, opening.end())
    if opening and closing and (found := read_block(text[opening.end() : closing.start()])):
        return Parts(opening[0], found, closing[0], text[closing.end() :])
    block = Block()
    if opening and not closing and _KEY_LINE.match(rest := text[opening.end() :]):
        lines = re.split(r"\n\s*\n", rest[: limits.FRONTMATTER_BYTES], maxsplit=1)[0]
        block = replace(_broken(lines + "\n", "it has no closing ---", 0) or block, text="")
    return Parts(BOM if text.startswith(BOM) else "", block, "", text.removeprefix(BOM))


def read_block(text: str) -> Block | None:
    """Read YAML that ends in a line break. None means that it is prose between two rules."""
    if not text.strip():
        return Block(text)
    if len(text.encode()) > limits.FRONTMATTER_BYTES:
        return _broken(text, "it is over the limit of 64 KiB", 0)
    return _read_small_block(text)


@lru_cache(maxsize=1024)
def _read_small_block(text: str) -> Block | None:
    try:
        return _Reader(text).block()
    except _UnreadableError as error:
        return _broken(text, error.problem, error.line)
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed at the end, far from where it was opened.
        marks = [m for m in (error.problem_mark, error.context_mark) if m is not None]
        line = next((m.line for m in marks if m.line < text.count("\n")), 0)
        return _broken(text, f"{error.problem}; put the value in quotes, indent with spaces", line)
    except yaml.reader.ReaderError as error:
        return _broken(text, "a control character", text.encode().count(b"\n", 0, error.position))


def _broken(text: str, problem: str, line: int) -> Block | None:
    """Keep the simple lines, so that one typo costs a trace neither its id nor its privacy."""
    pairs = _KEY_LINE.findall(text, 0, limits.FRONTMATTER_BYTES)
    fields = {key.lower(): value.strip().strip("\"'") for key, value in pairs}
    return Block(text, fields, {}, problem, line) if pairs else None


class _Reader:
    """Builds values from the parser's events, which bounds depth and never expands an alias."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.events: Iterator[Any] = yaml.parse(text, Loader=yaml.CBaseLoader)
        self.anchors: dict[str, str] = {}
        self.end: Any = None

    def block(self) -> Block | None:
        next(self.events)
        if type(next(self.events)) is yaml.StreamEndEvent:
            return None
        top = next(self.events)
        if type(top) is not yaml.MappingStartEvent:
            return None
        lines = [0, *accumulate(map(len, _YAML_LINE.findall(self.text)))]
        fields: dict[str, Any] = {}
        spans = {}
        for event in self.events:
            if type(event) is yaml.MappingEndEvent:
                break
            key = self.key(event).lower()
            if key in fields:
                raise _UnreadableError(f"the key {key} appears twice", event)
            fields[key] = self.value(next(self.events), 1)
            spans[key] = Span(
                lines[event.start_mark.line],
                lines[event.end_mark.line] + event.end_mark.column,
                lines[self.end.line] + self.end.column,
            )
        for event in self.events:
            if type(event) is yaml.DocumentStartEvent:
                raise _UnreadableError("a second YAML document", event)
        return Block(self.text, fields, {} if top.flow_style else spans)

    def key(self, event: Any) -> str:
        if type(event) is not yaml.ScalarEvent:
            raise _UnreadableError("braces where a key should be; put the value in quotes", event)
        return str(event.value)

    def value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        self.end = event.end_mark
        if kind is yaml.ScalarEvent:
            if event.anchor:
                self.anchors[event.anchor] = event.value
            return event.value
        if kind is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise _UnreadableError("an alias (*) may only repeat a single value", event)
            return self.anchors[event.anchor]
        if depth >= limits.FRONTMATTER_DEPTH:
            raise _UnreadableError("it is over the limit of 32 levels", event)
        items, pairs = [], {}
        for inner in self.events:
            if isinstance(inner, yaml.CollectionEndEvent):
                if event.flow_style:
                    self.end = inner.end_mark
                break
            if kind is yaml.SequenceStartEvent:
                items.append(self.value(inner, depth + 1))
            else:
                key = self.key(inner)
                pairs[key] = self.value(next(self.events), depth + 1)
        return items if kind is yaml.SequenceStartEvent else pairs


def spell(value: Value) -> str:
    """Write a value on one line, so that any YAML reader gets the same text back."""
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, Bare) or (_PLAIN.fullmatch(value) and value.lower() not in _YAML_WORDS):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def newline(text: str) -> str:
    """The line ending of the first line."""
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def render(fields: Mapping[str, Value], body: str) -> str:
    lines = "".join(f"{key}: {spell(value)}\n" for key, value in fields.items())
    return f"---\n{lines}---\n\n{body}"


def patch(text: str, changes: Mapping[str, Value | None]) -> str:
    """Set keys, or with None remove them. A file without frontmatter gains a block."""
    parts = split(text)
    if parts.warning:
        raise NoemaError(f"Cannot change a key: {parts.warning}. Mend that line first.")
    end = newline(text)
    block = parts.block
    for key, value in changes.items():
        if block.fields.get(key) != value:
            block = patch_block(block, key, value, end)
    if block is parts.block:
        return text
    if not parts.close:
        return f"{parts.open}---{end}{block.text}---{end}{parts.body}"
    return parts.open + block.text + parts.close + parts.body


def patch_block(block: Block, key: str, value: Value | None, end: str) -> Block:
    text, span = block.text, block.spans.get(key)
    if span is None:
        first = next(iter(block.spans.values()), None)
        indent = " " * _indent(text[first.start :]) if first else ""
        text += f"{indent}{key}: {spell('' if value is None else value)}{end}"
    else:
        old = text[span.key_end : span.value_end].rstrip()
        rest = text[span.key_end + len(old) :]
        bullet = re.match(r"[ \t]*:([^\r\n]*)\s*?[\r\n]( *- )", old)
        if value is None:
            text = text[: span.start] + _YAML_LINE.sub("", rest, count=1)
        elif bullet and isinstance(value, list) and value:
            items = "".join(f"{end}{bullet[2]}{spell(item)}" for item in value)
            text = f"{text[: span.key_end]}:{bullet[1]}{items}{rest}"
        else:
            text = f"{text[: span.key_end]}: {spell(value)}{rest}"
    wanted = {k: v for k, v in {**block.fields, key: value}.items() if v is not None}
    patched = read_block(text)
    if patched is None or patched.problem or patched.fields != wanted:
        why = patched.problem if patched and patched.problem else "other keys would change too"
        raise NoemaError(f"Cannot change `{key}` in this frontmatter: {why}. Edit the file.")
    return patched


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
