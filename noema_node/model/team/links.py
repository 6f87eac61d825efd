"""Choose whom a member dials, so that a team of any size is connected with few links."""

from collections.abc import Collection

MOST_DIALLED = 4


def choose(own: str, reachable: Collection[str], turn: int) -> list[str]:
    """Members stand in a ring by id, and each dials those at the same four distances ahead.

    So each is also dialled by four, and an event needs few hops. The fourth distance changes with
    `turn`, so that any two members that alone can reach each other meet in the end.
    """
    ring = sorted({own, *reachable})
    size, place = len(ring), ring.index(own)
    distances = {1, round(size ** (1 / 3)), round(size ** (2 / 3)), 1 + turn % max(1, size - 1)}
    ahead = range(1, size) if size - 1 <= MOST_DIALLED else sorted(distances)
    return [ring[(place + distance) % size] for distance in ahead]
