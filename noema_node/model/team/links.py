"""Choose whom a member dials, so that a team of any size is connected with few links."""

from collections.abc import Collection

DIALLED = 3
_SMALL_TEAM = 5


def choose(own: str, reachable: Collection[str], turn: int) -> list[str]:
    """Members stand in a ring by id, and each dials those at the same three distances ahead.

    So each is also dialled by three, and an event needs few hops. The third distance changes with
    `turn`, so that any two members that alone can reach each other meet in the end. A small team
    dials everyone.
    """
    ring = sorted({own, *reachable})
    size, place = len(ring), ring.index(own)
    distances = {1, round(size**0.5), 1 + turn % max(1, size - 1)}
    ahead = range(1, size) if size <= _SMALL_TEAM else sorted(distances)
    return [ring[(place + distance) % size] for distance in ahead]
