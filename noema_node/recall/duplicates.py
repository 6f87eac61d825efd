"""Notice that a new trace says what an older one does, or decides the same matter anew."""

import re
from collections import Counter
from dataclasses import replace

from noema_node.engine import links, lookup, reads
from noema_node.engine.engine import Engine
from noema_node.engine.results import FullTrace
from noema_node.model import clock, names
from noema_node.model.text import frontmatter, index_words, terms
from noema_node.recall import project, relevance
from noema_node.recall.scope import Scope
from noema_node.store.index import postings, trace_rows
from noema_node.store.index.filters import Filter

_ALIKE = 0.75
_PROBES = 6
_REPLACEABLE = ("decision", "preference")
_MOST_COMPARED = 500
_CHANGE = re.compile(
    r"(?i)\b(?:moved|switched|migrated|replaced?|no longer|instead of|now uses?)\b"
)


def words(title: str, body: str) -> set[str]:
    return (
        set(index_words.pieces_of(index_words.normal(f"{title} {body[:20_000]}")))
        - terms.STOP_WORDS
    )


def are_alike(one: set[str], other: set[str]) -> bool:
    return len(one & other) >= _ALIKE * len(one | other)


def duplicate_of(engine: Engine, trace_id: str) -> str | None:
    """Candidates share the title or the longest words, which are as a rule the rarest."""
    with engine.reading():
        db, row = engine.db, trace_rows.row(engine.db, trace_id) or lookup.find(engine, trace_id)
        parts = frontmatter.split(trace_rows.text(db, row.n))
        mine = words(row.title, parts.body)
        votes = Counter(
            {r.n: _PROBES for r in links.labelled(engine, "name", names.fold_case(row.title), 3)}
        )
        hidden = engine.access.hidden(db)
        for word in sorted(mine, key=lambda word: (-len(word), word))[:_PROBES]:
            votes.update(postings.newest_traces_with(db, word, 50, hidden))
        del votes[row.n]
        likely = [n for n, count in votes.most_common(5) if 2 * count >= min(len(mine), _PROBES)]
        only = engine.access.readable(links.OUTSIDE_TRASH)
        replaced = reads.listed(engine, row, "supersedes")
        for other in trace_rows.numbered(db, likely, only):
            theirs = words(other.title, frontmatter.split(trace_rows.text(db, other.n)).body)
            if are_alike(mine, theirs) and other.id not in replaced:
                return other.id
    return None


def may_replace(engine: Engine, made: FullTrace) -> list[str]:
    """Current traces of its project on the same subject. They may well agree with it."""
    if made.type not in _REPLACEABLE and not _CHANGE.search(f"{made.title} {made.body[:300]}"):
        return []
    scope = Scope(engine.access, clock.now_ms(), project.normalise(made.project)).with_aliases(
        engine
    )
    with engine.reading():
        only = engine.access.listable(Filter(projects=scope.spellings(engine) or [""]))
        rows = [
            r
            for kind in _REPLACEABLE
            for r in trace_rows.newest(engine.db, replace(only, type=kind), _MOST_COMPARED)
        ]
        ids = {row.n: row.id for row in rows if row.id != made.id and not scope.lapse(row, False)}
        found = [
            ids[one.n]
            for one in relevance.relevant(engine.db, f"{made.title}\n{made.body[:300]}", ids)
        ]
        replaced = {*made.supersedes, *scope.successors(engine.db, found)}
    return [trace_id for trace_id in found if trace_id not in replaced][:3]
