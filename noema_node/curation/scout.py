"""The built-in worker: propose writing up a problem that was fixed, and whose fix was verified."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from noema_node.engine import links, reads
from noema_node.engine.engine import Engine
from noema_node.importers import drafts
from noema_node.importers.drafts import Draft, Evidence
from noema_node.model import clock
from noema_node.recall.scope import Scope
from noema_node.store.index.trace_rows import TraceRow

MOST = 5
_CHAIN = ("problem", "solution", "verification")


def _chains(engine: Engine) -> Iterator[list[TraceRow]]:
    """An imported gotcha is a whole chain. So are claims of three kinds about one session."""

    def tagged(tag: str, source: str) -> list[TraceRow]:
        rows = [row for row in links.labelled(engine, "tag", tag) if row.source == source]
        scope = Scope(engine.access.for_model(), clock.now_ms())
        superseded = scope.successors(engine.db, [row.id for row in rows])
        return [
            row
            for row in rows
            if row.status in ("", "pending")
            and row.id not in superseded
            and scope.access.may_read(row)
        ]

    yield from ([row] for row in tagged("gotcha", "import:transcript"))
    sessions: dict[str, dict[str, TraceRow]] = defaultdict(dict)
    for row in tagged("claim", "claim"):
        for kind in set(json.loads(row.tags)).intersection(_CHAIN):
            sessions[" ".join(reads.listed(engine, row, "derived_from"))].setdefault(kind, row)
    yield from ([found[kind] for kind in _CHAIN] for found in sessions.values() if len(found) == 3)


def ideas(engine: Engine) -> list[Draft]:
    """The hardest won come first. An idea is known by its problem, whichever session met it."""
    found: dict[str, Draft] = {}
    cited: set[str] = set()
    with engine.reading():
        earlier = links.labelled(engine, "tag", "idea")
        room = MOST - sum(
            (row.status, row.source) == ("pending", "worker:scout") for row in earlier
        )
        for idea in earlier:
            cited.update(reads.listed(engine, idea, "evidence")[:1])
        for chain in _chains(engine):
            first, problem = chain[0], chain[0].title.removeprefix("Fixed: ")
            evidence = [
                *dict.fromkeys(
                    line for row in chain for line in reads.listed(engine, row, "evidence")
                )
            ]
            bodies = "\n".join(reads.get(engine, row.id).body for row in chain)
            draft = Draft(
                [re.sub(r"[\W\d_]+", " ", problem.lower()).strip()],
                "idea",
                f"Write up: {problem}",
                "intent",
                f"This was hit, fixed and verified, and may be worth writing up.\n\n{bodies}",
                "",
                drafts.inherited(first)
                | {"tags": ["idea"], "derived_from": [row.id for row in chain]},
                [*map(Evidence.read, evidence)],
                reads.listed(engine, first, "evidence_from"),
            )
            if evidence and evidence[0] not in cited and not drafts.relatives(engine, draft):
                cited.add(evidence[0])
                found.setdefault(draft.family, draft)
    return sorted(found.values(), key=lambda draft: (-len(draft.evidence), draft.id))[
        : max(0, room)
    ]
