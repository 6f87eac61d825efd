"""Three-way merge of lines. Its results are part of the format, and golden tests pin them."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

# difflib is worse than quadratic. A longer changed stretch counts as one change, so that the
# result depends on size alone and never on how fast a node is.
MAX_LINES = 4000

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Hunk(NamedTuple):
    """Replace `base[start:end]` with `new`."""

    start: int
    end: int
    new: list[str]


def lines(text: str) -> list[str]:
    return _LINE.findall(text)


def hunks(base: list[str], side: list[str]) -> list[Hunk]:
    shortest = min(len(base), len(side))
    top = next((i for i in range(shortest) if base[i] != side[i]), shortest)
    tail = next((i for i in range(shortest - top) if base[~i] != side[~i]), shortest - top)
    old, new = base[top : len(base) - tail], side[top : len(side) - tail]
    if max(len(old), len(new)) > MAX_LINES:
        return [Hunk(top, top + len(old), new)]
    found = [
        Hunk(top + i, top + j, new[k:m])
        for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    ]
    if found and found[-1].start == found[-1].end:
        # An addition that ends as the file did looks like an insertion higher up.
        rest = base[found[-1].end :]
        grown = found[-1].new + rest
        if grown[: len(rest)] == rest:
            found[-1] = Hunk(len(base), len(base), grown[len(rest) :])
    return found


def merge(base: str, newer: str, older: str) -> str | None:
    """Apply both sides' changes, or return None if they touch the same lines differently."""
    if older in (base, newer):
        return newer
    if newer == base:
        return older
    original = lines(base)
    changes = hunks(original, lines(older)) + hunks(original, lines(newer))
    merged: list[str] = []
    last = Hunk(-1, 0, [])
    for hunk in sorted(changes, key=lambda h: (h.start, h.end)):
        if hunk == last:
            continue
        if hunk.start == last.start == len(original):
            # Two additions at the end: both stay, the older first, unless one holds the other.
            shared = min(len(hunk.new), len(last.new))
            merged += hunk.new[shared:] if hunk.new[:shared] == last.new[:shared] else hunk.new
        elif hunk.start < last.end or hunk[:2] == last[:2]:
            return None
        else:
            merged += original[last.end : hunk.start] + hunk.new
        last = hunk
    return "".join(merged + original[last.end :])
