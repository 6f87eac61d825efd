"""Lock a trace, so that only this cortex can change it."""

from noema_node.engine import edits, lookup, reads
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan
from noema_node.model import names
from noema_node.model.text import frontmatter
from noema_node.model.text.frontmatter import Bare
from noema_node.model.text.trace import Doc


def _is_attachment(engine: Engine, ref: str) -> bool:
    rescan.refresh(engine, ref)
    with engine.reading():
        return names.is_attachment_id(lookup.find(engine, ref, prefix=False).id)


def _set_on_attachment(engine: Engine, ref: str, locked: bool) -> str:
    """It has no frontmatter, so only its event says that it is locked."""
    with edits.changing(engine, ref) as (txn, row):
        doc, parents = reads.current(engine, row), row.shown.split()
        edits.require_allowed(txn, row.id, doc, parents)
        if locked != bool(row.locked_by):
            seen = row.diverged.split()
            txn.emit("update", row.id, doc, parents, seen, mtime=row.modified, locked=locked)
    return row.id


def lock(engine: Engine, ref: str) -> str:
    def how(doc: Doc) -> Doc:
        ours = frontmatter.split(doc.text).scalar("origin") == engine.settings.name
        marks = {"source_locked": Bare("true"), "locked_by": None if ours else engine.settings.name}
        return Doc(doc.area, doc.path, frontmatter.patch(doc.text, marks))

    if _is_attachment(engine, ref):
        return _set_on_attachment(engine, ref, True)
    return edits.change(engine, ref, how)


def unlock(engine: Engine, ref: str) -> str:
    if _is_attachment(engine, ref):
        return _set_on_attachment(engine, ref, False)
    return edits.set_keys(engine, ref, {"source_locked": None, "locked_by": None})
