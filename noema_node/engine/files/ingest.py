"""Turn what changed on disk into events. No byte of a file changes here."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from noema_node.engine import write_policy
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import Transaction, transaction
from noema_node.model import limits, names
from noema_node.model.errors import NotFoundError
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge import divergence, three_way
from noema_node.model.merge.fold import fold
from noema_node.model.scan_plan import (
    MASS_DELETE,
    FileStat,
    ScannedFile,
    TrackedFile,
    is_mass_delete,
    likeness,
    plan,
)
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db.tracked_files import Hold
from noema_node.store.fs.disk import Listing, unreadable
from noema_node.store.index import trace_rows
from noema_node.store.index.trace_rows import TraceRow

_MASS = Hold(
    "deleted",
    "it is gone with many others, so the delete is held; run `noema sync --restore-deleted` "
    "to get them back, or `noema sync --confirm-deletes` to move them to the trash",
)
_EDITED = (
    "it is a divergence file that was edited, and Noema takes no edits from those; copy your text "
    "into `noema resolve ID --edit`, then delete the file"
)
_RESERVED = (
    "it is a divergence file that the log does not explain, and Noema takes no edits from those; "
    "if db/ was rebuilt, sync with a peer, and otherwise copy out what you need and delete it"
)


def ingest_paths(
    engine: Engine, paths: Sequence[str], past_grace: Collection[str], deletes: str = ""
) -> set[str]:
    """Take in some paths, under the write lock.

    Returns the missing and emptied files, which may be saves in progress. They count once they
    are passed again as `past_grace`. `deletes`, which is `confirm` or `restore`, ends the hold on
    a mass delete.
    """
    with transaction(engine) as txn:
        ingest = _Ingest(engine, txn, past_grace)
        ingest.run(paths, deletes)
    for path in ingest.to_discard:
        engine.disk.discard(path)
    return ingest.in_grace


@dataclass
class _Ingest:
    engine: Engine
    txn: Transaction
    past_grace: Collection[str]
    listing: Listing = field(default_factory=Listing)
    looked: set[str] = field(default_factory=set)
    changed: dict[str, ScannedFile] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    unmatched: dict[str, TrackedFile] = field(default_factory=dict)
    taken: list[TrackedFile] = field(default_factory=list)
    held: dict[str, Hold] = field(default_factory=dict)
    in_grace: set[str] = field(default_factory=set)
    to_discard: list[str] = field(default_factory=list)

    def run(self, paths: Sequence[str], deletes: str) -> None:
        tracked_files = self.engine.files
        self.look(paths)
        if self.changed:
            self.look(list(self.related()))
            self.unmatched |= {tracked.path: tracked for tracked in self.moved()}
        changed, salt = list(self.changed.values()), self.engine.settings.id
        result = plan(changed, self.unmatched.values(), tracked_files, self.alike, salt)
        # All are read first, because a file may have moved to where another was recorded.
        before = tracked_files.by("trace_id", result.files.values())
        rows = trace_rows.rows(self.engine.db, result.files.values())
        self.txn.log.load_heads(result.files.values())
        for path, trace_id in result.files.items():
            self.ingest_file(self.changed[path], trace_id, before.get(trace_id), rows.get(trace_id))
        tracked_files.put(*self.taken)
        old = tracked_files.held_files()
        self.ingest_deletes(result.gone, old, deletes)
        for path in (self.looked & old.keys()) | self.held.keys():
            if self.held.get(path) != old.get(path):
                tracked_files.hold(path, self.held.get(path))

    def look(self, paths: Iterable[str]) -> None:
        paths = [path for path in dict.fromkeys(paths) if path not in self.looked]
        self.looked.update(paths)
        self.engine.disk.look(paths, self.listing)
        self.to_discard = self.listing.temporary_files
        stats, tracked_files = {}, self.engine.files.by("path", filter(names.is_utf8, paths))
        for path in paths:
            if not names.is_utf8(path):
                self.refuse(names.printable(path), "its name is not UTF-8; rename it")
                continue
            tracked = tracked_files.get(path)
            if why := self.listing.why_unknown(path):
                # One warning for a folder, however many traces it hides.
                if path in self.listing.unknown:
                    self.held[path] = Hold("unknown", why)
            elif (stat := self.listing.present.get(path)) is None:
                if tracked:
                    self.unmatched[path] = tracked
            elif (not tracked or stat != tracked.stat) and (same := self.read(path, tracked)):
                stats[path] = same
        self.engine.files.update_stats(stats)

    def related(self) -> Iterator[str]:
        """Where the traces that these files might be were last seen."""
        tracked_files = self.engine.files
        named = tracked_files.by("trace_id", (found.id_key for found in self.changed.values()))
        same = tracked_files.with_digests(found.digest for found in self.changed.values())
        return (tracked.path for tracked in (*named.values(), *same))

    def moved(self) -> Iterator[TrackedFile]:
        """Tracked files that were renamed, while an empty or held file took their old name."""
        files = {
            (f.stat[:3], f.digest) for f in self.changed.values() if self.in_grace or self.held
        }
        for tracked in self.engine.files.with_digests(digest for _, digest in files):
            there = self.listing.present.get(tracked.path)
            if (
                there
                and there.inode != tracked.stat.inode
                and (tracked.stat[:3], tracked.digest) in files
            ):
                yield tracked

    def alike(self, found: ScannedFile, tracked: TrackedFile) -> float:
        old = None if _comes_back(tracked) else self.doc(tracked)
        return likeness(self.texts[found.path], old.text) if old else 0

    def refuse(self, path: str, reason: str) -> None:
        self.held[path] = Hold("refused", reason)

    def read(self, path: str, tracked: TrackedFile | None) -> FileStat | None:
        """Class a file as changed, held or in grace. Returns its stat if it is unchanged."""
        try:
            data, stat = self.engine.disk.read(path, limits.TRACE_BYTES)
        except FileNotFoundError:
            self.in_grace.add(path)
            return None
        except OSError as error:
            self.held[path] = Hold("unknown", unreadable(error))
            return None
        digest = names.sha256(data)
        if tracked and digest == tracked.digest:
            return stat
        if not data and path not in self.past_grace:
            self.in_grace.add(path)
        elif len(data) > limits.TRACE_BYTES:
            self.refuse(path, write_policy.TOO_LARGE)
        elif not names.is_safe(names.split(path)[1]):
            self.refuse(path, "its name is too long or has a backslash or control character")
        elif (text := trace.decoded(data)) is None:
            self.refuse(path, "it is not UTF-8; save it as UTF-8")
        else:
            found = ScannedFile(path, digest, frontmatter.split(text).scalar("id"), stat)
            if (tracked.trace_id if tracked else found.id_key).startswith(names.DIVERGENCE):
                self.ingest_divergence(found, text, _EDITED if tracked else _RESERVED)
            else:
                self.changed[path], self.texts[path] = found, text
                if tracked:
                    self.unmatched[path] = tracked
        return None

    def ingest_divergence(self, found: ScannedFile, text: str, why_held: str) -> None:
        """Know again a divergence file that Noema wrote, as after a rebuild. Hold any other."""
        log, source = self.txn.log, found.id_key.removeprefix(names.DIVERGENCE)
        try:
            state = fold(log, log.named(source, divergence.version_in(text)))
            doc = divergence.render(log, source, state) if state.diverged else None
        except (NotFoundError, MissingPayloadError):
            doc = None
        tracked = self.engine.files.of(found.id_key)
        elsewhere = tracked and tracked.path != found.path
        if doc and (doc.path, doc.text) == (names.split(found.path)[1], text) and not elsewhere:
            self.engine.files.put(found.as_tracked(found.id_key, doc.path, (), ()))
            self.engine.files.queue_write(found.id_key)
        else:
            self.refuse(found.path, why_held)

    def ingest_file(
        self,
        found: ScannedFile,
        trace_id: str,
        tracked: TrackedFile | None,
        row: TraceRow | None,
    ) -> None:
        area, path = names.split(found.path)
        was_area, was_path = names.split(tracked.path) if tracked else ("", "")
        # A suffix that Noema added is no part of the name that the trace asks for.
        doc = Doc(
            area,
            tracked.wanted_path if tracked and path == was_path else path,
            self.texts[found.path],
        )
        if trace_id.startswith(names.DIVERGENCE):
            self.refuse(found.path, _RESERVED)
            return
        if tracked and (tracked.digest, was_area, was_path) == (found.digest, area, path):
            self.taken.append(found.as_tracked(trace_id, doc.path, tracked.parents, tracked.seen))
        elif row and (row.digest, row.path) == (found.digest, names.join(area, path)):
            heads = row.shown.split(), row.diverged.split()
            self.taken.append(found.as_tracked(trace_id, row.wanted_path, *heads))
        else:
            parents, seen = (tracked.parents, tracked.seen) if tracked else ((), ())
            if (
                tracked
                and tracked.id_key == trace_id != found.id_key
                and (old := self.doc(tracked))
            ):
                doc = replace(
                    doc,
                    text=trace.with_frontmatter_restored(
                        doc.text, old.text, trace_id, self.engine.settings.name
                    ),
                )
            if tracked and row and not row.locked_by:
                doc, parents = self.past_lock(doc, tracked, row)
            if reason := write_policy.refusal(self.txn, trace_id, doc, parents, found.path):
                self.refuse(found.path, reason)
                return
            event = self.txn.emit(trace.action(was_area, area), trace_id, doc, parents, seen)
            self.taken.append(found.as_tracked(trace_id, doc.path, [event.hash], seen))
        if tracked and tracked.path not in self.unmatched:
            self.discard_trashed_copy(tracked)

    def past_lock(
        self, doc: Doc, tracked: TrackedFile, row: TraceRow
    ) -> tuple[Doc, tuple[str, ...]]:
        """An edit of a locked version would be void, so it moves onto the unlocked one."""
        was_locked = any(self.txn.log.version(hash).event.locked for hash in tracked.parents)
        if was_locked and (old := self.doc(tracked)):
            text = three_way.merge(old.text, doc.text, trace_rows.text(self.engine.db, row.n))
            if text is not None:
                return replace(doc, text=text), tuple(row.shown.split())
        return doc, tracked.parents

    def discard_trashed_copy(self, tracked: TrackedFile) -> None:
        """Remove the copy in the trash of a file that has come back, unless it was edited."""
        if self.engine.disk.has(tracked.path, tracked.digest):
            self.to_discard.append(tracked.path)

    def doc(self, tracked: TrackedFile) -> Doc | None:
        """The version that a file came from."""
        try:
            return fold(self.txn.log, tracked.parents).doc if tracked.parents else None
        except MissingPayloadError:
            return None

    def ingest_deletes(
        self, gone: Sequence[TrackedFile], old: dict[str, Hold], deletes: str
    ) -> None:
        absent = [r for r in gone if r.path not in self.listing.present and not _comes_back(r)]
        mass = bool(absent) and not deletes and self.is_mass([r.path for r in absent], old)
        for tracked in gone:
            overwritten = tracked.path in self.listing.present
            if old.get(tracked.path) == _MASS and not (deletes or overwritten):
                self.held[tracked.path] = _MASS
            elif not (overwritten or deletes or tracked.path in self.past_grace):
                self.in_grace.add(tracked.path)
            elif mass and not (overwritten or _comes_back(tracked)):
                self.held[tracked.path] = _MASS
            else:
                self.ingest_delete(tracked, deletes != "restore" or overwritten)

    def is_mass(self, paths: list[str], old: dict[str, Hold]) -> bool:
        disk, areas = self.engine.disk, {names.AREAS[names.split(path)[0]] for path in paths}
        if not all(map(disk.exists, areas)):
            return True
        held = {path for path, hold in old.items() if hold == _MASS and path not in self.looked}
        count = len(held.union(paths))
        tracked_files = self.engine.files.count() if count > MASS_DELETE else 0
        return is_mass_delete(count, tracked_files, any(map(disk.is_empty, areas)))

    def ingest_delete(self, tracked: TrackedFile, meant: bool) -> None:
        self.engine.files.drop(tracked.trace_id)
        self.engine.files.queue_write(tracked.trace_id)
        if meant and not _comes_back(tracked) and (doc := self.doc(tracked)):
            doc = replace(doc, area="trash")
            if not write_policy.refusal(self.txn, tracked.trace_id, doc, tracked.parents):
                self.txn.emit("trash", tracked.trace_id, doc, tracked.parents, tracked.seen)


def _comes_back(tracked: TrackedFile) -> bool:
    """Only `resolve` ends a divergence, and only `purge` empties the trash."""
    return tracked.trace_id.startswith(names.DIVERGENCE) or tracked.path.startswith("trash/")
