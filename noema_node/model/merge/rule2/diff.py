"""The edits between two marked texts. Each is of whole lines, or lies within one line."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from noema_node.model.merge.rule2 import matching, words
from noema_node.model.merge.rule2.matching import Block, Budget
from noema_node.model.merge.rule2.words import PLACEHOLDER, START, TOKEN, WORD

# A longer changed stretch counts as one edit.
_MOST_LINES = 250_000
_STEPS = 60_000


class Edit(NamedTuple):
    """Replace `old[start:end]` with `new`."""

    start: int
    end: int
    new: str


def changed_lines(old: list[str], new: list[str]) -> list[Block]:
    lines = len(old) + len(new)
    budget = Budget(_STEPS + min(lines, 2 * _MOST_LINES) + min(lines, _STEPS))
    finders = matching.unique, matching.similar, matching.shortest
    return matching.changed(old, new, budget, finders)


def differing_runs(old: list[str], new: list[str]) -> list[Block]:
    """For people to read: changed lines that follow each other are one block."""
    runs: list[Block] = []
    for i, j, k, m in changed_lines(old, new):
        if runs and runs[-1][1] == i and runs[-1][3] == k:
            i, _, k, _ = runs.pop()
        runs.append((i, j, k, m))
    return runs


def differing_texts(old: str, new: str) -> list[tuple[int, str, str]]:
    """The same as texts, each after the number of lines above it. Neither text is marked."""
    top = words.common_lines(old, new)
    above, old, new = old.count("\n", 0, top), old[top:], new[top:]
    if max(old.count("\n"), new.count("\n")) > _MOST_LINES:
        return [(above, old, new)]
    was, now = words.lines(old), words.lines(new)
    return [
        (above + i, "".join(was[i:j]), "".join(now[k:m])) for i, j, k, m in differing_runs(was, now)
    ]


def edits(old: str, new: str) -> list[Edit]:
    top = words.common_lines(old, new)
    was, now = old[top:], new[top:]
    same_end = words.common_start(was[::-1], now[::-1])
    # The first whole line within the end that both have.
    tail = len(was) - found if (found := was.find(START, len(was) - same_end)) >= 0 else 0
    was, now = was[: len(was) - tail], now[: len(now) - tail]
    if not was or not now or max(was.count("\n"), now.count("\n")) > _MOST_LINES:
        return [Edit(top, top + len(was), now)] * bool(was or now)
    return [*_slid_down(old, [*_edits(words.lines(was), words.lines(now), top)])]


def _edits(old: list[str], new: list[str], top: int) -> Iterator[Edit]:
    offsets = [*accumulate(map(len, old), initial=top)]
    most = 2500 + (offsets[-1] - top) // 400
    blocks = changed_lines(old, new)
    if len(blocks) > most:
        size = -(-len(blocks) // most)
        for first in range(0, len(blocks), size):
            (i, _, k, _), (_, j, _, m) = blocks[first], blocks[first : first + size][-1]
            yield Edit(offsets[i], offsets[j], "".join(new[k:m]))
        return
    moved = {line for i, j, _, _ in blocks for line in old[i:j]}
    moved.intersection_update(line for _, _, k, m in blocks for line in new[k:m])

    def rewritten(lines: list[str], start: int, end: int) -> Iterator[int]:
        """Two writers who fill the same placeholder each add a line, and neither rewrites it."""
        numbers = range(start, end)
        return (n for n in numbers if lines[n] not in moved and not PLACEHOLDER.fullmatch(lines[n]))

    budget, spare = Budget(_STEPS * 2 + (offsets[-1] - top) // 8), most - len(blocks)
    for i, j, k, m in blocks:
        pairs = zip(rewritten(old, i, j), rewritten(new, k, m), strict=False)
        for number, (x, y) in enumerate(pairs):
            if number and (spare := spare - 1) < 0:
                break
            if i < x or k < y:
                yield Edit(offsets[i], offsets[x], "".join(new[k:y]))
            yield from _within_line(old[x][1:-1], new[y][1:-1], offsets[x] + 1, budget)
            i, k = x + 1, y + 1
        if i < j or k < m:
            yield Edit(offsets[i], offsets[j], "".join(new[k:m]))


def _within_line(old: str, new: str, offset: int, budget: Budget) -> list[Edit]:
    if len(old) > 500:
        # Spare the budget the words at both ends, which may be most of a long paragraph.
        top = old.rfind(" ", 0, words.common_start(old, new)) + 1
        old, new, offset = old[top:], new[top:], offset + top
        same_end = words.common_start(old[::-1], new[::-1])
        tail = len(old) - found if (found := old.find(" ", len(old) - same_end)) >= 0 else 0
        old, new = old[: len(old) - tail], new[: len(new) - tail]
    if not budget.spend((len(old) + len(new)) // 6):
        return [Edit(offset, offset + len(old), new)]
    was, now = TOKEN.findall(old), TOKEN.findall(new)
    blocks: list[Block] = []
    for i, j, k, m in matching.changed(was, now, budget, (matching.unique, matching.shortest)):
        # Spaces that two rewritten words have in common are no text that was kept.
        if blocks and not (any(map(WORD.match, was[blocks[-1][1] : i])) and budget.spend(40)):
            i, _, k, _ = blocks.pop()
        blocks.append((i, j, k, m))
    offsets = [*accumulate(map(len, was), initial=offset)]
    return [Edit(offsets[i], offsets[j], "".join(now[k:m])) for i, j, k, m in blocks]


def _slid_down(old: str, found: list[Edit]) -> Iterator[Edit]:
    """Among equal lines an edit could stand at several places. Every writer's takes the last."""
    for edit, limit in zip(found, [*(e.start for e in found[1:]), len(old)], strict=False):
        start, end, new = edit
        run = new or old[start:end]
        if (start == end or not new) and run.startswith(START):
            rest = old[end:limit]
            if by := words.common_lines(run + rest, rest):
                edit = Edit(start + by, end + by, new and (new + rest)[by : by + len(new)])
        yield edit
