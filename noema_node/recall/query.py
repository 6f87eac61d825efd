"""A recall from start to end, over one cortex or several."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from noema_node.engine.engine import Engine
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.text import periods
from noema_node.recall import handoffs, reranker, semantic_search
from noema_node.recall import project as projects
from noema_node.recall.modes import MODES
from noema_node.recall.pack import Pack, fit
from noema_node.recall.rank_passages import Passage, Ranking, tally
from noema_node.recall.scope import Scope
from noema_node.store.config.cortex_md import SearchSettings

# Passages that score under this share of the best would only fill the budget with noise.
_FLOOR = 0.15
_STRICT = 0.4
_HANDOFFS = 3


def scope_for(
    engine: Engine,
    project: str | None = None,
    max_sensitivity: str | None = None,
    as_of: str | None = None,
    history: bool = False,
) -> Scope:
    now = clock.parse(as_of, end_of_day=True) if as_of else clock.now_ms()
    if now is None:
        now = periods.of_option(as_of or "", clock.now_ms()).end - 1
    access = engine.access.for_model(max_sensitivity)
    scope = Scope(access, now, projects.normalise(project or ""), bool(as_of), history)
    return scope.with_aliases(engine)


def _reranked(
    settings: SearchSettings,
    query: str,
    best: list[Passage],
    every: list[Passage],
    warn: Callable[[str], None],
) -> list[Passage]:
    head, rest = best[: reranker.CANDIDATES], best[reranker.CANDIDATES :]
    # A reply means little without what it answers. Judged alone, passages ranked no better.
    before = {(id(p.source), p.place + 1): p.text for p in every}
    matches = [
        (p.score, before.get((id(p.source), p.place), p.source.row.title), p.text) for p in head
    ]
    order = reranker.reordered(settings, query, matches, warn)
    for index, score in order:
        if change := score - head[index].score:
            head[index].shares["rerank"] = change
    return [head[index] for index, _ in order] + rest


def recall(
    engines: Sequence[Engine],
    query: str,
    scope: Scope,
    *,
    mode: str = "default",
    budget: int | None = None,
    files: Sequence[str] = (),
    explain: bool = False,
    lexical: bool = False,
    strict: bool = False,
) -> Pack:
    """`strict` is for a recall that nobody asked for, where one shared word is no match."""
    if mode not in MODES:
        raise NoemaError(f"{mode!r} is not a mode. Use one of: {', '.join(MODES)}.")
    if budget is not None and budget < 1:
        raise NoemaError("The budget is a number of tokens, from 1 up.")
    passages: list[Passage] = []
    withheld, shown, notes = [], [], list[str]()
    settings, has_meaning = engines[0].settings.search, False
    for engine, here in scope.across(engines):
        closeness = (
            semantic_search.near(engine, query, here.access, notes.append)
            if engine.settings.search.enabled and not lexical
            else None
        )
        has_meaning |= engine is engines[0] and closeness is not None
        with engine.reading():
            ranking = Ranking(engine, query, here, MODES[mode], files, closeness or {})
            passages += [p for p in ranking.run() if not strict or ranking.is_sure_of(p.source)]
        withheld.append(ranking.withheld)
        shown.append({source.row.id for source in ranking.sources.values()})
    scored = sorted(((passage.score, passage) for passage in passages), key=lambda pair: -pair[0])
    floor = max(_STRICT * strict, _FLOOR * scored[0][0]) if scored else 0
    best, budget = [p for score, p in scored if score >= floor], budget or MODES[mode].budget
    if settings.rerank and has_meaning and not strict:
        best = _reranked(settings, query, best, passages, notes.append)
    if handoffs.are_asked_for(query):
        latest = handoffs.current(engines, scope)[:_HANDOFFS]
        room = budget * 2 // 3
        best[:0] = [p for engine, source in latest for p in handoffs.whole(engine, source, room)]
    pack = fit(best, budget, explain, query)
    if scored and scored[0][0] >= floor and not pack.items:
        notes.append("There are matches, but none fits the budget. Give a larger one.")
    for engine, trace_ids in zip(engines, shown, strict=True):
        engine.count_uses(recalls=trace_ids.intersection(item["id"] for item in pack.items))
    return replace(pack, withheld=tally(withheld), notes=notes)
