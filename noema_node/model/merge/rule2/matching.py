"""Match two lists of lines or words, within a budget of steps.

It is patience diff, and Myers' algorithm where no item is unique. Once the budget is spent, what
is left counts as replaced. So a result depends on its input alone, and never on a node's speed.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from noema_node.model.merge.rule2.words import HEADING, WORD

Pairs = list[tuple[int, int]]
# `old[i:j]` became `new[k:m]`.
Block = tuple[int, int, int, int]

_MOST_DIFFERENCES = 300


class Budget:
    def __init__(self, steps: int) -> None:
        self.left = steps

    def spend(self, steps: int) -> bool:
        """Whether there were that many. One large request does not starve the small ones."""
        is_enough = steps <= self.left
        self.left -= steps * is_enough
        return is_enough


Finder = Callable[[list[str], list[str], Budget], Pairs]


def changed(
    old: list[str], new: list[str], budget: Budget, finders: Sequence[Finder]
) -> list[Block]:
    """What differs, in order. The first finder that pairs any items divides a block there."""
    found, stack = [], [(0, len(old), 0, len(new))]
    while stack:
        i, j, k, m = stack.pop()
        while i < j and k < m and old[i] == new[k]:
            i, k = i + 1, k + 1
        while i < j and k < m and old[j - 1] == new[m - 1]:
            j, m = j - 1, m - 1
        pairs: Pairs = []
        if i < j and k < m and j - i + m - k > 2:
            for finder in finders:
                if budget.spend(j - i + m - k + 10) and (
                    pairs := finder(old[i:j], new[k:m], budget)
                ):
                    break
        if not pairs:
            found += [(i, j, k, m)] * (i < j or k < m)
            continue
        top, left = i, k
        for x, y in pairs:
            x, y = x + top, y + left
            if i < x or k < y:
                stack.append((i, x, k, y))
            if old[x] != new[y]:
                found.append((x, x + 1, y, y + 1))
            i, k = x + 1, y + 1
        stack.append((i, j, k, m))
    return sorted(found)


def _rising(pairs: Pairs) -> Pairs:
    """The most pairs that do not cross. They come sorted by their first item."""
    ends: list[int] = []
    chains: list[Any] = [None]
    for pair in pairs:
        length = bisect_left(ends, pair[1])
        ends[length : length + 1] = [pair[1]]
        chains[length + 1 : length + 2] = [(pair, chains[length])]
    found, chain = [], chains[-1]
    while chain:
        pair, chain = chain
        found.append(pair)
    return found[::-1]


def unique(old: list[str], new: list[str], _: Budget) -> Pairs:
    """Items that each side has once. A line that passes a heading has moved, not the heading."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: y for y, item in enumerate(new) if in_new[item] == 1}
    pairs = [
        (x, places[item]) for x, item in enumerate(old) if item in places and in_old[item] == 1
    ]
    if all(one[1] < other[1] for one, other in pairwise(pairs)):
        return pairs
    return _rising([pair for pair in pairs if HEADING.match(old[pair[0]])] or pairs)


def similar(old: list[str], new: list[str], budget: Budget) -> Pairs:
    """Lines that share most of their words, found by the words that no other line has."""
    if not budget.spend((sum(map(len, old)) + sum(map(len, new))) // 2):
        return []
    words = [[set(WORD.findall(line)) for line in side] for side in (old, new)]
    owners: list[dict[str, int]] = [{}, {}]
    for owner, side in zip(owners, words, strict=True):
        for number, line in enumerate(side):
            for word in line:
                owner[word] = -1 if word in owner else number
    votes = Counter((x, owners[1].get(word, -1)) for word, x in owners[0].items())
    partner, taken = dict[int, int](), set[int]()
    for x, y in sorted(votes, key=lambda pair: (-votes[pair], pair)):
        if min(x, y) >= 0 and x not in partner and y not in taken:
            one, other = words[0][x], words[1][y]
            if 2 * len(one & other) > min(len(one), len(other)):
                partner[x] = y
                taken.add(y)
    return _rising(sorted(partner.items()))


def shortest(old: list[str], new: list[str], budget: Budget) -> Pairs:
    """The equal items that the fewest insertions and deletions leave."""
    if set(old).isdisjoint(new):
        return []
    # For each diagonal, how far into `old` a path has come, and the equal runs on that path.
    reach: dict[int, tuple[int, Any]] = {1: (0, None)}
    for differences in range(_MOST_DIFFERENCES):
        steps = 0
        for diagonal in range(-differences, differences + 1, 2):
            if diagonal == -differences or (
                diagonal != differences and reach[diagonal - 1][0] < reach[diagonal + 1][0]
            ):
                start, runs = reach[diagonal + 1]
            else:
                start, runs = reach[diagonal - 1][0] + 1, reach[diagonal - 1][1]
            x = start
            while x < len(old) and x - diagonal < len(new) and old[x] == new[x - diagonal]:
                x += 1
            reach[diagonal] = x, (start, x, diagonal, runs) if x > start else runs
            if x >= len(old) and x - diagonal >= len(new):
                return _pairs_on(reach[diagonal][1])
            steps += 3 + x - start
            if steps > budget.left:
                budget.left = 0
                return []
        budget.spend(steps)
    return []


def _pairs_on(runs: Any) -> Pairs:
    found: Pairs = []
    while runs:
        start, end, diagonal, runs = runs
        found += ((x, x - diagonal) for x in reversed(range(start, end)))
    return found[::-1]
