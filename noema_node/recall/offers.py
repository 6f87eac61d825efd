"""What an agent is given unasked: when its session starts, and with a prompt.

That is this project's memory and the user's general preferences. The rest of a vault is offered
only from folders or cortexes that the user has named.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.recall import cards, handoffs, pack, project, relevance, semantic_search
from noema_node.recall.pack import Pack
from noema_node.recall.rank_passages import Passage, Source, passages_of
from noema_node.recall.scope import Scope
from noema_node.store.config import hook_sessions
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter

_START_TOKENS = 1200
_PROMPT_TOKENS = 400
_MOST_TRACES = 3
_PART = "offered"


def _in_one_project(scope: Scope) -> Scope:
    """Outside a project, no project's traces are offered."""
    return replace(scope, project=scope.project or project.NONE)


def _given(engine: Engine, session: str | None) -> dict[str, str]:
    """The version of each trace that a session has in its context."""
    return hook_sessions.read(engine.root, session, _PART) if session else {}


def _is_news(passage: Passage, given: dict[str, str]) -> bool:
    """A session's own handoff changes with every turn, so a handoff is given only once."""
    row = passage.source.row
    return row.id not in given or (given[row.id] != row.digest and not _is_handoff(passage.source))


def _is_handoff(source: Source) -> bool:
    return "handoff" in map(str.lower, json.loads(source.row.tags))


def _give(
    engine: Engine, passages: list[Passage], budget: int, session: str | None, given: dict[str, str]
) -> Pack:
    made = pack.fit((passage for passage in passages if _is_news(passage, given)), budget)
    if session:
        digests = {passage.source.row.id: passage.source.row.digest for passage in passages}
        now = given | {item["id"]: digests[item["id"]] for item in made.items}
        if now != _given(engine, session):
            hook_sessions.write(engine.root, session, _PART, now)
    return made


def briefing(
    engines: Sequence[Engine], scope: Scope, branch: str, session: str | None, resumed: bool
) -> Pack:
    """A handoff leaves a third of the budget for preferences."""
    scope, room = _in_one_project(scope), _START_TOKENS * 2 // 3
    passages = handoffs.for_branch(engines, scope, branch, room)
    for engine, here in scope.across(engines):
        passages += cards.passages(engine, "preferences", here)
    given = _given(engines[0], session) if resumed else {}
    return _give(engines[0], passages, _START_TOKENS, session, given)


def offer(
    engines: Sequence[Engine], scope: Scope, prompt: str, session: str | None, explain: bool = False
) -> Pack:
    scope, passages = _in_one_project(scope), list[Passage]()
    why: dict[str, dict[str, float]] = {}
    for engine, here in scope.across(engines):
        is_named = engine is not engines[0] or here.access.folders is not None
        among, cosines = _candidates(engine, here, is_named), {}
        if engine.settings.search.in_hooks and among and prompt.strip():
            short = relevance.shortened(prompt)
            cosines = semantic_search.cosines(engine, short, here.access, among)
        with engine.reading():
            found = relevance.relevant(engine.db, prompt, among, cosines)
            passages += _passages(engine, here, {one.n: one for one in found[:20]}, among)
            if explain and found:
                words = relevance.reasons(engine.db, prompt, among)
                rows = trace_rows.numbered(engine.db, [one.n for one in found[:20]], Filter())
                why |= {row.id: words[row.n] for row in rows}
    passages.sort(key=lambda passage: -passage.score)
    best = [*dict.fromkeys(passage.source.row.id for passage in passages)][:_MOST_TRACES]
    passages = [passage for passage in passages if passage.source.row.id in best]
    if handoffs.are_asked_for(prompt):
        for engine, source in handoffs.current(engines, scope)[:1]:
            passages += handoffs.whole(engine, source, _PROMPT_TOKENS * 3 // 4)
    made = _give(engines[0], passages, _PROMPT_TOKENS, session, _given(engines[0], session))
    for item in made.items if explain else ():
        item["explain"] = why.get(item["id"], {})
    for engine in engines if made.items else ():
        engine.count_uses(recalls=[item["id"] for item in made.items])
    return made


def _candidates(engine: Engine, scope: Scope, is_named: bool) -> set[int]:
    with engine.reading():
        general = Filter(type=None if is_named else "preference", statuses=[""], projects=[""])
        own = Filter(statuses=[""], projects=scope.spellings(engine))
        kinds = map(scope.access.readable, (general, own))
        among = {n for only in kinds for n in trace_rows.numbers(engine.db, only)}
        # A handoff repeats a session's words, and would match every prompt that goes on with it.
        return among - {*trace_rows.numbers(engine.db, Filter(tags=["handoff"]))}


def _passages(
    engine: Engine, scope: Scope, found: dict[int, relevance.Relevant], among: set[int]
) -> Iterator[Passage]:
    """The best passage of each trace and its opening. One that is superseded gives way."""
    rows = trace_rows.numbered(engine.db, found, Filter())
    successors = scope.successors(engine.db, [row.id for row in rows])
    for matched in (row for row in rows if not row.id.startswith(names.DIVERGENCE)):
        row = successors.get(matched.id, matched)
        is_superseded = row is not matched and bool(scope.successors(engine.db, [row.id]))
        if row.n in among and not scope.why_withheld(row, is_superseded):
            source, texts = Source(row, scope.marks(row, False)), passages_of(engine, row)
            _, score, slots = found[matched.n]
            for rank, slot in enumerate([*dict.fromkeys([*slots[: row is matched], 1, 2])]):
                if slot <= len(texts):
                    yield Passage(source, slot, texts[slot - 1], {"words": score / (1 + rank)})
