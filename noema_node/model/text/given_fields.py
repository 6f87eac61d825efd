"""Check the fields that a caller gives, for a write or as a filter."""

from collections.abc import Mapping

from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.text import trace
from noema_node.model.text.frontmatter import Value


def checked(fields: Mapping[str, Value | None]) -> dict[str, Value]:
    """The fields that were given, as they should be stored."""
    given = {key: value for key, value in fields.items() if value is not None}
    for key in {*trace.LIST_KEYS, "agents"} & given.keys():
        given[key] = trace.as_list(key, given[key])
    if "title" in given and not str(given["title"]).strip():
        raise NoemaError("A trace needs a title. Give one that is not blank.")
    for key, choices in (("type", trace.TYPES), ("sensitivity", trace.SENSITIVITIES)):
        if given.get(key):
            given[key] = str(given[key]).lower()
            if given[key] not in choices:
                raise NoemaError(
                    f"{given[key]!r} is not a {key}. Use one of: {', '.join(choices)}."
                )
    for key in ("valid_from", "valid_until"):
        if given.get(key) and clock.parse(str(given[key])) is None:
            raise NoemaError(f"{given[key]!r} is not a time. Write it like 2026-03-29.")
    return given
