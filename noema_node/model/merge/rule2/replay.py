"""Replay the events since the heads last had one version in common."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from noema_node.model import limits, names
from noema_node.model.log.history import History, Version
from noema_node.model.merge.rule2 import made_twice, snapshot
from noema_node.model.merge.rule2.snapshot import Form, Snapshot
from noema_node.model.merge.rule2.weave import Weave
from noema_node.model.text.frontmatter import BOM
from noema_node.model.text.trace import Doc


def sources(history: History, version: Version) -> list[str]:
    """Its parents, and the diverged heads that its text has a part of, if those have arrived."""
    event = version.event
    found = (history.find(hash) for hash in event.includes if hash not in event.parents)
    usable = (v for v in found if v and v.live and v.event.trace_id == event.trace_id)
    return [*event.parents, *(v.event.hash for v in usable)]


def written(history: History, version: Version) -> Doc | None:
    """A void event changes nothing. What a later one kept of its text counts as that one's."""
    return history.doc(version.event.hash) if version.live else None


def walk(
    history: History, heads: Iterable[str], stop: Collection[str] = ()
) -> Iterator[tuple[Version, bool]]:
    """Versions behind the heads, deepest first, and whether every path goes through each."""
    met = set(heads)
    queue = sorted((-history.version(hash).depth, hash) for hash in met if hash not in stop)
    has_passed_root = False
    while queue:
        version = history.version(heapq.heappop(queue)[1])
        yield version, not (queue or has_passed_root)
        has_passed_root |= not version.event.parents
        for hash in set(sources(history, version)) - met:
            met.add(hash)
            if hash not in stop:
                heapq.heappush(queue, (-history.version(hash).depth, hash))


class Step(NamedTuple):
    """One head merged into those before it. If `is_whole`, none of its text was taken."""

    head: str
    before: Snapshot
    after: Snapshot
    clashes: bool
    is_whole: bool = False
    is_other_note: bool = False


class _Twin(NamedTuple):
    """A text that one history has had, which another history may turn out to hold too."""

    snapshot: Snapshot
    depth: int


@dataclass
class Replay:
    """`snapshots` are in the order of replay, so an event comes after all that it builds on."""

    history: History
    weave: Weave = field(default_factory=Weave)
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    roots: list[Version] = field(default_factory=list)
    _twins: dict[str, list[_Twin]] = field(default_factory=lambda: defaultdict(list))
    _twin_depths: dict[str, int] = field(default_factory=dict)
    _template: tuple[Snapshot, str, str] | None = None

    def start_from(self, version: Version, doc: Doc) -> None:
        hash = version.event.hash
        base = Snapshot(roots=frozenset([hash]), kin=frozenset([hash]))
        self.snapshots[hash] = snapshot.edited(self.weave, base, *snapshot.take_apart(doc), hash, 0)

    def run(self, versions: Sequence[Version]) -> None:
        """Oldest first, but a history with a root of its own only once the others have stopped."""
        edges = {v.event.hash: sources(self.history, v) for v in versions}
        lacking = {hash: {*found} - self.snapshots.keys() for hash, found in edges.items()}
        children = defaultdict(list)
        for version in versions:
            for hash in lacking[version.event.hash]:
                children[hash].append(version)
        ready = sorted(v.rank for v in versions if not lacking[v.event.hash])
        roots: list[tuple[int, str]] = []
        while ready or roots:
            is_root = not ready
            version = self.history.version(hash := heapq.heappop(ready or roots)[1])
            if is_root:
                self.roots = self.roots or [
                    *map(self.history.version, (hash, *(h for _, h in sorted(roots))))
                ]
                self._add_root(version)
            elif not self._add(version, edges[hash]):
                heapq.heappush(roots, version.rank)
                continue
            for child in children[hash]:
                lacking[child.event.hash].remove(hash)
                if not lacking[child.event.hash]:
                    heapq.heappush(ready, child.rank)

    def _add(self, version: Version, built_on: list[str]) -> bool:
        """False for a root: a version with text, and only blank or erased ones behind it."""
        event, doc = version.event, written(self.history, version)
        steps = self.merge(built_on, settler=event.hash, settled=event.parents)
        base = steps[-1].after if steps else Snapshot()
        if doc is None:
            self.snapshots[event.hash] = base
        elif not base.roots:
            if doc.text.removeprefix(BOM).strip(" \t\r\n"):
                return False
            self.snapshots[event.hash] = Snapshot(form=Form(doc.area, doc.path))
        else:
            if len(built_on) > 1:
                self._remember(base, version.depth)
            self._edit(version, base, *snapshot.take_apart(doc))
        return True

    def _edit(self, version: Version, base: Snapshot, form: Form, body: str) -> None:
        hash, time = version.event.hash, version.event.time
        depth = max((self._twin_depths.get(p, -1) for p in version.event.parents), default=-1)
        if twin := self._twin(base.roots, form, body, depth):
            base, depth = (
                replace(twin.snapshot, roots=base.roots, kin=base.kin | twin.snapshot.kin),
                twin.depth,
            )
        self._twin_depths[hash] = depth
        self.snapshots[hash] = snapshot.edited(self.weave, base, form, body, hash, time)
        self._remember(self.snapshots[hash], version.depth)

    def _remember(self, found: Snapshot, depth: int) -> None:
        if len(found.roots) < len(self.roots):
            self._twins[_digest(found.form, self.weave.text(found.view))].append(
                _Twin(found, depth)
            )

    def _twin(self, roots: frozenset[str], form: Form, body: str, after: int) -> _Twin | None:
        """The latest version of another history with this text, as in two copies of a folder."""
        found = self._twins.get(_digest(form, body), []) if len(roots) < len(self.roots) else []
        others = [t for t in found if t.depth > after and t.snapshot.roots.isdisjoint(roots)]
        return max(others, key=lambda t: (t.snapshot.form[:2] == form[:2], t.depth), default=None)

    def _add_root(self, version: Version) -> None:
        own = frozenset([version.event.hash])
        form, body = self._taken_apart(version)
        if self._template is None:
            common = made_twice.common_body([self._taken_apart(root)[1] for root in self.roots])
            start = snapshot.edited(self.weave, Snapshot(), Form(), common, "template", 0)
            self._template, kin = (Snapshot(start.view), common, body), own
        else:
            # A rebuilt database logs its file, which may have shown a merge that no event holds.
            built_on = {p for h in self.snapshots for p in self.history.version(h).event.parents}
            self._remember(self.merge([*self.snapshots.keys() - built_on])[-1].after, 0)
            may_pool = made_twice.may_pool(form.path, *self._template[1:], body)
            kin = own | {self.roots[0].event.hash} if may_pool else own
        self._edit(version, replace(self._template[0], roots=own, kin=kin), form, body)

    def _taken_apart(self, root: Version) -> tuple[Form, str]:
        doc = self.history.doc(root.event.hash)
        assert doc is not None
        return snapshot.take_apart(doc)

    def merge(
        self,
        heads: Iterable[str],
        first: str = "",
        *,
        settler: str = "",
        settled: Collection[str] = (),
    ) -> list[Step]:
        """Merge heads one by one, from `first` or else the newest. `settler` replaces some."""
        order = sorted(
            heads, key=lambda h: (h == first, self.history.version(h).rank), reverse=True
        )
        steps = [Step(hash, Snapshot(), self.snapshots[hash], False) for hash in order[:1]]
        for hash in order[1:]:
            steps.append(self._step(steps[-1].after, hash, settler if hash in settled else ""))
        return steps

    def _step(self, ours: Snapshot, head: str, settler: str) -> Step:
        weave, theirs = self.weave, self.snapshots[head]
        is_other = len(self.roots) > 1 and made_twice.are_two_notes(
            weave, ours, theirs, self._taken_apart(self.roots[0])[0].path
        )
        is_kin = not (ours.kin and theirs.kin) or not ours.kin.isdisjoint(theirs.kin)
        if not is_other and (is_kin or weave.text(ours.view) == weave.text(theirs.view)):
            after, clashes = snapshot.merged(weave, ours, theirs, settler)
            if settler or self._may_show(after, ours, theirs, clashes):
                return Step(head, ours, after, clashes)
        if settler:
            return Step(head, ours, snapshot.replacing(weave, ours, theirs, settler), True, True)
        return Step(head, ours, ours, True, True, is_other)

    def _may_show(self, merge: Snapshot, ours: Snapshot, theirs: Snapshot, clashes: bool) -> bool:
        """A merge past the limit could never be edited."""
        if clashes and snapshot.would_uncover(merge.form, theirs.form):
            return False
        for side, other in ((ours, theirs), (theirs, ours)):
            # Text that was written under a restriction, while the other side lifted it.
            if snapshot.is_opened(merge.form, side.form) and any(
                piece.known & side.view
                and not (piece.known & other.view or piece.deleted & side.view)
                for piece in self.weave.pieces
            ):
                return False
        return len(self.doc(merge).text.encode()) <= limits.TRACE_BYTES

    def doc(self, found: Snapshot) -> Doc:
        return snapshot.put_together(found.form, self.weave.text(found.view))


def _digest(form: Form, body: str) -> str:
    return names.sha256((form.head + body).encode(errors="surrogatepass"))
