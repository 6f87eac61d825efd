"""Times as people give them: in an option, or within a question. All are in local time."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from noema_node.model import clock
from noema_node.model.errors import NoemaError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_MONTHS = "january february march april may june july august september october november december"
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS.split())
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? ?(?P<year>\d{4}))?"
_DATES = (
    r"(?P<year>\d{4})-(?P<month>\d\d)(?:-(?P<day>\d\d))?",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월](?: ?(?P<day>\d\d?)[日일])?",
    rf"\b{_DAY} (?:of )?(?P<month>{_MONTH})\b{_YEAR}",
    rf"\b(?P<month>{_MONTH}) {_DAY}\b{_YEAR}",
    rf"\b(?P<month>{_MONTH}),? (?:of )?(?P<year>\d{{4}})",
    rf"\b(?:in|during|last|this) (?P<month>{_MONTH})\b",
)
# How many days ago each began, and how many it lasts.
_RECENT = {
    "today": (0, 1),
    "yesterday": (1, 1),
    "this week": (6, 7),
    "last week": (13, 13),
    "this month": (30, 31),
    "last month": (61, 55),
}


class Period(NamedTuple):
    """In milliseconds since 1970. It includes its start and not its end."""

    start: int
    end: int


def _ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _days(first: datetime, count: int) -> Period:
    start = first.replace(hour=0, minute=0, second=0, microsecond=0)
    return Period(_ms(start), _ms(start + timedelta(count)))


def of_option(text: str, now: int) -> Period:
    """A date, `today` and `yesterday` are whole days. A time or an age is one second."""
    given = text.strip().lower()
    with suppress(ValueError, OverflowError, OSError):
        if given in ("today", "yesterday"):
            return _days(datetime.fromtimestamp(now / 1000) - timedelta(_RECENT[given][0]), 1)
        if re.fullmatch(r"(?:[0-9]{1,9}[smhdw])+", text.strip()):
            amounts = re.findall(r"([0-9]+)(\w)", given)
            start = max(0, now - 1000 * sum(int(n) * _UNITS[unit] for n, unit in amounts))
            return Period(start, start + 1)
        moment = datetime.fromisoformat(given.upper())
        if len(given) <= 10:
            return _days(moment, 1)
        if moment.tzinfo or moment.timestamp() == moment.replace(fold=1).timestamp():
            return Period(_ms(moment), _ms(moment) + (1 if "." in given else 1000))
        raise NoemaError(
            f"{text!r} is ambiguous here, because the clocks changed in that hour. "
            f"Add the zone, as in {moment.astimezone().isoformat()}."
        )
    raise NoemaError(
        f"{text!r} is not a time. Write it like 2026-03-29, 2026-03-29T14:23, 90m, 7d or yesterday."
    )


def between(since: str | None, until: str | None, now: int) -> Period | None:
    """From the start of one to the end of the other. None if neither is given."""
    start = max(0, of_option(since, now).start) if since else 0
    end = min(clock.LAST_MS, of_option(until, now).end) if until else clock.LAST_MS
    if start >= end:
        raise NoemaError("`since` is later than `until`, so nothing lies between them. Swap them.")
    return Period(start, end) if since or until else None


def in_question(text: str, now: int) -> Period | None:
    """The first day or month that it names. With no year, that is the latest one so far."""
    text, today = text.lower(), datetime.fromtimestamp(now / 1000)
    for found in filter(None, (re.search(pattern, text) for pattern in _DATES)):
        year, month, day = (found.groupdict().get(key) for key in ("year", "month", "day"))
        starts = [name[:3] for name in _MONTHS.split()]
        number = (
            int(found["month"]) if found["month"].isdigit() else starts.index(str(month)[:3]) + 1
        )
        with suppress(ValueError, OverflowError, OSError):
            first = datetime(
                int(year or today.year - (number > today.month)), number, int(day or 1)
            )
            return _days(first, 1 if day else 31)
    recent = next((days for said, days in _RECENT.items() if said in text), None)
    return recent and _days(today - timedelta(recent[0]), recent[1])


def shown(ms: int) -> str:
    """In local time, to the second, as `of_option` reads it."""
    return f"{datetime.fromtimestamp(max(0, ms) / 1000):%Y-%m-%d %H:%M:%S}"


def as_if_utc(period: Period) -> Period:
    """The same readings of the clock, in UTC."""

    def shifted(ms: int) -> int:
        is_open = not clock.DAY_MS < ms < clock.LAST_MS - 2 * clock.DAY_MS
        return ms if is_open else _ms(datetime.fromtimestamp(ms / 1000).replace(tzinfo=UTC))

    return Period(*map(shifted, period))


def day_of(time: str) -> str:
    """The local date of a time from the index. One that was only a date stays that date."""
    with suppress(ValueError, OverflowError, OSError):
        if not time.endswith("T00:00:00Z"):
            return datetime.fromisoformat(time).astimezone().date().isoformat()
    return time[:10]
