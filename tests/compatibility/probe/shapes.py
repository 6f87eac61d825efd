"""Reduce values to their keys and types."""

import dataclasses
from pathlib import Path

# The keys of these objects are data, such as the names of streams. `*` stands for any of them.
_MAPS = (".vclock", ".refused", ".skipped")


def _type(value):
    for kind in (bool, int, float, str, list, dict, Path):
        if isinstance(value, kind):
            return kind.__name__
    return "null" if value is None else type(value).__name__


def _members(value):
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else None


def shape(values, path="$"):
    """The types seen at each path, as in `{"$.peers[].endpoint": "null|str"}`.

    A key that only some of the objects have is also `absent`, so losing it in some is noticed.
    """
    found = {path: "|".join(sorted({*map(_type, values)}))}
    if items := [item for value in values if isinstance(value, list) for item in value]:
        found |= shape(items, f"{path}[]")
    objects = [members for members in map(_members, values) if members is not None]
    if path.endswith(_MAPS):
        inner = [value for one in objects for value in one.values()]
        return found | (shape(inner, f"{path}.*") if inner else {})
    for key in {key for one in objects for key in one}:
        found |= shape([one[key] for one in objects if key in one], f"{path}.{key}")
        if not all(key in one for one in objects):
            found[f"{path}.{key}"] += "|absent"
    return found
