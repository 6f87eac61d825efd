"""Turn what changed on disk into events. No byte of a file changes here."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from noema_node.engine import write_policy
from noema_node.engine.engine import Core
from noema_node.engine.transaction import Batch, batch
from noema_node.model import limits, names
from noema_node.model.errors import NotFoundError
from noema_node.model.log.history import MissingPayloadError
from noema_node.model.merge import divergence, three_way
from noema_node.model.merge.fold import fold
from noema_node.model.scan_plan import (
    MASS_DELETE,
    Found,
    Record,
    Stamp,
    is_mass_delete,
    likeness,
    plan,
)
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db.tracked_files import Hold
from noema_node.store.fs.disk import Listing, unreadable
from noema_node.store.index import trace_rows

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


def take(core: Core, paths: Sequence[str], ripe: Collection[str], deletes: str = "") -> set[str]:
    """Take in some paths, under the write lock.

    Returns the missing and emptied files, which may be saves in progress. They count once they
    are passed again as `ripe`. `deletes` ends a hold on a mass delete: `confirm` or `restore`.
    """
    with batch(core) as work:
        intake = _Intake(core, work, ripe)
        intake.run(paths, deletes)
    for path in intake.litter:
        core.disk.discard(path)
    return intake.doubtful


@dataclass
class _Intake:
    core: Core
    work: Batch
    ripe: Collection[str]
    listing: Listing = field(default_factory=Listing)
    looked: set[str] = field(default_factory=set)
    changed: dict[str, Found] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    loose: dict[str, Record] = field(default_factory=dict)
    taken: list[Record] = field(default_factory=list)
    holds: dict[str, Hold] = field(default_factory=dict)
    doubtful: set[str] = field(default_factory=set)
    litter: list[str] = field(default_factory=list)

    def run(self, paths: Sequence[str], deletes: str) -> None:
        records = self.core.records
        self.look(paths)
        if self.changed:
            self.look(list(self.related()))
            self.loose |= {record.path: record for record in self.moved()}
        changed, salt = list(self.changed.values()), self.core.manifest.id
        result = plan(changed, self.loose.values(), records, self.alike, salt)
        # All are read first, because a file may have moved to where another was recorded.
        before = records.by("trace_id", result.files.values())
        rows = trace_rows.rows(self.core.db, result.files.values())
        self.work.log.load_heads(result.files.values())
        for path, trace_id in result.files.items():
            self.take_file(self.changed[path], trace_id, before.get(trace_id), rows.get(trace_id))
        records.put(*self.taken)
        old = records.holds()
        self.take_deletes(result.gone, old, deletes)
        for path in (self.looked & old.keys()) | self.holds.keys():
            if self.holds.get(path) != old.get(path):
                records.hold(path, self.holds.get(path))

    def look(self, paths: Iterable[str]) -> None:
        paths = [path for path in dict.fromkeys(paths) if path not in self.looked]
        self.looked.update(paths)
        self.core.disk.look(paths, self.listing)
        self.litter = self.listing.leftovers
        stamps, recorded = {}, self.core.records.by("path", filter(names.is_utf8, paths))
        for path in paths:
            if not names.is_utf8(path):
                self.refuse(names.printable(path), "its name is not UTF-8; rename it")
                continue
            record = recorded.get(path)
            if why := self.listing.why_unknown(path):
                # One warning for a folder, however many traces it hides.
                if path in self.listing.unknown:
                    self.holds[path] = Hold("unknown", why)
            elif (stamp := self.listing.present.get(path)) is None:
                if record:
                    self.loose[path] = record
            elif (not record or stamp != record.stamp) and (same := self.read(path, record)):
                stamps[path] = same
        self.core.records.restamp(stamps)

    def related(self) -> Iterator[str]:
        """Where the traces that these files might be were last seen."""
        records = self.core.records
        named = records.by("trace_id", (found.id_key for found in self.changed.values()))
        same = records.with_digests(found.digest for found in self.changed.values())
        return (record.path for record in (*named.values(), *same))

    def moved(self) -> Iterator[Record]:
        """Records whose very file is among the changed, though one in doubt has its old name."""
        files = {
            (f.stamp[:3], f.digest) for f in self.changed.values() if self.doubtful or self.holds
        }
        for record in self.core.records.with_digests(digest for _, digest in files):
            there = self.listing.present.get(record.path)
            if (
                there
                and there.inode != record.stamp.inode
                and (record.stamp[:3], record.digest) in files
            ):
                yield record

    def alike(self, found: Found, record: Record) -> float:
        old = None if _comes_back(record) else self.doc(record)
        return likeness(self.texts[found.path], old.text) if old else 0

    def refuse(self, path: str, reason: str) -> None:
        self.holds[path] = Hold("refused", reason)

    def read(self, path: str, record: Record | None) -> Stamp | None:
        """Sort one file into changed, held or doubtful. Returns its stamp if it is unchanged."""
        try:
            data, stamp = self.core.disk.read(path, limits.TRACE_BYTES)
        except FileNotFoundError:
            self.doubtful.add(path)
            return None
        except OSError as error:
            self.holds[path] = Hold("unknown", unreadable(error))
            return None
        digest = names.sha256(data)
        if record and digest == record.digest:
            return stamp
        if not data and path not in self.ripe:
            self.doubtful.add(path)
        elif len(data) > limits.TRACE_BYTES:
            self.refuse(path, write_policy.TOO_LARGE)
        elif not names.is_safe(names.split(path)[1]):
            self.refuse(path, "its name is too long or has a backslash or control character")
        elif (text := trace.decoded(data)) is None:
            self.refuse(path, "it is not UTF-8; save it as UTF-8")
        else:
            found = Found(path, digest, frontmatter.split(text).scalar("id"), stamp)
            if (record.trace_id if record else found.id_key).startswith(names.DIVERGENCE):
                self.take_divergence(found, text, _EDITED if record else _RESERVED)
            else:
                self.changed[path], self.texts[path] = found, text
                if record:
                    self.loose[path] = record
        return None

    def take_divergence(self, found: Found, text: str, why_held: str) -> None:
        """Know again a divergence file that Noema wrote, as after a rebuild. Hold any other."""
        log, source = self.work.log, found.id_key.removeprefix(names.DIVERGENCE)
        try:
            state = fold(log, log.named(source, divergence.version_in(text)))
            doc = divergence.render(log, source, state) if state.diverged else None
        except (NotFoundError, MissingPayloadError):
            doc = None
        record = self.core.records.of(found.id_key)
        elsewhere = record and record.path != found.path
        if doc and (doc.path, doc.text) == (names.split(found.path)[1], text) and not elsewhere:
            self.core.records.put(found.recorded(found.id_key, doc.path, (), ()))
            self.core.records.owe(found.id_key)
        else:
            self.refuse(found.path, why_held)

    def take_file(
        self, found: Found, trace_id: str, record: Record | None, row: sqlite3.Row | None
    ) -> None:
        area, path = names.split(found.path)
        was_area, was_path = names.split(record.path) if record else ("", "")
        # A suffix that Noema added is no part of the name that the trace asks for.
        doc = Doc(
            area, record.claim if record and path == was_path else path, self.texts[found.path]
        )
        if trace_id.startswith(names.DIVERGENCE):
            self.refuse(found.path, _RESERVED)
            return
        if record and (record.digest, was_area, was_path) == (found.digest, area, path):
            self.taken.append(found.recorded(trace_id, doc.path, record.parents, record.seen))
        elif row and (row["digest"], row["path"]) == (found.digest, names.join(area, path)):
            heads = row["shown"].split(), row["diverged"].split()
            self.taken.append(found.recorded(trace_id, row["claim"], *heads))
        else:
            parents, seen = (record.parents, record.seen) if record else ((), ())
            if record and record.id_key == trace_id != found.id_key and (old := self.doc(record)):
                doc = replace(
                    doc, text=trace.healed(doc.text, old.text, trace_id, self.core.manifest.name)
                )
            if record and row and not row["locked_by"]:
                doc, parents = self.past_lock(doc, record, row)
            if reason := write_policy.refusal(self.work, trace_id, doc, parents, found.path):
                self.refuse(found.path, reason)
                return
            event = self.work.emit(trace.action(was_area, area), trace_id, doc, parents, seen)
            self.taken.append(found.recorded(trace_id, doc.path, [event.hash], seen))
        if record and record.path not in self.loose:
            self.retire(record)

    def past_lock(self, doc: Doc, record: Record, row: sqlite3.Row) -> tuple[Doc, tuple[str, ...]]:
        """An edit of a locked version would be void, so it moves onto the unlocked one."""
        was_locked = any(self.work.log.version(hash).event.locked for hash in record.parents)
        if was_locked and (old := self.doc(record)):
            text = three_way.merge(old.text, doc.text, trace_rows.text(self.core.db, row["n"]))
            if text is not None:
                return replace(doc, text=text), tuple(row["shown"].split())
        return doc, record.parents

    def retire(self, record: Record) -> None:
        """Remove the copy in the trash of a file that has come back, unless it was edited."""
        if self.core.disk.has(record.path, record.digest):
            self.litter.append(record.path)

    def doc(self, record: Record) -> Doc | None:
        """The version that a file came from."""
        try:
            return fold(self.work.log, record.parents).doc if record.parents else None
        except MissingPayloadError:
            return None

    def take_deletes(self, gone: Sequence[Record], old: dict[str, Hold], deletes: str) -> None:
        absent = [r for r in gone if r.path not in self.listing.present and not _comes_back(r)]
        mass = bool(absent) and not deletes and self.is_mass([r.path for r in absent], old)
        for record in gone:
            replaced = record.path in self.listing.present
            if old.get(record.path) == _MASS and not (deletes or replaced):
                self.holds[record.path] = _MASS
            elif not (replaced or deletes or record.path in self.ripe):
                self.doubtful.add(record.path)
            elif mass and not (replaced or _comes_back(record)):
                self.holds[record.path] = _MASS
            else:
                self.take_delete(record, deletes != "restore" or replaced)

    def is_mass(self, paths: list[str], old: dict[str, Hold]) -> bool:
        disk, areas = self.core.disk, {names.AREAS[names.split(path)[0]] for path in paths}
        if not all(map(disk.exists, areas)):
            return True
        held = {path for path, hold in old.items() if hold == _MASS and path not in self.looked}
        count = len(held.union(paths))
        recorded = self.core.records.count() if count > MASS_DELETE else 0
        return is_mass_delete(count, recorded, any(map(disk.is_empty, areas)))

    def take_delete(self, record: Record, meant: bool) -> None:
        self.core.records.drop(record.trace_id)
        self.core.records.owe(record.trace_id)
        if meant and not _comes_back(record) and (doc := self.doc(record)):
            doc = replace(doc, area="trash")
            if not write_policy.refusal(self.work, record.trace_id, doc, record.parents):
                self.work.emit("trash", record.trace_id, doc, record.parents, record.seen)


def _comes_back(record: Record) -> bool:
    """Only `resolve` ends a divergence, and only `purge` empties the trash."""
    return record.trace_id.startswith(names.DIVERGENCE) or record.path.startswith("trash/")
