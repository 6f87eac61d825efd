"""The long stretches that two versions share, found in about the time that it takes to copy them.

This is no diff. It may miss a stretch, so its callers only use it to leave out what is the same.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import AnyStr, NamedTuple

from noema_node import lazy

SHORTEST = 1024
# A note from this length is worth shortening. What is kept of its start covers any frontmatter.
LONG_CHARS = 200_000
_START_CHARS = 70_000
_CONTEXT_CHARS = 4000
_UNINDENTED = lazy.pattern(r"\n(?=\S)")
_SAMPLE = 256
# Each search may read all of the old version.
_MOST_SEARCHES = 64


class Run(NamedTuple):
    """Where a stretch begins in each version."""

    old: int
    new: int
    length: int


class _Gap(NamedTuple):
    old: int
    old_end: int
    new: int
    new_end: int


def find(old: AnyStr, new: AnyStr) -> list[Run]:
    """They do not overlap, and have the same order in both versions."""
    if min(len(old), len(new)) < 4 * SHORTEST:
        return []
    found, searches = list[Run](), _MOST_SEARCHES
    gaps = [_Gap(0, len(old), 0, len(new))]
    for gap in gaps:
        if min(gap.old_end - gap.old, gap.new_end - gap.new) < SHORTEST:
            continue
        if (searches := searches - 1) < 0:
            break
        runs = (_around(old, new, gap, *places) for places in _guesses(old, new, gap))
        if run := next((run for run in runs if run.length >= SHORTEST), None):
            found.append(run)
            gaps.append(gap._replace(old_end=run.old, new_end=run.new))
            gaps.append(gap._replace(old=run.old + run.length, new=run.new + run.length))
    return sorted(found)


def changed_lines(old: str, new: str) -> Iterator[tuple[int, int]]:
    """Spans of whole lines of `new`. Every line outside them is a whole line of `old` too."""
    changed = done = 0
    for run in (*find(old, new), Run(len(old), len(new), 0)):
        if run.new >= done < len(new):
            start = max(done, new.rfind("\n", 0, changed) + 1)
            yield start, (done := new.find("\n", run.new) + 1 or len(new))
        changed = run.new + run.length


def shortened(text: str, *others: str, mark: str = "") -> list[str]:
    """Long texts without most of the lines that they all share. `mark` stands in for those.

    A cut is far from any change, and is made only before a line that is neither blank nor indented.
    """
    texts = text, *others
    if len(text) < LONG_CHARS:
        return [*texts]
    kept, done = [list[str]() for _ in texts], [0] * len(texts)
    for runs in product(*(find(text, other) for other in others)):
        shifts = 0, *(run.new - run.old for run in runs)
        first = max(_START_CHARS - min(shifts), *(run.old + _CONTEXT_CHARS for run in runs))
        last = min(run.old + run.length for run in runs) - _CONTEXT_CHARS
        start = _UNINDENTED.search(text, first, last)
        end = start and _UNINDENTED.search(text, max(start.end(), last - _CONTEXT_CHARS), last)
        if start and end:
            for pieces, one, place, shift in zip(kept, texts, done, shifts, strict=True):
                pieces += one[place : start.end() + shift], mark
            done = [end.end() + shift for shift in shifts]
    return ["".join(p) + one[place:] for p, one, place in zip(kept, texts, done, strict=True)]


def _guesses(old: AnyStr, new: AnyStr, gap: _Gap) -> Iterator[tuple[int, int]]:
    """Places in the two versions that may belong together."""
    yield gap.old, gap.new
    yield gap.old_end, gap.new_end
    growth = (gap.new_end - gap.new) - (gap.old_end - gap.old)
    for quarters in (2, 1, 3):
        offset = (gap.new_end - gap.new) * quarters // 4
        sample = new[gap.new + offset : gap.new + offset + _SAMPLE]
        # In a text that repeats itself, the first match of all would be far from the right one.
        for skipped in (max(0, offset - abs(growth) - _SAMPLE), 0):
            if (place := old.find(sample, gap.old + skipped, gap.old_end)) >= 0:
                yield place, gap.new + offset
                break


def _around(old: AnyStr, new: AnyStr, gap: _Gap, x: int, y: int) -> Run:
    before = _longest(
        min(x - gap.old, y - gap.new), lambda a, b: old[x - b : x - a] == new[y - b : y - a]
    )
    after = _longest(
        min(gap.old_end - x, gap.new_end - y), lambda a, b: old[x + a : x + b] == new[y + a : y + b]
    )
    return Run(x - before, y - before, before + after)


def _longest(most: int, is_same: Callable[[int, int], bool]) -> int:
    """Steps grow while the stretches are the same, up to a size that is cheap to copy."""
    length, step = 0, _SAMPLE
    while length < most and is_same(length, end := min(most, length + step)):
        length, step = end, min(2 * step, 64 * SHORTEST)
    while length < most and (step := step // 2):
        if is_same(length, end := min(most, length + step)):
            length = end
    return length
