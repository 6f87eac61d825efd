"""The review queue: traces with `status: pending`, which recall withholds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from noema_node.engine import edits, lookup, offloaded, reads
from noema_node.engine.access import restrictions
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan
from noema_node.engine.maintenance import erasure
from noema_node.engine.results import FullTrace
from noema_node.model.errors import ConflictError, NoemaError
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import Bare, Value

# What a proposal can change, besides the body.
_AMENDED = ("title", "type", "tags")


@contextmanager
def _deciding(engine: Engine, ref: str) -> Iterator[None]:
    """A proposal is applied to the version that it was made for, which may be offloaded by now."""
    rescan.refresh(engine, ref)
    with engine.reading():
        row = lookup.exact(engine, ref)
        targets = reads.listed(engine, row, "amends") if row else []
    offloaded.fetch_history(engine, targets)
    with rescan.writing_to(engine, ref):
        yield


def _waiting(engine: Engine, ref: str, seen: str | None = None) -> FullTrace:
    found = reads.get(engine, lookup.find(engine, ref, prefix=False).id)
    if not found.status and trace.is_approved(frontmatter.split(found.text)):
        raise NoemaError(
            f"{found.id} is not waiting for review. `noema review list` shows what is."
        )
    if seen not in (None, found.version):
        raise ConflictError("Nothing was decided: it has changed since. Read it again.")
    return found


def is_needed(engine: Engine, ref: str) -> bool:
    """Whether the principal's change to a trace has to be proposed, instead of made."""
    if not engine.access.is_reviewed:
        return False
    rescan.refresh(engine, ref)
    with engine.reading():
        return engine.access.needs_review(lookup.find(engine, ref, prefix=False))


def propose(
    engine: Engine, original: FullTrace, fields: Mapping[str, Value | None], body: str | None
) -> str:
    """Queue a change to a trace. The trace stays as it is until the change is accepted."""
    given = {key: value for key, value in fields.items() if value is not None}
    if others := sorted(given.keys() - _AMENDED):
        raise NoemaError(f"A change of `{others[0]}` cannot be proposed. Ask the user to make it.")
    with engine.reading():
        row = lookup.find(engine, original.id)
    kept: dict[str, Value | None] = {
        "title": original.title,
        "type": original.type,
        "tags": original.tags,
        "project": original.project,
        **restrictions(row),
    }
    marks = {"status": "pending", "amends": original.id, "amends_version": original.version}
    proposal = engine.access.attributed(kept | given) | marks
    # It repeats the trace's text, so it lies where the same agents read it, though not a guest.
    is_shared = row.folder.startswith(tuple(f"{f}/" for f in engine.settings.files.shared))
    body = original.body if body is None else body
    return edits.add(engine, proposal, body, folder=None if is_shared else row.folder)


def accept(engine: Engine, ref: str, seen: str | None = None) -> str:
    with _deciding(engine, ref):
        found = _waiting(engine, ref, seen)
        parts = frontmatter.split(found.text)
        if not (target := parts.scalar("amends")):
            return edits.set_keys(engine, found.id, {"status": None, "reviewed": Bare("true")})
        base = reads.get(engine, target, parts.scalar("amends_version") or None)
        keys = [key for key in _AMENDED if getattr(found, key) != getattr(base, key)]
        edits.update(engine, target, {k: getattr(found, k) for k in keys}, found.body, base.version)
        # A copy left in the trash would not follow its target's sensitivity.
        edits.move(engine, found.id, "trash", ["active", "archive"])
        erasure.purge_some(engine, [found.id])
        return target


def reject(engine: Engine, ref: str, seen: str | None = None) -> str:
    """The trace stays, so that the same thing is not proposed again."""
    with _deciding(engine, ref):
        return edits.set_keys(engine, _waiting(engine, ref, seen).id, {"status": "rejected"})


def merge(engine: Engine, ref: str, into: str, seen: str | None = None) -> str:
    """Add a waiting trace's body and tags to another trace, and move it to the trash."""
    with _deciding(engine, ref):
        found = _waiting(engine, ref, seen)
        target = lookup.find(engine, into, prefix=False)
        if target.id == found.id:
            raise NoemaError("A trace cannot be merged into itself. Name another.")
        if frontmatter.split(found.text).scalar("amends") == target.id:
            return accept(engine, ref)
        if not trace.within(found.sensitivity, target.sensitivity):
            raise NoemaError(
                f"{found.id} is {found.sensitivity}, and {target.id} is not. Give both one "
                "level first, with `noema update ID --sensitivity LEVEL`."
            )
        if trace.opens(*(frontmatter.split(t) for t in (found.text, reads.get(engine, into).text))):
            raise NoemaError(
                f"{found.id} is for fewer agents than {target.id}. Give both the same `agents`."
            )

        def add(text: str) -> str:
            tags = trace.listed(frontmatter.split(text), "tags")
            if new := [tag for tag in found.tags if tag not in tags]:
                text = frontmatter.patch(text, {"tags": tags + new})
            return trace.appended(text, "\n" + (found.body.strip() or found.title))

        merged = edits.change(engine, into, edits.rewrite(add))
        edits.move(engine, found.id, "trash", ["active", "archive"])
        return merged
