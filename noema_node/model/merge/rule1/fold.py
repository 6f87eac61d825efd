"""Fold heads by rule 1: each is merged with the rest against their common base."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from noema_node.model import limits, names
from noema_node.model.log.history import History, Version, ancestry, common_ancestors
from noema_node.model.merge.rule1 import three_way
from noema_node.model.merge.state import State
from noema_node.model.text.trace import Doc


@dataclass(frozen=True, slots=True)
class _Base:
    """What two sides started from. Unless it is `usable`, only equal texts merge."""

    doc: Doc | None
    usable: bool
    guessed: bool = False

    def is_coincidence(self, one: Doc, other: Doc) -> bool:
        """Whether these are two notes that merely began alike: blank, or from one template."""
        if not (self.guessed and self.doc) or self.doc.text in (one.text, other.text):
            return False
        return not self.doc.text.strip() or len({self.doc.path, one.path, other.path}) == 3


class _FoldFirstError(Exception):
    def __init__(self, heads: frozenset[str]) -> None:
        self.heads = heads


def fold(history: History, top: frozenset[str], first: str) -> State:
    """Fold heads newest first. `first` names one to start from instead, so that it is shown."""
    # A base is itself a fold, and two busy nodes stack those deeper than Python can recurse.
    done: dict[frozenset[str], State] = {}
    stack = [top]
    while stack:
        try:
            done[stack[-1]] = _Fold(history, done).run(stack[-1], first if len(stack) == 1 else "")
            stack.pop()
        except _FoldFirstError as need:
            stack.append(need.heads)
    return done[top]


@dataclass
class _Fold:
    history: History
    done: dict[frozenset[str], State]

    def state(self, heads: Iterable[str]) -> State:
        key = frozenset(heads)
        if key not in self.done:
            raise _FoldFirstError(key)
        return self.done[key]

    def run(self, heads: frozenset[str], first: str) -> State:
        versions = sorted(map(self.history.version, heads), key=lambda v: v.rank, reverse=True)
        docs = {v.event.hash: doc for v in versions if (doc := self.history.doc(v.event.hash))}
        # A purge has no content, so any head that it did not replace beats it.
        quiet = [hash for hash in heads if hash not in docs]
        quiet += self.copies([v for v in versions if v.event.hash in docs], docs, first)
        versions = [v for v in versions if v.event.hash not in quiet]
        if not versions:
            return State(None, tuple(sorted(heads)))
        locks = [v for v in versions if v.event.locked]
        owner = min(locks, key=self.locked_since).event.cortex_id if locks else ""
        # No node need have the bytes of an attachment that was deleted, so those never win.
        deleted = {
            v.event.hash
            for v in versions
            if v.event.area == "trash" and names.is_attachment_id(v.event.trace_id)
        }
        versions.sort(
            key=lambda v: (
                v.event.hash != first,
                bool(owner) and v.event.cortex_id != owner,
                v.event.hash in deleted,
            )
        )
        seen = {hash for v in versions for hash in v.event.seen}
        shown, diverged = versions[:1], []
        doc = docs[shown[0].event.hash]
        for version in versions[1:]:
            hash, other = version.event.hash, docs[version.event.hash]
            if owner and version.event.cortex_id != owner:
                text = doc.text if three_way.equal(doc.text, other.text) else None
            else:
                base = self.base([v.event.hash for v in shown], hash)
                base = None if base and base.is_coincidence(doc, other) else base
                never = any(v.event.never_merge for v in (*shown, version))
                text = _merge_text(base, doc.text, other.text, never)
                # Whoever had this head in a divergence, and then moved the trace, moved both.
                if hash not in seen:
                    doc = _merge_place(base.doc if base else None, doc, other)
            if hash in deleted:
                text = doc.text
            if text is None:
                diverged.append(hash)
            else:
                doc = replace(doc, text=text)
                shown.append(version)
        return State(doc, tuple(sorted([v.event.hash for v in shown] + quiet)), tuple(diverged))

    def copies(self, versions: list[Version], docs: dict[str, Doc], first: str) -> list[str]:
        """Heads with no history that only repeat the merge of the rest, as after a rebuild."""
        rest = [v.event.hash for v in versions if v.depth]
        if first or not 1 < len(rest) < len(versions):
            return []
        merged = self.state(rest).doc
        return [v.event.hash for v in versions if not v.depth and docs[v.event.hash] == merged]

    def locked_since(self, head: Version) -> int:
        """When this node first heard of the lock. The one input that differs between nodes."""
        since = head.arrival
        for version in ancestry(self.history, [head.event.hash]):
            if version.event.locked and version.event.cortex_id == head.event.cortex_id:
                since = min(since, version.arrival)
        return since

    def base(self, ours: list[str], theirs: str) -> _Base | None:
        if common := common_ancestors(self.history, ours, theirs):
            if len(common) == 1:
                return _Base(self.history.doc(*common), True)
            state = self.state(common)
            return _Base(state.doc, not state.diverged)
        sides = [list(ancestry(self.history, tops)) for tops in (ours, [theirs])]
        doc = self.shared_version(*sides) or self.shared_merge(*sides)
        return _Base(doc, True, guessed=True) if doc else None

    def shared_version(self, ours: list[Version], theirs: list[Version]) -> Doc | None:
        """The newest text that two unrelated histories both hold."""
        newest: list[dict[str, tuple[int, str]]] = [{}, {}]
        for ranks, side in zip(newest, (ours, theirs), strict=True):
            for version in sorted(side, key=lambda v: v.rank):
                if version.digest or self.history.doc(version.event.hash):
                    ranks[version.digest] = version.rank
        # A rebuilt node logs an old text late, so a text is as new as its older sighting.
        shared = {d: min(rank, newest[1][d]) for d, rank in newest[0].items() if d in newest[1]}
        if not shared:
            return None
        digest = max(shared, key=shared.__getitem__)
        mine, other = (
            [
                self.history.doc(v.event.hash)
                for v in sorted(side, key=lambda v: v.rank)
                if v.digest == digest
            ]
            for side in (ours, theirs)
        )
        return next((doc for doc in mine if doc in other), other[0])

    def shared_merge(self, ours: list[Version], theirs: list[Version]) -> Doc | None:
        """A text that one side began with and the other showed as a merge, which no event holds."""
        for roots, side in ((ours, theirs), (theirs, ours)):
            starts = [self.history.doc(v.event.hash) for v in roots if not v.depth]
            for version in side:
                if len(version.event.parents) > 1:
                    doc = self.state(version.event.parents).doc
                    if doc and doc in starts:
                        return doc
        return None


def _merge_text(base: _Base | None, newer: str, older: str, never: bool) -> str | None:
    if base is None and not never:
        text = three_way.merge_unrelated(newer, older)
    elif base and base.doc and base.usable and (not never or base.doc.text in (newer, older)):
        text = three_way.merge(base.doc.text, newer, older)
    else:
        text = newer if three_way.equal(newer, older) else None
    # A merge past the limit could never be edited, so it diverges instead.
    return None if text is None or len(text.encode()) > limits.TRACE_BYTES else text


def _merge_place(base: Doc | None, newer: Doc, older: Doc) -> Doc:
    """Merge area and path. These never conflict."""
    path = three_way.pick(base.path, newer.path, older.path) if base else newer.path
    area = three_way.pick(base.area, newer.area, older.area) if base else newer.area
    if (newer.area == "trash") != (older.area == "trash"):
        kept = older if newer.area == "trash" else newer
        area = "trash" if kept == base else kept.area
    return Doc(area, path, newer.text)
