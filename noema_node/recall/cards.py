"""Cards: fixed views of what is current, computed on demand and rendered as packs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from noema_node.engine import reads
from noema_node.engine.engine import Engine
from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.text import frontmatter
from noema_node.recall import pack
from noema_node.recall.pack import Pack
from noema_node.recall.rank_passages import Passage, Source, passages_of
from noema_node.recall.scope import Scope
from noema_node.store.index import search, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow


class Card(NamedTuple):
    kinds: Sequence[Filter]
    stale_days: int = 180
    most: int = 100


CARDS = {
    "workspace": Card([Filter(type=kind) for kind in ("context", "decision", "fact")]),
    "subject": Card([]),
    "preferences": Card([Filter(type="preference")], 365),
    "open-questions": Card(
        [Filter(tags=["question"]), Filter(tags=["open-question"]), Filter(type="intent")], 60
    ),
    "gotchas": Card([Filter(tags=["gotcha"])], 90),
    "procedures": Card([Filter(type="skill")]),
    "handoff": Card([Filter(tags=["handoff"])], 14, 1),
}
_SAYING = r"(?im)^[#*\- ]*(?:{})[*:?]*\s*(.+(?:\n[-*] .+)*)"
_WHEN = {
    "When to use": (("when", "use_when", "description"), r"when to use|use (?:this |it )?when"),
    "When not to use": (
        ("when_not", "avoid_when"),
        r"when not to use|(?:do not|don't) use(?: this| it)? when|avoid when",
    ),
}


def _rows(engine: Engine, name: str, subject: str, scope: Scope) -> list[TraceRow]:
    known, asked = scope.access.known, scope.only
    if name != "subject":
        kinds = (
            known.readable(replace(kind, under=asked.under, changed=asked.changed))
            for kind in CARDS[name].kinds
        )
        rows = [row for only in kinds for row in trace_rows.newest(engine.db, only, 500)]
        return [*{row.id: row for row in rows}.values()]
    if not subject.strip():
        raise NoemaError("Name the subject, as in `noema card subject Postgres`.")
    only, hidden = known.readable(Filter()), known.hidden(engine.db)
    found = [row for row, *_ in search.search(engine.db, f'"{subject}"', only, 100, hidden)]
    return [row for row in found if not row.id.startswith(names.DIVERGENCE)]


def _usage(engine: Engine, row: TraceRow, texts: list[str]) -> list[str]:
    """A procedure leads with when to use it and when not."""
    parts, lead, rest = frontmatter.split(reads.current(engine, row).text), [], [*texts]
    for label, (keys, phrase) in _WHEN.items():
        said = next(filter(None, map(parts.scalar, keys)), "")
        for place, text in enumerate(rest):
            if not said and (found := re.search(_SAYING.format(phrase), text)):
                said, rest[place] = found[1], (text[: found.start()] + text[found.end() :]).strip()
        lead.append(f"{label}: {' '.join(said.split()) or 'not stated'}")
    return ["\n".join(lead), *filter(None, rest)]


def passages(engine: Engine, name: str, scope: Scope, subject: str = "") -> list[Passage]:
    """The project's traces come first, then the newest, and all openings before the rest."""
    if name not in CARDS:
        raise NoemaError(f"{name!r} is not a card. Use one of: {', '.join(CARDS)}.")
    with engine.reading():
        return sorted(
            _gather(engine, name, scope, subject), key=lambda passage: passage.shares["order"]
        )


def sources(engine: Engine, name: str, scope: Scope, subject: str = "") -> Iterator[Source]:
    """The card's traces that may be shown: the project's first, and then the newest."""
    with engine.reading():
        rows = _rows(engine, name, subject, scope)
        superseded = scope.successors(engine.db, [row.id for row in rows])
    rows = [row for row in rows if not scope.why_withheld(row, row.id in superseded)]
    for row in sorted(rows, key=lambda row: not scope.owns(row)):
        marks = [mark for mark in scope.marks(row, False) if mark != "old"]
        yield Source(row, marks + ["stale"] * (scope.age_days(row) > CARDS[name].stale_days))


def _gather(engine: Engine, name: str, scope: Scope, subject: str) -> Iterator[Passage]:
    for source in islice(sources(engine, name, scope, subject), CARDS[name].most):
        row = source.row
        texts = passages_of(engine, row)[:200]
        texts = _usage(engine, row, texts) if name == "procedures" else texts
        chosen = [pair for pair in enumerate(texts) if subject.casefold() in pair[1].casefold()]
        for order, (place, text) in enumerate(chosen or enumerate(texts)):
            yield Passage(source, place, text, {"order": order})


def card(engine: Engine, name: str, scope: Scope, subject: str, budget: int) -> Pack:
    return pack.fit(passages(engine, name, scope, subject), budget)
