"""Score passages. Each signal adds a named share, so that a score can be explained exactly."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from noema_node.engine.engine import Engine
from noema_node.model import clock, names
from noema_node.model.text import entities, periods, terms
from noema_node.recall import graph
from noema_node.recall.modes import Mode
from noema_node.recall.scope import Scope
from noema_node.store.index import postings, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.passage_slots import PASSAGE_BITS
from noema_node.store.index.trace_rows import TraceRow

# Shares of other scores. The benchmark's ablation shows what each is worth.
WEIGHTS = {
    "nearby": 0.45,
    "context": 0.8,
    "trace": 0.8,
    "title": 0.5,
    "whole_title": 4.0,
    "entities": 0.8,
    "opening": 0.7,
    "date": 2.0,
    "meaning": 0.5,
}
_AROUND = {-2: 0.7, -1: 1.0, 1: 0.6, 2: 0.6}
# A short turn needs those around it, and a paragraph of this many characters half as much.
_STANDS_ALONE = 330
# What happened on a day is often written down in the days after it.
_DAYS_BEFORE, _DAYS_AFTER = 2, 4
_TRACES = 40
_LOOKED_AT = 1000
_LINK_SEEDS = 3
_LINKS_EACH = 8
_HALF_LIFE_DAYS = 30
_GOTCHA_HALF_LIFE_DAYS = 90
_SLOT = (1 << PASSAGE_BITS) - 1

Shares = dict[str, float]


@dataclass
class Source:
    """A trace that may be shown. `gains` are scores that it has from elsewhere than its words."""

    row: TraceRow
    marks: list[str]
    gains: Shares = field(default_factory=dict)


@dataclass
class Passage:
    source: Source
    place: int
    text: str
    shares: Shares

    @property
    def score(self) -> float:
        return sum(self.shares.values())


def passages_of(engine: Engine, row: TraceRow) -> list[str]:
    """A trace with no body says all in its title, and has one empty passage."""
    return terms.passages(trace_rows.parts(engine.db, row.n).body) or [""]


class Ranking:
    """One query over one cortex. A passage that has every word once scores about 1."""

    def __init__(
        self,
        engine: Engine,
        query: str,
        scope: Scope,
        mode: Mode,
        files: Sequence[str],
        closeness: dict[int, float],
    ) -> None:
        self.closeness = {rowid: WEIGHTS["meaning"] * score for rowid, score in closeness.items()}
        self.engine, self.scope, self.mode = engine, scope, mode
        self.known, hidden = scope.access.known, scope.access.hidden(engine.db)
        among = None if scope.only == Filter() else {*trace_rows.numbers(engine.db, scope.only)}
        self.terms = postings.look_up_all(
            engine.db, query, hidden, self.known.readable(scope.only), among
        )
        self.mass = sum(term.weight for term in self.terms)
        self.period = periods.in_question(query, scope.now)
        self.entities = entities.named(f"on {query}")
        self.on_files = {n for file in files[:50] for n in graph.about_file(engine, file, hidden)}
        self.sources: dict[int, Source] = {}
        self.withheld: dict[str, str] = {}

    def run(self) -> list[Passage]:
        common = [term for term in self.terms if term.is_common]
        rough = self.rough_scores()
        order = sorted(rough, key=lambda n: (-rough[n], -n))[:_LOOKED_AT]
        for start in range(0, len(order), _TRACES):
            if len(self.sources) < _TRACES:
                self.add_sources({n: rough[n] for n in order[start : start + _TRACES]})
        self.follow_links(rough)
        for term in common:
            postings.complete(self.engine.db, term, self.sources)
        hits: dict[int, dict[int, float]] = defaultdict(dict)
        for rowid, score in self.matches().items():
            if rowid >> PASSAGE_BITS in self.sources:
                hits[rowid >> PASSAGE_BITS][rowid & _SLOT] = score
        return [p for n, source in self.sources.items() for p in self.score(source, hits[n])]

    def matches(self) -> dict[int, float]:
        """Each passage by its words and its meaning."""
        passages = postings.combined(self.terms)
        for rowid, score in self.closeness.items():
            passages[rowid] = passages.get(rowid, 0) + score
        return passages

    def is_sure_of(self, source: Source) -> bool:
        """Whether a trace has two of the query's words, or one that names something."""
        found = [term.word for term in self.terms if source.row.n in term.traces]
        return len(found) > 1 or bool({*found} & {*self.entities}) or "supersedes" in source.gains

    def rough_scores(self) -> dict[int, float]:
        """Each trace by its best passage and its title, to choose which are worth reading."""
        passages = self.matches()
        best: dict[int, float] = {}
        for rowid, score in passages.items():
            if rowid & _SLOT:
                score += passages.get(rowid & ~_SLOT, 0)
            best[rowid >> PASSAGE_BITS] = max(score, best.get(rowid >> PASSAGE_BITS, 0))
        if self.period:
            around = self.period._replace(end=self.period.end + _DAYS_AFTER * clock.DAY_MS)
            for n in best.keys() & trace_rows.numbers(self.engine.db, Filter(changed=around)):
                best[n] *= 1 + WEIGHTS["date"]
        for n in self.on_files if self.mode.files else ():
            best[n] = best.get(n, 0) * (1 + self.mode.files) + self.mode.files / 2
        return best

    def add_sources(self, scores: dict[int, float], gain: str = "", hops: int = 20) -> None:
        """Take in the traces that may be shown. A superseded one hands its score on."""
        rows = trace_rows.numbered(self.engine.db, scores, self.known.readable(self.scope.only))
        successors = self.scope.successors(self.engine.db, [row.id for row in rows])
        successor_scores: dict[int, float] = {}
        for row in rows:
            successor, score = successors.get(row.id), scores[row.n]
            if row.id.startswith(names.DIVERGENCE) and not self.shows_source_of(row):
                continue
            if reason := self.scope.why_withheld(row, successor is not None):
                self.withheld[row.id] = reason
            else:
                made = Source(row, self.scope.marks(row, successor is not None))
                gains = self.sources.setdefault(row.n, made).gains
                if gain:
                    gains[gain] = max(score, gains.get(gain, 0))
            if successor and reason in ("", "superseded"):
                successor_scores[successor.n] = score
        if successor_scores and hops:
            self.add_sources(successor_scores, "supersedes", hops - 1)

    def shows_source_of(self, divergence: TraceRow) -> bool:
        """Text that waits in a divergence is recalled only where its note would be."""
        row = trace_rows.row(self.engine.db, divergence.id.removeprefix(names.DIVERGENCE))
        if row is None or row.area != "active" or divergence.status:
            return False
        superseded = bool(self.scope.successors(self.engine.db, [row.id]))
        return not self.scope.why_withheld(row, superseded)

    def follow_links(self, rough: dict[int, float]) -> None:
        seeds = sorted(self.sources, key=lambda n: -rough.get(n, 0))[:_LINK_SEEDS]
        for n in seeds if self.mode.links else ():
            near = graph.adjacent(self.engine, self.sources[n].row, _LINKS_EACH, self.known)
            # A page that links to everything says little about any of it.
            share = rough.get(n, 0) * self.mode.links / max(1, len(near) - 1) ** 0.5
            self.add_sources({row.n: share for _, row in near}, "links")

    def score(self, source: Source, own: dict[int, float]) -> Iterator[Passage]:
        texts = passages_of(self.engine, source.row)
        title = own.pop(0, 0)
        # A title with the whole query says more than its words do. One with a part does not.
        title *= 1 + WEIGHTS["whole_title"] * min(1, title) ** 3
        best = max(own, key=own.__getitem__, default=1)
        lifts, covered = self.lifts(source.row), self.covered(source.row.n, own)
        # What a match says is often finished in the passages around it.
        slots = {slot + step for slot in own for step in (0, *_AROUND)}
        slots |= {1, 2, 3} if title or source.gains or not own else set()
        for slot in sorted(slots):
            if not 0 < slot <= len(texts):
                continue
            text, meaning = (
                texts[slot - 1],
                self.closeness.get(source.row.n << PASSAGE_BITS | slot, 0),
            )
            dependence = 1 / (1 + (len(text) / _STANDS_ALONE) ** 2)
            shares = {
                "words": own.get(slot, 0) - meaning,
                "meaning": meaning,
                "nearby": WEIGHTS["nearby"]
                * dependence
                * sum(share * own.get(slot + step, 0) for step, share in _AROUND.items()),
                "context": WEIGHTS["context"] * dependence * covered.get(slot, 0),
                "trace": WEIGHTS["trace"] * own.get(best, 0),
                "title": WEIGHTS["title"] * title,
            }
            if slot == best or not own:
                # They are shares of a passage's words, which count for its trace and context too.
                scale = 1 + WEIGHTS["trace"] + WEIGHTS["context"]
                shares |= {name: scale * gain for name, gain in source.gains.items()}
                if source.row.n in self.on_files:
                    shares["files"] = scale * self.mode.files / 2
            found = sum(shares.values())
            shares["entities"] = WEIGHTS["entities"] * self.mentions(text) * found
            # A note tends to say first what it is about, and a chat what was asked.
            shares["opening"] = WEIGHTS["opening"] * (slot == 1 and slot in own) * found
            found = sum(shares.values())
            for name, lift in lifts.items():
                shares[name] = shares.get(name, 0) + lift * found
            yield Passage(source, slot, text, {k: v for k, v in shares.items() if v})

    def covered(self, n: int, slots: Iterable[int]) -> dict[int, float]:
        """For each passage, the share of the query that is in it or within two passages of it."""
        found: dict[int, float] = defaultdict(float)
        for term in (term for term in self.terms if n in term.traces or term.is_common):
            having = [slot for slot in slots if n << PASSAGE_BITS | slot in term.scores]
            reach = {slot + step: 0.6 for slot in having for step in (-2, 2)}
            reach |= {slot + step: 1.0 for slot in having for step in (-1, 0, 1)}
            for slot, share in reach.items():
                found[slot] += share * term.weight / self.mass
        return found

    def nearness_in_time(self, row: TraceRow) -> float:
        """1 if a trace was made or changed in the period that the query names."""
        if not self.period:
            return 0
        start, end = self.period
        times = (clock.parse(time) or 0 for time in (row.created, row.updated))
        days = (max(0, (start - t) / _DAYS_BEFORE, (t - end) / _DAYS_AFTER) for t in times)
        return float(0.5 ** min(50, min(days) / clock.DAY_MS))

    def mentions(self, text: str) -> float:
        """Whether a passage is about what the query names: it opens with that name, or has that
        path or identifier exactly, which the word index sees only in pieces."""
        for entity in self.entities:
            if entity.istitle():
                if re.match(rf"\W*{re.escape(entity)}\b", text):
                    return 1
            elif entity in text:
                return 2
        return 0

    def lifts(self, row: TraceRow) -> Shares:
        mode, kinds = self.mode, (row.type, *(f"#{t.lower()}" for t in json.loads(row.tags)))
        fading = 0.5 ** (self.scope.age_days(row) / _GOTCHA_HALF_LIFE_DAYS)
        return {
            "date": WEIGHTS["date"] * round(self.nearness_in_time(row), 3),
            "project": mode.project * self.scope.owns(row),
            "files": mode.files * (row.n in self.on_files),
            "mode": max(
                mode.kinds.get(kind, 0) * (fading if kind == "#gotcha" else 1) for kind in kinds
            ),
            "recent": mode.recent * 0.5 ** (self.scope.age_days(row) / _HALF_LIFE_DAYS),
        }


def tally(withheld: Sequence[dict[str, str]]) -> dict[str, int]:
    return dict(Counter({i: why for one in withheld for i, why in one.items()}.values()))
