"""What an agent is told when a session starts: the last handoff, and the user's preferences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from noema_node.engine.engine import Engine
from noema_node.recall import cards, pack
from noema_node.recall.pack import Pack
from noema_node.recall.rank_passages import Passage
from noema_node.recall.scope import Scope

_START_TOKENS = 1200


def briefing(engines: Sequence[Engine], scope: Scope) -> Pack:
    handoff = _shortened(_card(engines, "handoff", scope))
    return pack.fit([*handoff, *_card(engines, "preferences", scope)], _START_TOKENS)


def _card(engines: Sequence[Engine], name: str, scope: Scope) -> Iterator[Passage]:
    """Outside a repository, no project's traces are offered unasked."""
    scope = replace(scope, project=scope.project or "no project")
    for engine in engines:
        yield from cards.passages(
            engine, name, scope if engine is engines[0] else scope.within(engine)
        )


def _shortened(passages: Iterator[Passage]) -> Iterator[Passage]:
    """A handoff leaves a third of the budget for preferences, and says if that has cut it."""
    room = _START_TOKENS * pack.CHARS_PER_TOKEN * 2 // 3
    for passage in passages:
        if (room := room - len(passage.text)) < 0:
            passage.source.marks.append("cut short: read the rest with get_trace")
            return
        yield passage
