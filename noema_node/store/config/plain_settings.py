"""Read settings as Noema writes them, without the YAML library, which takes 15 ms to import.

It reads indented keys and lists whose values are plain ASCII. For any other text it gives up.
"""

import re
from collections import deque
from typing import Any, NamedTuple

from noema_node.model import limits

_LINE = re.compile(
    r"( {0,16})(- )?(?:([a-z_][a-z0-9_]{0,99}):(?: |$))?"
    r'(?:"([ !#-\[\]-~]*)"|(\w[\w./-]*+(?:[ :][\w./-]++)*+)|\[(\w[\w./-]*+(?:, \w[\w./-]*+)*+)\])?',
    re.ASCII,
)


class _Line(NamedTuple):
    indent: int
    is_item: bool
    key: str | None
    value: str | list[str] | None


def read(text: str) -> dict[str, Any] | None:
    """The frontmatter of a whole file."""
    head, fence, _ = text.partition("\n---\n")
    if not (head.startswith("---\n") and fence and len(head) < limits.FRONTMATTER_BYTES):
        return None
    lines: deque[_Line] = deque()
    for line in head[4:].split("\n"):
        if not (found := _LINE.fullmatch(line)):
            return None
        indent, dash, key, quoted, plain, listed = found.groups()
        value = listed.split(", ") if listed else plain or quoted
        lines.append(_Line(len(indent), bool(dash), key, value))
    fields = _nested(lines)
    return fields if isinstance(fields, dict) and not lines else None


def _nested(lines: deque[_Line]) -> dict[str, Any] | list[Any] | None:
    indent, is_list = level = lines[0][:2]
    fields: dict[str, Any] = {}
    items = []
    while lines and lines[0][:2] == level:
        line = lines.popleft()
        value: Any = line.value
        if is_list and line.key:
            lines.appendleft(line._replace(indent=indent + 2, is_item=False))
            value = _nested(lines)
        elif value is None and line.key and lines and lines[0].indent > indent:
            value = _nested(lines)
        if value is None:
            return None
        if is_list:
            items.append(value)
        elif line.key and line.key not in fields:
            fields[line.key] = value
        else:
            return None
    return items if is_list else fields
