"""The labels of a long note after an edit, without reading the text that stayed as it was."""

from dataclasses import replace

from noema_node.model import names
from noema_node.model.text import markdown, shared_runs
from noema_node.model.text.frontmatter import Parts
from noema_node.model.text.trace import Doc
from noema_node.store.index.entries import labels_of, other_labels, tags_and_links

# No HTML tag can reach across this, as it could from one side of a cut to the other.
_CUT = "<>\n"


def after_edit(
    doc: Doc, parts: Parts, title: str, was: Parts | None, stored: set[tuple[str, str]]
) -> set[tuple[str, str]]:
    """The same as `labels_of`. `stored` has the labels of the version that `was` there."""
    is_long = len(parts.body) >= shared_runs.LONG_CHARS
    is_plain = is_long and names.is_note(doc.path) and not doc.path.startswith(names.DIVERGENCE)
    if is_plain and was and _body_stands_alone(was) and _body_stands_alone(parts):
        bodies = map(markdown.without_fences, (was.body, parts.body))
        old, new = shared_runs.shortened(*bodies, mark=_CUT)
        before = tags_and_links(replace(was, body=old), was.head + old)
        after = tags_and_links(replace(parts, body=new), parts.head + new)
        # Only the whole text can tell whether one that was removed here stands elsewhere too.
        if before <= after:
            kept = {label for label in stored if label[0] in ("tag", "link")}
            return kept | after | other_labels(doc.path, parts, title)
    return labels_of(doc, parts, title)


def _body_stands_alone(parts: Parts) -> bool:
    """Links are read from the whole file, where what is above the body could change its fences."""
    return parts.head[-1:] in "\n" and markdown.without_fences(parts.head) == parts.head
