"""Where earlier sessions left off."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from noema_node import lazy
from noema_node.engine import reads
from noema_node.engine.engine import Engine
from noema_node.model.text import frontmatter, tokens, trace
from noema_node.recall import cards, pack, project
from noema_node.recall.rank_passages import Passage, Source, passages_of
from noema_node.recall.scope import Scope
from noema_node.store.index.trace_rows import TraceRow

TAG = "handoff"
# The frontmatter key with a hash of each line that capture wrote. Any other line is someone's edit.
WRITTEN = "captured"
# The question has to end here, or "what am I doing wrong" would be one.
_END = (
    r"(?: (?:here|again|before|earlier|yesterday|today|recently|lately|now|last(?: \w+)?"
    r"|on \w+day|this (?:morning|week)|(?:in|on|with) (?:this|the) (?:project|repo\w*|branch)))*"
    r"\s*(?:[?.!,;\n]|$)"
)
_ASKING = lazy.pattern(
    r"(?i)\b(?:(?:what|where) (?:was|were|had|have|am|are) (?:i|we)(?: been)?(?: last| just)?"
    rf"(?: work(?:ing|ed) on| doing| done| up to| at)?{_END}"
    r"|what did (?:i|we) (?:do|work on) (?:last|yesterday)"
    rf"|(?:i|we) (?:left|leave) off(?! (?:the|an?)\b)|where did (?:i|we) stop{_END}"
    r"|(?:last|previous) session(?! \w)|catch me up|(?:last|latest|recent) hand-?offs?)"
)
_OTHER_BRANCHES = 3
_MOST = 100
# For so long, a handoff with work in it comes before newer ones that have none.
_RECENT_DAYS = 7


class Kind(NamedTuple):
    """One that was written on purpose counts as one that changed files."""

    branch: str
    changed_files: bool
    is_open: bool

    @property
    def has_work(self) -> bool:
        return self.changed_files or self.is_open


def are_asked_for(text: str) -> bool:
    """Such a question shares no word with its answer."""
    return bool(_ASKING.search(text[:300]))


def parts_of(engine: Engine, row: TraceRow) -> frontmatter.Parts:
    with engine.reading():
        return frontmatter.split(reads.current(engine, row).text)


def kind_of(parts: frontmatter.Parts) -> Kind:
    changed = bool(trace.listed(parts, "files")) or not parts.scalar(WRITTEN)
    return Kind(parts.scalar("branch"), changed, "## Open" in trace.body(parts).splitlines())


def _newest(engines: Sequence[Engine], scope: Scope) -> list[tuple[Engine, Source, Kind]]:
    """One with no project is not known to be about this folder. Of two copies, the newer counts."""
    found = [
        (engine, source)
        for engine, here in scope.across(engines)
        for source in cards.sources(engine, TAG, here)
        if here.owns(source.row) or project.is_nowhere(scope.project)
    ]
    found.reverse()
    found.sort(key=lambda one: (one[1].row.updated, one[0] is not engines[0], one[1].row.changed))
    unique = {source.row.id: (engine, source) for engine, source in found}
    newest = [one for one in reversed(found) if unique[one[1].row.id][1] is one[1]][:_MOST]
    return [(engine, source, kind_of(parts_of(engine, source.row))) for engine, source in newest]


def _age(scope: Scope, source: Source, kind: Kind) -> float:
    return scope.age_days(source.row) - _RECENT_DAYS * kind.has_work


def current(engines: Sequence[Engine], scope: Scope) -> list[tuple[Engine, Source]]:
    """The newest first, except that a session which only talked does not hide recent work."""
    found = sorted(_newest(engines, scope), key=lambda one: _age(scope, *one[1:]))
    return [(engine, source) for engine, source, _ in found]


def whole(engine: Engine, source: Source, room: int) -> Iterator[Passage]:
    """Its passages within so many tokens. The heading says if that has cut it."""
    with engine.reading():
        texts = passages_of(engine, source.row)
    used = tokens.Size()
    for place, text in enumerate(texts, 1):
        if (used := used.plus(tokens.size(text))).tokens > room:
            source.marks.append("cut short: read the rest with get_trace")
            start = place == 1 and tokens.shortened(text, lambda cut: tokens.estimate(cut) <= room)
            yield from [Passage(source, place, start, {})] if start else ()
            return
        yield Passage(source, place, text, {})


def for_branch(engines: Sequence[Engine], scope: Scope, branch: str, room: int) -> list[Passage]:
    """Where this branch's work stands, and one line on the handoff of each other branch.

    If the sessions since the last change of files changed nothing, that one is given too.
    """
    newest = _newest(engines, scope)
    branches: dict[str, list[tuple[Engine, Source, Kind]]] = {}
    for one in sorted(newest, key=lambda one: _age(scope, *one[1:])):
        name = one[2].branch or branch
        one[1].marks += [f"branch {pack.one_line(name, 60)}"] * (name != branch)
        branches.setdefault(name, []).append(one)
    if not branches:
        return []
    first, *rest = own = branches.pop(branch if branch in branches else next(iter(branches)))
    oldest = scope.age_days(first[1].row) + _RECENT_DAYS
    changed = [one for one in rest if one[2].changed_files and scope.age_days(one[1].row) < oldest]
    full = [first] if first[2].changed_files else [first, *changed[:1]]
    latest = next(one for one in newest if one in own)
    others = [found[0] for found in branches.values()][:_OTHER_BRANCHES]
    passages = [p for engine, source, _ in full for p in whole(engine, source, room // len(full))]
    for engine, source, _ in [latest] * (latest not in full) + others:
        for opening in islice(whole(engine, source, 1000), 1):
            passages.append(replace(opening, text=pack.one_line(opening.text, 140)))
    return passages
