"""What Claude Code is told at the start of a session and with each prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from noema_node.api.cortex import Cortex
from noema_node.engine.engine import Core
from noema_node.recall import cards, pack, project, query
from noema_node.recall.rank_passages import Passage
from noema_node.recall.scope import Scope

_START_TOKENS = 1200
_PROMPT_TOKENS = 400


def context(
    cortexes: Sequence[Cortex], event: str, message: dict[str, Any], ceiling: str | None
) -> str:
    for cortex in cortexes:
        cortex._lookout.patience = 1
    cores = [cortex._current() for cortex in cortexes]
    scope = query.scope_for(cores[0], project.of(message.get("cwd") or ".", cores[0].root), ceiling)
    match event.lower().replace("-", "").replace("_", ""):
        case "sessionstart":
            handoff = _shortened(_card(cores, "handoff", scope))
            return pack.fit([*handoff, *_card(cores, "preferences", scope)], _START_TOKENS).text
        case "userpromptsubmit" | "prompt":
            prompt = str(message.get("prompt") or "")[:2000]
            # By words alone, because loading a model would delay every prompt by seconds.
            return query.recall(
                cores, prompt, scope, budget=_PROMPT_TOKENS, lexical=True, strict=True
            ).text
    return ""


def _card(cores: Sequence[Core], name: str, scope: Scope) -> Iterator[Passage]:
    """Outside a repository, no project's traces are offered unasked."""
    scope = replace(scope, project=scope.project or "no project")
    for core in cores:
        yield from cards.passages(core, name, scope if core is cores[0] else scope.within(core))


def _shortened(passages: Iterator[Passage]) -> Iterator[Passage]:
    """A handoff leaves a third of the budget for preferences, and says if that has cut it."""
    room = _START_TOKENS * pack.CHARS_PER_TOKEN * 2 // 3
    for passage in passages:
        if (room := room - len(passage.text)) < 0:
            passage.source.marks.append("cut short: read the rest with get_trace")
            return
        yield passage
