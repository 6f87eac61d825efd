"""Lay the sides of a divergence over each other, for an editor or to keep them all."""

from collections.abc import Callable, Sequence

from noema_node.model.merge.rule2 import diff, keys, snapshot, words
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc


def _overlaid(ours: str, theirs: str, both: Callable[[list[str], list[str]], list[str]]) -> str:
    old, new = (words.lines(t if t.endswith("\n") or not t else t + "\n") for t in (ours, theirs))
    lines, done = [], 0
    for i, j, k, m in diff.differing_runs(old, new):
        lines += old[done:i] + both(old[i:j], new[k:m])
        done = j
    return "".join(lines + old[done:])


def with_markers(versions: Sequence[tuple[str, str]]) -> str:
    """Labelled texts as one, with markers around what differs."""
    (label, text), *others = versions
    for other_label, other in others:

        def marked(old: list[str], new: list[str], other_label: str = other_label) -> list[str]:
            if all(line.startswith("updated:") for line in old + new):
                return old
            return [f"<<<<<<< {label}\n", *old, "=======\n", *new, f">>>>>>> {other_label}\n"]

        text = _overlaid(text, other, marked)
    return text


def union(shown: Doc, others: Sequence[Doc]) -> str:
    """The shown lines, each followed by those that the others have in their place.

    A key cannot have two values, so the other value becomes a comment below it.
    """
    form, body = snapshot.take_apart(shown)
    head = form.head
    for their_form, their_body in map(snapshot.take_apart, others):
        body = _overlaid(body, their_body, lambda old, new: old + new)
        head = _union_of_heads(head, their_form.head) if head else their_form.head
    text = snapshot.put_together(form._replace(head=head), body).text
    # Text that was restricted, or that waited for review, stays so.
    sides = [frontmatter.split(doc.text) for doc in (shown, *others)]
    for key, read, order in (
        ("sensitivity", trace.sensitivity, trace.SENSITIVITIES),
        ("status", trace.status, ("", *trace.STATUSES)),
    ):
        if (strictest := max(map(read, sides), key=order.index)) != read(frontmatter.split(text)):
            text = frontmatter.patch(text, {key: strictest or None})
    if (readers := trace.readers(*sides)) != trace.readers(frontmatter.split(text)):
        text = frontmatter.patch(text, {"agents": sorted(readers or ())})
    return text


def _union_of_heads(ours: str, theirs: str) -> str:
    def as_comments(old: list[str], new: list[str]) -> list[str]:
        said = (n for n in new if not (keys.is_stamp(n) or keys.is_filled_in_at_start(n)))
        return old + [f"# {line}" for line in said]

    parts, other = frontmatter.split(ours), frontmatter.split(theirs).block.text
    return parts.open + _overlaid(parts.block.text, other, as_comments) + parts.close
