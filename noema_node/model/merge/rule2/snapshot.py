"""A version as the merge holds it, and how two of them become one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from noema_node.model.merge.rule2 import clashes, diff, keys, stretches, words
from noema_node.model.merge.rule2.weave import Weave
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import BOM
from noema_node.model.text.trace import Doc

# The name under which any change at all is recorded.
_ANYTHING = "anything"


class Form(NamedTuple):
    """All of a version but its body. `head` is its frontmatter, with the fences."""

    area: str = "active"
    path: str = ""
    bom: bool = False
    crlf: bool = False
    unended: bool = False
    head: str = ""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`view` gives its body. `changes` has, for each part of its form, the events that set it.

    `roots` are the first written versions that it descends from. `kin` has those too, and any that
    were found to be the same note.
    """

    view: int = 0
    form: Form = field(default_factory=Form)
    changes: Mapping[str, int] = field(default_factory=dict)
    roots: frozenset[str] = frozenset()
    kin: frozenset[str] = frozenset()

    def has_changed(self, name: str, other: "Snapshot") -> bool:
        return bool(self.changes.get(name, 0) & ~other.changes.get(name, 0))


def take_apart(doc: Doc) -> tuple[Form, str]:
    """A form and a marked body. What editors change unasked is taken out of the text."""
    text = doc.text.removeprefix(BOM)
    crlf = 2 * text.count("\r\n") > text.count("\n")
    text = text.replace("\r\n", "\n")
    unended = bool(text) and not text.endswith("\n")
    parts = frontmatter.split(text := text + "\n" * unended)
    head = parts.head if parts.close else ""
    form = Form(doc.area, doc.path, doc.text.startswith(BOM), crlf, unended, head)
    return form, words.marked(text[len(head) :])


def put_together(form: Form, body: str) -> Doc:
    text = form.head + words.unmarked(body)
    text = text.removesuffix("\n") if form.unended else text
    return Doc(
        form.area, form.path, BOM * form.bom + (text.replace("\n", "\r\n") if form.crlf else text)
    )


def edited(weave: Weave, base: Snapshot, form: Form, body: str, author: str, time: int) -> Snapshot:
    """Add a version to the weave, as its difference from what its author started with."""
    edits, bit = diff.edits(weave.text(base.view), body), weave.new_bit()
    weave.apply(edits, base.view, author, time, bit)
    is_first = not base.changes
    names = [
        n
        for n, old, new in zip(Form._fields, base.form, form, strict=True)
        if is_first or old != new
    ]
    names += keys.changed_names(base.form.head, form.head, is_first=is_first)
    names += [_ANYTHING] * bool(names or edits)
    return replace(base, view=base.view | bit, form=form, changes=_with(base.changes, names, bit))


def _with(changes: Mapping[str, int], names: list[str], bit: int) -> dict[str, int]:
    return {**changes} | {name: changes.get(name, 0) | bit for name in names}


def merged(
    weave: Weave, ours: Snapshot, theirs: Snapshot, settler: str = ""
) -> tuple[Snapshot, bool]:
    """Both sides' changes, and whether any clashed. Ours stand where they did.

    `settler` names an event that replaces both sides. It has written each clashing stretch anew,
    so that two different resolutions clash, and neither is taken for no change.
    """
    found = stretches.compare(weave, ours.view, theirs.view)
    clashes.judge(found, ours.view, theirs.view)
    settled = [piece for s in found if s.clashes and settler for piece in s.pieces]
    held = {piece for s in found if s.held for piece in s.pieces}.difference(settled)
    view = weave.join(ours.view, theirs.view, held, bit := weave.new_bit())
    for piece in settled:
        piece.delete(settler, bit)
    weave.delete_duplicates(
        {p: r for s in found if not s.held for p, r in s.duplicates.items()}, bit
    )

    key_merge = keys.KeyMerge(
        lambda name: ours.has_changed(name, theirs),
        lambda name: theirs.has_changed(name, ours),
        ours.roots.isdisjoint(theirs.roots),
    )
    form = placed(ours, theirs)._replace(head=key_merge.heads(ours.form.head, theirs.form.head))
    waiting = () if settler else tuple(f"{name}/" for name in key_merge.clashes)
    changes = {**ours.changes} | {
        name: bits | ours.changes.get(name, 0)
        for name, bits in theirs.changes.items()
        # A key waits with all that is within it, and all that it is within.
        if not any(
            f"{name}/".startswith(w) or w.startswith(name.rstrip("/") + "/") for w in waiting
        )
    }
    if settler and key_merge.clashes:
        changes = _with(changes, [keys.WHOLE, *key_merge.clashes], bit)
    snapshot = Snapshot(view, form, changes, ours.roots | theirs.roots, ours.kin | theirs.kin)
    return snapshot, bool(key_merge.clashes) or any(stretch.clashes for stretch in found)


def replacing(weave: Weave, ours: Snapshot, theirs: Snapshot, settler: str) -> Snapshot:
    """Ours, as a version that has seen theirs and taken nothing from it."""
    bit = weave.new_bit()
    for piece in weave.pieces:
        if piece.known & theirs.view and not piece.known & ours.view:
            piece.known |= bit
            piece.delete(settler, bit)
    changes = {**ours.changes} | {n: b | ours.changes.get(n, 0) for n, b in theirs.changes.items()}
    return Snapshot(
        ours.view | bit, ours.form, changes, ours.roots | theirs.roots, ours.kin | theirs.kin
    )


def placed(ours: Snapshot, theirs: Snapshot) -> Form:
    """Our frontmatter, with the rest from the side that changed it. These never clash."""
    taken: dict[str, Any] = {
        name: getattr(theirs.form, name)
        for name in Form._fields[:-1]
        if theirs.has_changed(name, ours) and not ours.has_changed(name, theirs)
    }
    if ours.has_changed(_ANYTHING, theirs) and theirs.has_changed(_ANYTHING, ours):
        # A missing line break belongs to one side's last line, which may no longer be the last.
        taken["unended"] = ours.form.unended and theirs.form.unended
    if (ours.form.area == "trash") != (theirs.form.area == "trash"):
        kept, trashed = (theirs, ours) if ours.form.area == "trash" else (ours, theirs)
        taken["area"] = kept.form.area if kept.has_changed(_ANYTHING, trashed) else "trash"
    return ours.form._replace(**taken)


def is_opened(merge: Form, side: Form) -> bool:
    if merge.head == side.head:
        return False
    return trace.opens(frontmatter.split(side.head), frontmatter.split(merge.head))


def would_uncover(merge: Form, theirs: Form) -> bool:
    """Whether their text would lose its sensitivity, or its wait for review, in a merge."""
    new, old = (trace.status(frontmatter.split(form.head)) for form in (merge, theirs))
    return is_opened(merge, theirs) or old not in ("", new)
