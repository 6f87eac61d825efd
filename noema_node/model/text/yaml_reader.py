"""Read any block of frontmatter with libyaml. Every scalar is text, as it was written."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import yaml

from noema_node.model import limits
from noema_node.model.text.frontmatter_block import YAML_LINE, Block, Span, broken


class _UnreadableError(Exception):
    def __init__(self, problem: str, event: Any) -> None:
        self.problem, self.line = problem, event.start_mark.line


def read_yaml(text: str) -> Block | None:
    try:
        return _Reader(text).block()
    except _UnreadableError as error:
        return broken(text, error.problem, error.line)
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed at the end, far from where it was opened.
        marks = [m for m in (error.problem_mark, error.context_mark) if m is not None]
        line = next((m.line for m in marks if m.line < text.count("\n")), 0)
        return broken(text, f"{error.problem}; put the value in quotes, indent with spaces", line)
    except yaml.reader.ReaderError as error:
        return broken(text, "a control character", text.encode().count(b"\n", 0, error.position))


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
        lines = [0, *accumulate(map(len, YAML_LINE.findall(self.text)))]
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
