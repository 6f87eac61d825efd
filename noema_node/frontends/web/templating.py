"""The templates, and the filters that word values for them. Every value is escaped."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from noema_node.api import vocabulary
from noema_node.frontends.cli.output import plural
from noema_node.frontends.cli.peers import ago, lag


def _place(path: str) -> str:
    """A path as it is among the notes."""
    return path.removeprefix(vocabulary.AREAS["active"] + "/")


def _local(time: str) -> datetime:
    try:
        return datetime.fromtimestamp((vocabulary.parse_time(time) or 0) / 1000)
    except (ValueError, OverflowError, OSError):  # A note may give itself any date.
        return datetime(1970, 1, 1)


def _day(time: str) -> str:
    day, today = _local(time).date(), date.today()
    named = {today: "Today", today - timedelta(1): "Yesterday"}
    return named.get(day) or f"{day.day} {day:%b %Y}"


def _unmarked(snippet: str) -> str:
    """Without the commonest marks of markdown. A snippet is too cut up to parse."""
    snippet = re.sub(r"!?\[\[(?:[^\[\]|]*\|)?([^\[\]]*)\]\]", r"\1", snippet)
    return re.sub(r"\*\*|`+|(?<!\S)(?:#{1,6}|>|\[![\w-]+\]) ", "", snippet)


def _with_code(text: str) -> Markup:
    """Messages put commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "ago": ago,
    "clock": lambda time: f"{_local(time):%H:%M}",
    "day": _day,
    "folder": lambda path: _place(path).rpartition("/")[0],
    "lag": lag,
    "number": "{:,}".format,
    "place": _place,
    "plural": plural,
    "sentence": lambda text: text[:1].upper() + text[1:] + "." * (text[-1:] not in ".?!"),
    "size": vocabulary.readable_size,
    "unmarked": _unmarked,
    "with_code": _with_code,
}
_environment.globals["TYPES"] = vocabulary.TYPES


def render(template: str, /, **values: Any) -> str:
    return _environment.get_template(f"{template}.html").render(values)


def load_all() -> None:
    """Compiling a template takes longer than answering with it."""
    for name in _environment.list_templates():
        _environment.get_template(name)
