"""List the attachments, and the files that do not sync with the reason for each."""

from noema_node.engine.engine import Engine
from noema_node.engine.files import rules
from noema_node.engine.files.scan import EVERYWHERE
from noema_node.model import clock, names
from noema_node.model.ignore_rules import MARKER
from noema_node.model.results import Attachment, Files, Problem
from noema_node.store.index import trace_rows


def _problems(reasons: dict[str, str]) -> list[Problem]:
    return [{"path": path, "reason": reason} for path, reason in sorted(reasons.items())]


def put_off(engine: Engine, kind: str) -> dict[str, str]:
    """The files in the log that are not written here for one kind of reason."""
    found = engine.files.put_off(kind)
    return {row.path: found[i].reason for i, row in trace_rows.rows(engine.db, found).items()}


def skipped(engine: Engine) -> list[Problem]:
    """Files that some node has and another lacks, because of a setting or a limit here."""
    return _problems(put_off(engine, "skipped") | engine.files.skipped(EVERYWHERE))


def files(engine: Engine) -> Files:
    listing = rules.listing(engine).look(EVERYWHERE)
    with engine.reading():
        ignored = put_off(engine, "ignored") | {
            names.printable(path): why
            for path, (kind, why) in listing.left_out.items()
            if kind == "ignored" and not path.startswith(names.join("active", MARKER))
        }
        held, waits = (
            engine.files.held_files(),
            engine.files.put_off("", "waiting", "skipped", "ignored"),
        )
        found: list[Attachment] = []
        for row in trace_rows.attachments(engine.db):
            left_out = listing.rules.of_file(row.path, row.size)
            if row.area == "trash":
                state = "trashed"
            elif row.id in waits:
                state = waits[row.id].kind or "waiting"
            else:
                state = left_out.kind if left_out else "held" if row.path in held else "here"
            modified = clock.to_iso(row.modified)
            found.append(
                Attachment(id=row.id, path=row.path, size=row.size, modified=modified, state=state)
            )
        return {
            "enabled": engine.settings.files.enabled,
            "files": found,
            "skipped": skipped(engine),
            "ignored": _problems(ignored),
        }
