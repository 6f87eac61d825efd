"""Turn what changed on disk into events. No byte of a file changes here."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from noema_node.engine import helper_process, shared_folders, write_policy
from noema_node.engine.engine import Engine
from noema_node.engine.files import rules, set_aside, stale_buffers
from noema_node.engine.transaction import Transaction, transaction
from noema_node.model import attachment, limits, names
from noema_node.model.errors import NotFoundError
from noema_node.model.log.event import EDITOR
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge import divergence
from noema_node.model.merge.fold import fold
from noema_node.model.merge.rule1 import three_way
from noema_node.model.scan_plan import (
    MASS_DELETE,
    FileStat,
    ScannedFile,
    TrackedFile,
    is_mass_delete,
    plan,
)
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.blobs.hashing import StillChangingError
from noema_node.store.db import notices, overwritten
from noema_node.store.db.tracked_files import Hold
from noema_node.store.fs.disk import unreadable
from noema_node.store.fs.listing import Listing
from noema_node.store.index import entries, trace_rows
from noema_node.store.index.trace_rows import TraceRow

_MASS = Hold(
    "deleted",
    "it is gone with many others, so the delete is held; run `noema sync --restore-deleted` "
    "to get them back, or `noema sync --confirm-deletes` to move them to the trash",
)
_BLANKED = (
    "it was blank although its time had not changed, as after a crash, so it is written again"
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
    engine: Engine,
    paths: Sequence[str],
    past_grace: Collection[str],
    deletes: str = "",
    *,
    of_mass: bool = False,
) -> set[str]:
    """Take in some paths, under the write lock.

    Returns the missing and emptied files, which may be saves in progress. They count once they
    are passed again as `past_grace`. `deletes`, which is `confirm` or `restore`, ends the hold on
    a mass delete. With `of_mass`, these paths are part of one.
    """
    with transaction(engine) as txn:
        txn.actor = EDITOR
        ingest = _Ingest(engine, txn, past_grace, rules.listing(engine))
        ingest.run(paths, deletes, of_mass)
    for path in ingest.to_discard:
        engine.disk.discard(path)
    return ingest.in_grace


@dataclass
class _Ingest:
    engine: Engine
    txn: Transaction
    past_grace: Collection[str]
    listing: Listing
    looked: set[str] = field(default_factory=set)
    changed: dict[str, ScannedFile] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    unmatched: dict[str, TrackedFile] = field(default_factory=dict)
    taken: list[TrackedFile] = field(default_factory=list)
    saved: list[str] = field(default_factory=list)
    held: dict[str, Hold] = field(default_factory=dict)
    in_grace: set[str] = field(default_factory=set)
    to_discard: list[str] = field(default_factory=list)

    def run(self, paths: Sequence[str], deletes: str, of_mass: bool) -> None:
        tracked_files = self.engine.files
        self.look(paths)
        self.analyse_ahead()
        if self.changed:
            self.look(list(self.related()))
            self.unmatched |= {tracked.path: tracked for tracked in self.moved()}
        changed, salt = list(self.changed.values()), self.engine.settings.id
        result = plan(
            changed,
            self.unmatched.values(),
            tracked_files,
            self.text_of,
            salt,
            self.engine.settings.files.shared_folder_of,
        )
        # All are read first, because a file may have moved to where another was recorded.
        before = tracked_files.by("trace_id", result.files.values())
        rows = trace_rows.rows(self.engine.db, result.files.values())
        self.txn.log.load_heads(result.files.values())
        for path, trace_id in result.files.items():
            self.ingest_file(self.changed[path], trace_id, before.get(trace_id), rows.get(trace_id))
        tracked_files.put(*self.taken)
        overwritten.clear(self.engine.db, self.saved)
        old = tracked_files.held_files()
        self.ingest_deletes(result.gone, old, deletes, of_mass)
        for path in (self.looked & old.keys()) | self.held.keys():
            if self.held.get(path) != old.get(path):
                tracked_files.hold(path, self.held.get(path))

    def analyse_ahead(self) -> None:
        """Have many new files analysed for the index, while their events are made here."""
        new = [path for path in self.changed if path not in self.unmatched]
        if len(new) >= limits.WORTH_A_HELPER:
            docs = [Doc(*names.split(path), self.texts[path]) for path in new]
            work = helper_process.begin(entries.analyse_all, docs)
            self.txn.analysed = lambda: dict(zip(docs, work.result(), strict=True))

    def look(self, paths: Iterable[str]) -> None:
        paths = [path for path in dict.fromkeys(paths) if path not in self.looked]
        self.looked.update(paths)
        stats, tracked_files = {}, self.engine.files.by("path", filter(names.is_utf8, paths))
        self.listing.look(paths, known=tracked_files)
        self.to_discard = self.listing.temporary_files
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
                if tracked and not self.listing.why_left_out(path):
                    self.unmatched[path] = tracked
                elif tracked and not self.engine.disk.exists(path):
                    # No delete. It comes back if it is ever no longer left out.
                    self.write_again(tracked)
            elif (not tracked or stat != tracked.stat) and (same := self.read(path, tracked)):
                stats[path] = same
                if tracked and same.mtime != tracked.stat.mtime:
                    # An editor saved the text that Noema wrote, so it has reloaded.
                    self.saved.append(tracked.trace_id)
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

    def text_of(self, file: ScannedFile) -> str | None:
        if not isinstance(file, TrackedFile):
            return self.texts[file.path]
        old = None if _comes_back(file) else self.doc(file)
        return old.text if old else None

    def write_again(self, tracked: TrackedFile) -> None:
        self.engine.files.drop(tracked.trace_id)
        self.engine.files.queue_write(tracked.trace_id)

    def content(self, path: str) -> tuple[bytes, FileStat, bool]:
        """A note's bytes or an attachment's block list, its stat, and whether it is all zeros."""
        if names.is_note(path):
            data, stat = self.engine.disk.read(path, limits.TRACE_BYTES)
            return data, stat, not data.strip(b"\0")
        hashed = self.engine.hashes.take(path)
        return hashed.text.encode(), hashed.stat, hashed.is_blank

    def refuse(self, path: str, reason: str) -> None:
        self.held[path] = Hold("refused", reason)

    def read(self, path: str, tracked: TrackedFile | None) -> FileStat | None:
        """Class a file as changed, held or in grace. Returns its stat if it is unchanged."""
        try:
            data, stat, is_blank = self.content(path)
        except FileNotFoundError:
            self.in_grace.add(path)
            return None
        except StillChangingError as error:
            self.held[path] = Hold("changing", str(error.strerror))
            return None
        except OSError as error:
            self.held[path] = Hold("unknown", unreadable(error))
            return None
        digest = names.sha256(data)
        if tracked and digest == tracked.digest:
            return stat
        if not stat.size and path not in self.past_grace:
            self.in_grace.add(path)
        elif is_blank and tracked and tracked.stat.size and stat.mtime == tracked.stat.mtime:
            self.engine.disk.discard(path)
            self.write_again(tracked)
            notices.post(self.engine.db, f"blanked {tracked.trace_id}", path, _BLANKED, days=1)
        elif len(data) > limits.TRACE_BYTES:
            self.refuse(path, write_policy.TOO_LARGE)
        elif not names.is_safe(names.split(path)[1]):
            self.refuse(path, "its name is too long or has a backslash or control character")
        elif (text := trace.decoded(data)) is None:
            self.refuse(path, "it is not UTF-8; save it as UTF-8")
        else:
            found = ScannedFile(path, digest, frontmatter.id_in(text), stat)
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
        elif not tracked and log.is_forgotten(source):
            set_aside.keep_unseen(self.engine, found.id_key, found.path)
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
        is_attachment = names.is_attachment_id(trace_id)
        if is_attachment and self.engine.files.has_pending_write(trace_id):
            # What it waited for may be this very file.
            self.engine.files.queue_write(trace_id)
        is_current = row and (row.digest, row.path) == (found.digest, names.join(area, path))
        is_saved = tracked and tracked.digest != found.digest and not is_attachment
        if tracked and is_saved and not is_current:
            tracked, as_written = stale_buffers.settle_save(self.txn, tracked, doc.text), tracked
            if tracked != as_written:
                self.engine.files.queue_write(trace_id)
        if tracked and (tracked.digest, was_area, was_path) == (found.digest, area, path):
            self.taken.append(found.as_tracked(trace_id, doc.path, tracked.parents, tracked.seen))
        elif row and is_current:
            heads = row.shown.split(), row.diverged.split()
            self.taken.append(found.as_tracked(trace_id, row.wanted_path, *heads))
        else:
            parents, seen = (tracked.parents, tracked.seen) if tracked else ((), ())
            if is_attachment and row and row.area == "trash" and not tracked:
                # An attachment has no file in the trash whose record would say what it came from.
                was_area, parents = "trash", tuple(row.shown.split())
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
            reason = write_policy.refusal(self.txn, trace_id, doc, parents, found.path)
            if is_attachment and found.digest not in (
                tracked and tracked.digest,
                row and row.digest,
            ):
                reason = reason or write_policy.secret_in_attachment(self.engine, found.path, doc)
            if reason:
                self.refuse(found.path, reason)
                return
            action, mtime = trace.action(was_area, area), found.stat.mtime // 1_000_000
            edit_of = tracked.digest if tracked else ""
            guest = shared_folders.guest_who_wrote(self.engine, doc, found.path)
            event = self.txn.emit(
                action, trace_id, doc, parents, seen, edit_of=edit_of, mtime=mtime, actor=guest
            )
            self.taken.append(found.as_tracked(trace_id, doc.path, [event.hash], seen))
        self.saved += [trace_id] if is_saved else []
        if tracked and tracked.path not in self.unmatched:
            self.discard_trashed_copy(tracked)

    def past_lock(
        self, doc: Doc, tracked: TrackedFile, row: TraceRow
    ) -> tuple[Doc, tuple[str, ...]]:
        """An edit of a locked version would be void, so it moves onto the unlocked one."""
        was_locked = any(self.txn.log.version(hash).event.locked for hash in tracked.parents)
        if was_locked and (old := self.doc(tracked)):
            current = trace_rows.text(self.engine.db, row.n)
            may_merge = names.is_note(doc.path) or current == old.text
            if may_merge and (text := three_way.merge(old.text, doc.text, current)) is not None:
                return replace(doc, text=text), tuple(row.shown.split())
        return doc, tracked.parents

    def discard_trashed_copy(self, tracked: TrackedFile) -> None:
        """Remove the copy in the trash of a file that has come back, unless it was edited."""
        if self.engine.disk.has(tracked.path, tracked.digest):
            self.to_discard.append(tracked.path)

    def doc(self, tracked: TrackedFile) -> Doc | None:
        """The version that a file came from."""
        try:
            source = tracked.parents, tracked.seen, tracked.digest
            return self.txn.shown(*source).doc if tracked.parents else None
        except MissingPayloadError:
            return None

    def ingest_deletes(
        self, gone: Sequence[TrackedFile], old: dict[str, Hold], deletes: str, of_mass: bool
    ) -> None:
        absent = [r for r in gone if r.path not in self.listing.present]
        mass = of_mass or (not deletes and is_mass(self.engine, absent, old, self.looked))
        for tracked in gone:
            is_replaced = tracked.path in self.listing.present
            if old.get(tracked.path) == _MASS and not (deletes or is_replaced):
                self.held[tracked.path] = _MASS
            elif not (is_replaced or deletes or self.is_past_grace(tracked)):
                self.in_grace.add(tracked.path)
            elif mass and not (is_replaced or _comes_back(tracked)):
                self.held[tracked.path] = _MASS
            else:
                self.ingest_delete(tracked, deletes != "restore" or is_replaced)

    def is_past_grace(self, tracked: TrackedFile) -> bool:
        """A missing attachment may be the file that is being hashed under another name."""
        sizes = () if names.is_note(tracked.path) else [*self.engine.hashes.under_way.values()]
        return tracked.path in self.past_grace and tracked.stat.size not in sizes

    def ingest_delete(self, tracked: TrackedFile, meant: bool) -> None:
        self.write_again(tracked)
        if meant and not _comes_back(tracked) and (doc := self.doc(tracked)):
            # A conflict copy shows a version that has its original's path.
            is_copy = attachment.original_of(tracked.trace_id)
            doc = Doc("trash", tracked.wanted_path if is_copy else doc.path, doc.text)
            if not write_policy.refusal(self.txn, tracked.trace_id, doc, tracked.parents):
                source = tracked.parents, tracked.seen
                guest = shared_folders.guest_who_wrote(self.engine, doc, tracked.path)
                self.txn.emit(
                    "trash", tracked.trace_id, doc, *source, edit_of=tracked.digest, actor=guest
                )


def is_mass(
    engine: Engine, absent: Iterable[TrackedFile], old: dict[str, Hold], looked: Collection[str]
) -> bool:
    """Whether these are a mass delete, with those that are held as one and were not `looked` at."""
    if not (paths := [tracked.path for tracked in absent if not _comes_back(tracked)]):
        return False
    disk, areas = engine.disk, {names.AREAS[names.split(path)[0]] for path in paths}
    if not all(map(disk.exists, areas)):
        return True
    held = {path for path, hold in old.items() if hold == _MASS}.difference(looked)
    gone, emptied = held.union(paths), any(map(disk.is_empty, areas))
    if len(gone) <= MASS_DELETE:
        return is_mass_delete(len(gone), 0, emptied)
    # Each kind is also counted alone, or many images would hide the loss of every note.
    total, attachments = engine.files.count(), engine.files.count_attachments()
    notes = sum(map(names.is_note, gone))
    shares = (len(gone), total), (notes, total - attachments), (len(gone) - notes, attachments)
    return any(is_mass_delete(*share, emptied) for share in shares)


def _comes_back(tracked: TrackedFile) -> bool:
    """Only `resolve` ends a divergence, and only `purge` empties the trash."""
    return tracked.trace_id.startswith(names.DIVERGENCE) or tracked.path.startswith("trash/")
