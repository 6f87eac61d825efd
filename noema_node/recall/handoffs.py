"""Where earlier sessions left off."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from noema_node.engine import reads
from noema_node.engine.engine import Engine
from noema_node.model.text import frontmatter
from noema_node.recall import cards, pack, project
from noema_node.recall.rank_passages import Passage, Source, passages_of
from noema_node.recall.scope import Scope
from noema_node.store.index.trace_rows import TraceRow

_ASKING = re.compile(
    r"(?i)\b(?:(?:what|where) (?:was|were|had|have|am|are) (?:i|we) (?:been )?(?:last |just )?"
    r"(?:work|do|up to|at\b|\W*$)|what did (?:i|we) (?:do|work on) (?:last|yesterday)"
    r"|(?:i|we) (?:left|leave) off|where did (?:i|we) stop|(?:last|previous) session(?! \w)"
    r"|catch me up|(?:last|latest|recent) hand-?offs?)"
)
_OTHER_BRANCHES = 3


def are_asked_for(text: str) -> bool:
    """Such a question shares no word with its answer."""
    return bool(_ASKING.search(text[:300]))


def current(engines: Sequence[Engine], scope: Scope) -> list[tuple[Engine, Source]]:
    """The newest first. One with no project is not known to be about this repository."""
    found = [
        (engine, source)
        for engine, here in scope.across(engines)
        for source in cards.sources(engine, "handoff", here)
        if here.owns(source.row) or not project.is_repository(scope.project)
    ]
    return sorted(found, key=lambda pair: (pair[1].row.updated, pair[1].row.changed), reverse=True)


def _branch(engine: Engine, row: TraceRow) -> str:
    with engine.reading():
        return frontmatter.split(reads.current(engine, row).text).scalar("branch")


def whole(engine: Engine, source: Source, room: int) -> Iterator[Passage]:
    """Its passages within so many characters. The heading says if that has cut it."""
    with engine.reading():
        texts = passages_of(engine, source.row)
    for place, text in enumerate(texts, 1):
        if (room := room - len(text)) < 0:
            source.marks.append("cut short: read the rest with get_trace")
            return
        yield Passage(source, place, text, {})


def for_branch(engines: Sequence[Engine], scope: Scope, branch: str, room: int) -> list[Passage]:
    """The newest handoff of this branch, and one line on that of each other branch."""
    newest: dict[str, tuple[Engine, Source]] = {}
    for engine, source in current(engines, scope)[:100]:
        newest.setdefault(_branch(engine, source.row) or branch, (engine, source))
    first = branch if branch in newest else next(iter(newest), "")
    for name, (_, source) in newest.items():
        source.marks += [f"branch {pack.one_line(name, 60)}"] * (name != branch)
    found = [*whole(*newest.pop(first), room)] if newest else []
    for engine, source in [*newest.values()][:_OTHER_BRANCHES]:
        opening = next(whole(engine, source, 1000))
        found.append(replace(opening, text=pack.one_line(opening.text, 140)))
    return found
