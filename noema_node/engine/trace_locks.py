"""Lock a trace to this cortex, end a trace for good, and change this cortex's key."""

from noema_node.engine import edits, reads, write_policy
from noema_node.engine.engine import Core
from noema_node.engine.transaction import batch
from noema_node.engine.write_path import writing
from noema_node.model.errors import NoemaError
from noema_node.model.text import frontmatter
from noema_node.model.text.frontmatter import Bare
from noema_node.model.text.trace import Doc
from noema_node.store.config import keys


def lock(core: Core, ref: str) -> str:
    def how(doc: Doc) -> Doc:
        ours = frontmatter.split(doc.text).scalar("origin") == core.manifest.name
        marks = {"source_locked": Bare("true"), "locked_by": None if ours else core.manifest.name}
        return Doc(doc.area, doc.path, frontmatter.patch(doc.text, marks))

    return edits.change(core, ref, how)


def unlock(core: Core, ref: str) -> str:
    return edits.set_keys(core, ref, {"source_locked": None, "locked_by": None})


def forget(core: Core, ref: str) -> str:
    """Erase a trace and all its versions on every node. A purged one can be forgotten too."""
    with writing(core):
        edits.refresh(core, ref)
        with batch(core) as work:
            trace_id = ref if work.log.knows(ref) else reads.find(core, ref, prefix=False)["id"]
            if not work.log.is_forgotten(trace_id):
                heads = [*work.log.heads(trace_id)]
                if reason := write_policy.refusal(work, trace_id, Doc("trash", "", ""), heads):
                    raise NoemaError(f"Nothing was forgotten: {reason}.")
                work.emit("forget", trace_id, None, heads)
    edits.confirm_written(core, trace_id)
    if kept := sorted(path.name for path in core.root.glob("db/noema.*-*.db")):
        core.news.append(f"Old databases may still hold the text. Delete db/{', db/'.join(kept)}.")
    return trace_id


def rotate(core: Core) -> None:
    """Peers follow by themselves: the new stream's first event proves who handed over to it."""
    with writing(core):
        core.signer = keys.rotate(core.root, core.manifest.id, core.signer)
        with batch(core) as work:
            if not write_policy.barred(core):
                work.declare("rotate")
