"""One run of promotion, graduation and distillation, and its undoing."""

from noema_node.curation import distil, tiers
from noema_node.engine import edits
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan
from noema_node.model import clock
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.log.event import new_ulid
from noema_node.model.results import Consolidation, TierChange
from noema_node.store.db import consolidation_runs, database
from noema_node.store.index import trace_rows


def _change(action: str, trace_id: str | None, reason: str, tier: str) -> TierChange:
    return {"action": action, "id": trace_id, "reason": reason, "tier": tier}


def run(engine: Engine, *, dry_run: bool = False, allow_remote: bool = False) -> Consolidation:
    """A step that fails is noted, and the others go on."""
    with engine.reading():
        if reason := engine.why_barred():
            raise NoemaError(f"Cannot consolidate: {reason}.")
    name, changes, notes = new_ulid()[-10:].lower(), [], []

    def remember(trace_id: str, was: str, became: str) -> None:
        with engine.locked():
            consolidation_runs.add_step(engine.db, name, trace_id, was, became)

    moves = tiers.proposals(engine)
    for done, move in enumerate(moves):
        engine.progress("Promoting", done, len(moves))
        try:
            if not dry_run:
                remember(move.id, move.was, move.tier)
                edits.set_keys(engine, move.id, {"tier": move.tier})
        except NoemaError as error:
            notes.append(f"{move.id} was skipped. {error}")
        else:
            action = "promote" if move.tier == "mid" else "graduate"
            changes.append(_change(action, move.id, move.reason, tier=move.tier))
    settings = engine.settings.consolidation
    try:
        url = settings.llm_enabled and distil.endpoint(
            engine, allow_remote or settings.allow_remote
        )
        for group in distil.groups(engine) if url else ():
            made = None if dry_run else distil.distil(engine, group, str(url))
            if made:
                remember(made, "", "mid")
            reason = f"{len(group.rows)} short traces share the {group.kind} {group.label}"
            changes.append(
                _change("distil", made, reason, "mid") | {"sources": [r.id for r in group.rows]}
            )
    except NoemaError as error:
        notes.append(f"Distillation was skipped: {str(error).rstrip('.')}.")
    if not dry_run:
        with engine.locked():
            database.set_meta(engine.db, "consolidated", str(clock.now_ms()))
    return {"run": name if changes and not dry_run else None, "changes": changes, "notes": notes}


def is_due(engine: Engine) -> bool:
    with engine.reading():
        last = int(database.get_meta(engine.db, "consolidated") or 0)
    return not 0 <= clock.now_ms() - last < engine.settings.consolidation.interval * 1000


def undo(engine: Engine, name: str) -> Consolidation:
    """A trace whose tier has changed since, or a summary that was accepted, is left alone."""
    changes, notes = [], []
    with engine.reading():
        steps = consolidation_runs.steps(engine.db, name)
    if not steps:
        raise NotFoundError(f"This node has no run {name!r}, or it was undone already.")
    # The run is kept until the end, so after a crash a second undo does what is left.
    for trace_id, was, became in steps:
        with rescan.writing_to(engine, trace_id):
            row = trace_rows.row(engine.db, trace_id)
            try:
                if row is None or row.tier != became or not (was or row.status):
                    raise NoemaError("It has changed since.")
                if was:
                    edits.set_keys(engine, trace_id, {"tier": None if was == "short" else was})
                else:
                    edits.move(engine, trace_id, "trash", ["active", "archive"])
            except NoemaError as error:
                notes.append(f"{trace_id} was skipped. {error}")
            else:
                action = "demote" if was else "trash"
                changes.append(_change(action, trace_id, f"undoes {name}", tier=was or became))
    with engine.locked():
        consolidation_runs.drop(engine.db, name)
    return {"run": None, "changes": changes, "notes": notes}
