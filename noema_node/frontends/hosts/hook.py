"""What Claude Code is told at the start of a session and with each prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from noema_node.api.cortex import Cortex
from noema_node.engine.engine import Engine
from noema_node.recall import cards, pack, project, query
from noema_node.recall.rank_passages import Passage
from noema_node.recall.scope import Scope

_START_TOKENS = 1200
_PROMPT_TOKENS = 400


def context(
    cortexes: Sequence[Cortex], event: str, message: dict[str, Any], ceiling: str | None
) -> str:
    for cortex in cortexes:
        cortex._rescanner.max_wait = 1
    engines = [cortex._current() for cortex in cortexes]
    scope = query.scope_for(
        engines[0], project.of(message.get("cwd") or ".", engines[0].root), ceiling
    )
    match event.lower().replace("-", "").replace("_", ""):
        case "sessionstart":
            handoff = _shortened(_card(engines, "handoff", scope))
            return pack.fit([*handoff, *_card(engines, "preferences", scope)], _START_TOKENS).text
        case "userpromptsubmit" | "prompt":
            prompt = str(message.get("prompt") or "")[:2000]
            # By words alone, because loading a model would delay every prompt by seconds.
            return query.recall(
                engines, prompt, scope, budget=_PROMPT_TOKENS, lexical=True, strict=True
            ).text
    return ""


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
