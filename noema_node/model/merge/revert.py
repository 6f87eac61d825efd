"""Take one change out of a text that has been edited since."""

from dataclasses import replace

from noema_node.model import names
from noema_node.model.log.event import Event
from noema_node.model.log.history import Version
from noema_node.model.merge.rule2.fold import fold
from noema_node.model.text.trace import Doc


class _TwoEdits:
    """A made-up history, in which the reverse of a change is concurrent with all that followed."""

    def __init__(self, like: Event, after: str, before: str, now: str) -> None:
        self._docs, self._versions = dict[str, Doc](), dict[str, Version]()
        for time, (hash, text) in enumerate({"after": after, "before": before, "now": now}.items()):
            parents = ("after",) if time else ()
            event = replace(
                like,
                hash=hash,
                time=time,
                action="update",
                parents=parents,
                seen=(),
                includes=(),
                rule=2,
            )
            digest = names.sha256(text.encode())
            self._versions[hash] = Version(event, len(parents), True, False, digest, time)
            self._docs[hash] = Doc("active", "note.md", text)

    def version(self, hash: str) -> Version:
        return self._versions[hash]

    def find(self, hash: str) -> Version | None:
        return self._versions.get(hash)

    def doc(self, hash: str) -> Doc | None:
        return self._docs[hash]

    def checkpoint(self, trace_id: str) -> str:
        return ""


def reverted(change: Event, before: Doc, after: Doc, now: Doc) -> Doc | None:
    """`now` without the change from `before` to `after`. None if a later change is in the way."""
    result = now
    for part in ("area", "path", "text"):
        was, became, is_now = (getattr(doc, part) for doc in (before, after, now))
        if was in (became, is_now):
            continue
        if is_now != became:
            if part != "text" or not names.is_note(now.path):
                return None
            state = fold(_TwoEdits(change, became, was, is_now), ["before", "now"])
            if state.diverged or state.doc is None:
                return None
            was = state.doc.text
        result = replace(result, **{part: was})
    return result
