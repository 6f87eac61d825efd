"""Lock a trace, so that only this cortex can change it."""

from noema_node.engine import edits
from noema_node.engine.engine import Engine
from noema_node.model.text import frontmatter
from noema_node.model.text.frontmatter import Bare
from noema_node.model.text.trace import Doc


def lock(engine: Engine, ref: str) -> str:
    def how(doc: Doc) -> Doc:
        ours = frontmatter.split(doc.text).scalar("origin") == engine.settings.name
        marks = {"source_locked": Bare("true"), "locked_by": None if ours else engine.settings.name}
        return Doc(doc.area, doc.path, frontmatter.patch(doc.text, marks))

    return edits.change(engine, ref, how)


def unlock(engine: Engine, ref: str) -> str:
    return edits.set_keys(engine, ref, {"source_locked": None, "locked_by": None})
