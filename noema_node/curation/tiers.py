"""Move traces between the tiers short, mid and long: by hand, or by how they are used."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from noema_node.engine import edits, links, lookup
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.results import MemoryStats
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import Bare, Value
from noema_node.model.text.trace import TIERS
from noema_node.recall.scope import Scope
from noema_node.store.db import consolidation_runs, usage_counts
from noema_node.store.db.consolidation_runs import Candidate
from noema_node.store.db.event_log import EventLog
from noema_node.store.index import trace_rows
from noema_node.store.index.trace_rows import TraceRow

# What each use is worth, and the sum at which a short trace becomes mid.
_WORTH = {"reads": 1, "recalls": 0.5, "edits": 1, "links": 1.5}
_ENOUGH = 3
_VERSIONS_READ = 200


class Move(NamedTuple):
    id: str
    was: str
    tier: str
    reason: str


def shift(engine: Engine, ref: str, step: int, to: str | None) -> str:
    """One tier up or down, or to a named one. Promoting a trace also approves it."""
    with rescan.writing_to(engine, ref):
        row = lookup.find(engine, ref, prefix=False)
        now = TIERS.index(row.tier)
        wanted = TIERS.index(to) if to in TIERS else now + step
        if (to and to not in TIERS) or (wanted - now) * step <= 0 or not 0 <= wanted < len(TIERS):
            verb = "promoted" if step > 0 else "demoted"
            raise NoemaError(
                f"{row.id} is {row.tier}, and cannot be {verb} to {to or 'another tier'}."
            )
        keys: dict[str, Value | None] = {"tier": TIERS[wanted]}
        if step > 0 and not row.approved:
            keys["reviewed"] = Bare("true")
        return edits.set_keys(engine, row.id, keys)


def stats(engine: Engine) -> MemoryStats:
    with engine.reading():
        counts, (reads, recalls) = (
            trace_rows.count_by_tier(engine.db),
            usage_counts.totals(engine.db),
        )
    short, mid, long = (counts.get(tier, 0) for tier in TIERS)
    return {"short": short, "mid": mid, "long": long, "reads": reads, "recalls": recalls}


def current(engine: Engine, rows: list[TraceRow]) -> list[TraceRow]:
    """Those that are valid now, and that this cortex can change with no more ado."""
    scope, held = Scope(engine.access, clock.now_ms()), engine.files.held_files()
    superseded = scope.successors(engine.db, [row.id for row in rows])
    return [
        row
        for row in rows
        if not scope.why_withheld(row, row.id in superseded)
        and not (row.diverged or row.warning or row.type == "divergence" or row.path in held)
    ]


def proposals(engine: Engine) -> list[Move]:
    """Both passes look at the same moment, so that no trace climbs two tiers in one run."""
    with engine.reading() as log:
        found = {c.row.id: c for c in consolidation_runs.candidates(engine.db, engine.settings.id)}
        rows = current(engine, [candidate.row for candidate in found.values()])
        return [move for row in rows for move in _proposed_moves(engine, log, found[row.id])]


class _Past(NamedTuple):
    edits: list[int]
    was_demoted: bool
    first_seen: int


def _past(log: EventLog, row: TraceRow) -> _Past:
    """When its body changed, and whether it has ever stood higher than it does."""
    versions = sorted((v for v in log.versions(row.id) if v.live), key=lambda v: (v.depth, v.rank))
    edits, bodies, highest = [], list[str](), 0
    for version in versions[-_VERSIONS_READ:]:
        with suppress(MissingPayloadError):
            if doc := log.doc(version.event.hash):
                parts = frontmatter.split(doc.text)
                highest = max(highest, TIERS.index(trace.choice(parts, "tier", TIERS, "short")))
                edits += [version.event.time] * (bodies not in ([], [parts.body.strip()]))
                bodies = [parts.body.strip()]
    return _Past(edits, highest > TIERS.index(row.tier), versions[0].event.time)


def _proposed_moves(engine: Engine, log: EventLog, candidate: Candidate) -> Iterator[Move]:
    row = candidate.row
    past, now = _past(log, row), clock.now_ms()
    if past.was_demoted:
        return
    if row.tier == "short":
        sources = [
            *links.backlinks(engine, row, engine.access, 20),
            *links.labelled(engine, "derived_from", row.id, 20),
        ]
        link_count = len({source.id for source in sources if source.approved})
        uses = {
            "reads": candidate.reads,
            "recalls": candidate.recalls,
            "edits": len(past.edits),
            "links": link_count,
        }
        # A vault that was brought along is linked throughout, and promoting rewrites its files.
        is_used = names.is_dated_id(row.id) or sum(uses.values()) > link_count
        if is_used and sum(_WORTH[kind] * count for kind, count in uses.items()) >= _ENOUGH:
            yield Move(row.id, "short", "mid", ", ".join(f"{k}: {n}" for k, n in uses.items() if n))
        return
    rules = engine.settings.consolidation
    age = (now - (clock.parse(row.created) or now)) // clock.DAY_MS
    unmodified = now - [past.first_seen, *past.edits][-1] >= rules.min_age_days * clock.DAY_MS
    durable = age >= rules.min_age_days and candidate.reads >= rules.min_read_count
    # What a person prefers changes, and a long trace cannot.
    if durable and row.type != "preference" and (unmodified or not rules.require_unmodified):
        yield Move(
            row.id,
            "mid",
            "long",
            f"{age} days old, reads: {candidate.reads}" + ", unmodified" * unmodified,
        )
