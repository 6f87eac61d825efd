"""Times and vector clocks."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
LAST_MS = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND
DAY_MS = 86_400_000
# The step of file times on the coarsest file system in use, which is FAT.
COARSEST_FILE_TIME_MS = 2000


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@lru_cache(maxsize=16)
def to_iso(ms: int, precision: str = "seconds") -> str:
    """Format a time in UTC, in a form that sorts as text."""
    return (_EPOCH + ms * _MILLISECOND).isoformat(timespec=precision).replace("+00:00", "Z")


def parse(text: str, *, end_of_day: bool = False) -> int | None:
    """Read an ISO 8601 date or time. One without a zone is UTC, so that all nodes agree."""
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return (moment - _EPOCH) // _MILLISECOND + (DAY_MS - 1) * (end_of_day and len(text) <= 10)


def ahead(ours: Mapping[str, int], theirs: Mapping[str, int]) -> int:
    """Count the events that one vector clock covers and another does not."""
    return sum(max(0, seq - theirs.get(stream, 0)) for stream, seq in ours.items())
