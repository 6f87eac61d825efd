"""Change one value in a JSON file that may have comments, and leave the rest as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(rf"{_STRING}|[^\s\"{{}}\[\],:]+|\S", re.S)


def _bare(text: str) -> str:
    """The text with blanks for its BOM and comments, so that every position stays."""
    pattern = rf"({_STRING})|//[^\n]*|/\*.*?\*/|\A\ufeff"
    return re.sub(pattern, lambda m: m[1] or re.sub(r"[^\n]", " ", m[0]), text, flags=re.S)


def loads(text: str) -> Any:
    return json.loads(re.sub(rf"({_STRING})|,(?=\s*[}}\]])", lambda m: m[1] or " ", _bare(text)))


def table(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ValueError(f"{what} is not a table of settings")
    return value or {}


def filled(text: str) -> str:
    """A file that is missing or blank has no settings yet."""
    return text if text.strip("\ufeff \r\n\t") else "{}\n"


def settings(text: str) -> dict[str, Any]:
    return table(loads(filled(text)), "the file")


def _members(bare: str, opening: int) -> tuple[dict[str | int, tuple[int, int, int]], int]:
    """Where each member of an object or list, its value and its end are, and where it closes."""
    found: dict[str | int, tuple[int, int, int]] = {}
    depth, member, is_list = 0, list[re.Match[str]](), bare[opening] == "["
    for token in _TOKEN.finditer(bare, opening + 1):
        if depth == 0 and token[0] in ",}]":
            if member:
                key, value = (len(found), 0) if is_list else (json.loads(member[0][0]), 2)
                found[key] = member[0].start(), member[value].start(), member[-1].end()
            if token[0] != ",":
                break
            member = []
        else:
            depth += (token[0] in "{[") - (token[0] in "}]")
            member.append(token)
    return found, token.start()


def has_comment(text: str, path: Sequence[str | int]) -> bool:
    """Whether there is a comment inside the value at a path."""
    bare = _bare(text)
    start, stop = bare.index("{"), len(bare)
    for key in path:
        _, start, stop = _members(bare, start)[0][key]
    return text[start:stop] != bare[start:stop]


def put(text: str, path: Sequence[str | int], value: Any) -> str:
    """Set the value at a path of keys, or with None remove it. `loads` must accept the text.

    A number is a position in a list that exists, and the position after the last one appends.
    """
    bare, end = _bare(text), "\r\n" if "\r\n" in text else "\n"
    step = found[1] if (found := re.search(r'\n([ \t]+)"', bare)) else "  "
    opening, depth = bare.index("{"), 1
    members, closing = _members(bare, opening)
    while len(path) > 1 and path[0] in members:
        if bare[members[path[0]][1]] != ("[" if isinstance(path[1], int) else "{"):
            break
        opening, path, depth = members[path[0]][1], path[1:], depth + 1
        members, closing = _members(bare, opening)
    if value is None:
        if len(path) > 1 or path[0] not in members:
            return text
        return _without(text, bare, members[path[0]][0], members[path[0]][2])
    for key in reversed(path[1:]):
        value = {key: value}
    margin = end + step * depth
    encoded = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", margin)
    if path[0] in members:
        _, start, stop = members[path[0]]
        return text[:start] + encoded + text[stop:]
    # The new member follows the last one's comment, and the comma precedes it.
    last, place = len(bare[:closing].rstrip()), len(text[:closing].rstrip())
    comma = "," * (bare[last - 1] not in "{[,")
    rest = (
        text[place:] if "\n" in text[place:closing] else end + step * (depth - 1) + text[closing:]
    )
    label = f"{json.dumps(path[0])}: " * isinstance(path[0], str)
    encoded += "," * (bare[last - 1] == ",")
    return f"{text[:last]}{comma}{text[last:place]}{margin}{label}{encoded}{rest}"


def _without(text: str, bare: str, start: int, stop: int) -> str:
    lead, before = len(text[:start].rstrip()), len(bare[:start].rstrip())
    # What follows on the same line must not end up in a comment that stands before.
    if lead > before and not re.match(r"\s*?,?[ \t\r]*\n", text[stop:]):
        lead = start
    if comma := re.match(r"\s*,", bare[stop:]):
        return text[:lead] + text[stop : stop + comma.end() - 1] + text[stop + comma.end() :]
    return text[:before].removesuffix(",") + text[before:lead] + text[stop:]
