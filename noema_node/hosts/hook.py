"""What Claude Code is told at the start of a session and with each prompt."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..api import Cortex
from ..cortex.core import Core
from ..recall import pack, project, query
from ..recall.rank import Passage, Source, passages_of
from ..recall.scope import Scope
from ..store import search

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
            handoff = _shortened(_newest(cores, scope, search.Filter(tags=["handoff"]), 1))
            preferences = _newest(cores, scope, search.Filter(type="preference"), 50)
            # Every preference's first passage comes before any one's second.
            ordered = sorted(preferences, key=lambda passage: passage.place)
            return pack.fit([*handoff, *ordered], _START_TOKENS).text
        case "userpromptsubmit" | "prompt":
            prompt = str(message.get("prompt") or "")[:2000]
            # By words alone, because loading a model would delay every prompt by seconds.
            return query.recall(
                cores, prompt, scope, budget=_PROMPT_TOKENS, lexical=True, strict=True
            ).text
    return ""


def _shortened(passages: Iterator[Passage]) -> Iterator[Passage]:
    """A handoff leaves a third of the budget for preferences, and says if that has cut it."""
    room = _START_TOKENS * pack.CHARS_PER_TOKEN * 2 // 3
    for passage in passages:
        if (room := room - len(passage.text)) < 0:
            passage.source.marks.append("cut short: read the rest with get_trace")
            return
        yield passage


def _newest(
    cores: Sequence[Core], given: Scope, only: search.Filter, most: int
) -> Iterator[Passage]:
    """The project's own traces come first, and then those of no project."""
    for core in cores:
        scope = given if core is cores[0] else given.within(core)
        with core.reading():
            rows = search.listing(core.db, only, 500)
            superseded = scope.successors(core.db, [row["id"] for row in rows])
            rows = [row for row in rows if not scope.objection(row, row["id"] in superseded)]
            rows = [row for row in rows if not row["project"] or scope.owns(row)]
            for row in sorted(rows, key=lambda row: not scope.owns(row))[:most]:
                source = Source(row, scope.marks(row, False))
                for place, text in enumerate(passages_of(core, row)):
                    yield Passage(source, place, text, {})
