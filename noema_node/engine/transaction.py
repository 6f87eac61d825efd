"""One transaction: events, heads, the index, and the queue of files to write."""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from noema_node.engine import shared_folders
from noema_node.engine.engine import Engine
from noema_node.model import attachment, clock, names
from noema_node.model.log.event import (
    ATTACH,
    FORMAT,
    NOEMA,
    RULE,
    VERSION,
    Event,
    make_payload,
    new_ulid,
)
from noema_node.model.log.history import MissingPayloadError, OffloadedError, Version
from noema_node.model.merge import divergence
from noema_node.model.merge.fold import fold
from noema_node.model.merge.state import State
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db import (
    checkpoints,
    database,
    log_queries,
    members,
    notices,
    streams,
    team_log,
)
from noema_node.store.db.event_log import EventLog
from noema_node.store.db.streams import Streams
from noema_node.store.index import batches, outdated, trace_rows
from noema_node.store.index.entries import Analysis, Entry, written_at
from noema_node.store.index.indexer import Indexer

# So that a header stays within its limit.
_MOST_UNDONE = 20_000


@contextmanager
def transaction(engine: Engine) -> Iterator["Transaction"]:
    """The caller holds the write lock. The commit is the acknowledgement."""
    with database.transaction(engine.db):
        txn = Transaction(engine)
        yield txn
        txn.finish()
    if txn.team_rebuilt:
        members.remember(engine.db, engine.root)
    if txn.logged:
        engine.notify_commit()


class Transaction:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.log = EventLog(engine.db, engine.payloads)
        self.streams = Streams(engine.db)
        self.stream = database.get_meta(engine.db, "stream")
        self.logged = False
        self.actor = engine.principal.actor
        self._changed: dict[str, None] = {}
        self._ended = members.ended_streams(engine.db)
        self.team_changed = self.team_rebuilt = False
        self._is_rebuilding = outdated.has_any(engine.db)
        self._outdated: set[str] = set()
        # Gives texts that another core has analysed for the index, and may wait for them.
        self.analysed: Callable[[], dict[Doc, Analysis]] = dict

    @cached_property
    def barred(self) -> str:
        return self.engine.why_barred()

    def mark_changed(self, trace_id: str) -> None:
        """Have this trace folded, indexed and written again.

        If its turn in a rebuild has not come yet, nothing that older rules concluded is kept.
        """
        if not trace_id:
            return
        self._changed[trace_id] = None
        if self._is_rebuilding and outdated.remove(self.engine.db, trace_id):
            self._outdated.add(trace_id)
            checkpoints.save(self.engine.db, trace_id, "")
            self.log.read_uninterpreted(trace_id)
            self.log.mark_outdated(trace_id)
        self.mark_changed(attachment.original_of(trace_id))

    def follow_rebuild(self) -> None:
        """After a rebuild has begun within this transaction, and worked out the team."""
        self._is_rebuilding, self._ended = True, members.ended_streams(self.engine.db)

    def hide_until_rebuilt(self, trace_ids: Collection[str]) -> None:
        """After a change of the team, their rows may show agents what a revoked member wrote."""
        outdated.hide_from_agents(self.engine.db, [*trace_ids, *self._derived_ids(trace_ids)])

    def append(self, event: Event, payload: bytes | None, doc: Doc | None = None) -> None:
        """An event that the team may not allow is barred until the team has been worked out."""
        db = self.engine.db
        is_new = event.seq == 1 and bool(
            self.engine.settings.founder or team_log.has_team_events(db)
        )
        if barred := is_new or event.stream in self._ended:
            members.bar(db, event.hash, "its author is not known yet")
        self.team_changed |= barred or not event.trace_id
        if event.action == "forget" and self.engine.settings.files.shared:
            shared_folders.note_forget(self.engine, self.log, event.trace_id)
        self.log.append(event, payload, local=event.stream == self.stream, barred=barred, doc=doc)
        self.streams.extend(event)
        self.mark_changed(event.trace_id)
        self.logged = True
        if is_new:
            self._update_team()

    def start_stream(self) -> None:
        """Begin a new stream."""
        self.stream = f"{self.engine.settings.id}.{secrets.token_hex(4)}"
        database.set_meta(self.engine.db, "stream", self.stream)
        for key in self.engine.own_keys():
            streams.pin(self.engine.db, self.engine.settings.id, key)

    def _update_team(self) -> None:
        self.team_changed, self.team_rebuilt = False, True
        db = self.engine.db
        changed = members.refresh(db, self.engine.settings) - {""}
        now = {*batches.first(db, sorted(changed)), *(changed & self._changed.keys())}
        # The rest follow in batches, as in a rebuild, or sooner if a write touches them.
        if later := changed - now:
            outdated.add_urgent(db, later)
            self.hide_until_rebuilt(later)
            self._is_rebuilding = True
        for trace_id in now:
            self.log.mark_outdated(trace_id)
            self.mark_changed(trace_id)
        self._ended = members.ended_streams(self.engine.db)
        self.log.follow_team()
        vars(self).pop("barred", None)

    def update_states(self) -> None:
        if self.team_changed:
            self._update_team()
        self.log.update_states()

    def emit_team_event(self, action: str, **fields: Any) -> None:
        """Log an event that is about the cortex or its team, and about no trace."""
        self.append(self._sign(action, clock.now_ms(), fields), None)

    def emit(
        self,
        action: str,
        trace_id: str,
        doc: Doc | None,
        parents: Iterable[str] = (),
        seen: Collection[str] = (),
        *,
        edit_of: str = "",
        mtime: int | None = None,
        locked: bool | None = None,
        undoes: Collection[str] = (),
        actor: str = "",
    ) -> Event:
        """Log a version of a trace. `seen` has the heads that its author had in a divergence.

        `edit_of` is the digest of the text that the author started from. A note says in its text
        whether it is locked. For an attachment, `locked` changes that.
        """
        self.update_states()
        settings, parents = self.engine.settings, sorted(parents)
        if is_attachment := names.is_attachment_id(trace_id):
            # A conflict copy's first event begins a history of its own.
            parents = [h for h in parents if self.log.version(h).event.trace_id == trace_id]
            if action == "forget" or (doc and doc.area == "trash"):
                self._log_conflict_copies(trace_id)
        elif doc and parents and self.trace_of(parents) != trace_id:
            # An editor has saved the note that was at this path before another one took it.
            trace_id, old = self.trace_of(parents), self.log.doc(parents[0])
            doc = Doc(doc.area, (old or doc).path, doc.text)
        heads = [self.log.version(hash).event for hash in self.log.heads(trace_id)]
        time = min(max([clock.now_ms(), *(head.time + 1 for head in heads)]), clock.LAST_MS)
        payload = make_payload(trace_id, doc) if doc else None
        fields: dict[str, Any] = {"trace_id": trace_id, "parents": parents}
        fields["actor"] = actor or self.actor
        if undoes:
            fields["undoes"] = " ".join(sorted(hash[:12] for hash in undoes)[:_MOST_UNDONE])
        with suppress(MissingPayloadError):
            earlier = (self.log.doc(parent) for parent in parents)
            if doc and parents and all(old and old.path != doc.path for old in earlier):
                fields["moved"] = True
        if seen:
            fields["seen"] = sorted(seen)
        if not is_attachment:
            fields["rule"] = RULE
            with suppress(MissingPayloadError):
                if seen and parents and (included := self.shown(parents, seen, edit_of).included):
                    fields["includes"] = sorted(included)
        if doc and payload:
            fields |= {"area": doc.area, "payload": names.sha256(payload)}
        if mtime is not None:
            fields["mtime"] = mtime
        if doc and is_attachment:
            action, fields["change"] = ATTACH, action
            locked = self._holds_lock(parents) if locked is None else locked
        if locked or (doc and "source_locked" in doc.text and self._locks(doc, parents)):
            fields["locked"] = True
        if settings.merge == "never":
            fields["merge"] = "never"
        event = self._sign(action, time, fields)
        self.append(event, payload, doc)
        return event

    def _log_conflict_copies(self, trace_id: str) -> None:
        """Make them attachments of their own, so that they stay when their original is deleted."""
        with suppress(MissingPayloadError):
            for copy in self.entries(trace_id)[1:]:
                self.emit("create", copy.id, copy.doc, mtime=written_at(copy.last), actor=NOEMA)

    def _holds_lock(self, parents: list[str]) -> bool:
        events = (self.log.version(hash).event for hash in parents)
        return any(e.locked and e.cortex_id == self.engine.settings.id for e in events)

    def _locks(self, doc: Doc, parents: list[str]) -> bool:
        """A lock that this cortex holds outlives a change of its name."""
        locker = trace.locker(frontmatter.split(doc.text))
        held = any(self.log.version(hash).event.locked for hash in parents)
        return bool(locker) and (held or locker == self.engine.settings.name)

    def _sign(self, action: str, time: int, fields: dict[str, Any]) -> Event:
        settings, signer = self.engine.settings, self.engine.signer
        is_ours = self.stream.startswith(settings.id + ".")
        if not is_ours or self.streams.keys.get(self.stream, signer.key) != signer.key:
            self.start_stream()
        prev, seq = self.streams.tip(self.stream)
        return signer.event(
            {
                "v": VERSION,
                "format": FORMAT,
                "id": new_ulid(),
                "timestamp": clock.to_iso(time, "milliseconds"),
                "action": action,
                "cortex_id": settings.id,
                "origin": settings.name,
                "stream": self.stream,
                "seq": seq + 1,
                **({"prev": prev} if prev else {"prev": None, **self.engine.introduction()}),
                "vclock": self.streams.stated_clock(self.stream) | {self.stream: seq + 1},
                **fields,
            }
        )

    def trace_of(self, parents: Collection[str]) -> str:
        return self.log.version(min(parents)).event.trace_id

    def shown(self, parents: Collection[str], seen: Collection[str], digest: str) -> State:
        """What a text with this digest was a merge of. It may have parts of the `seen` heads."""
        if seen:
            state = fold(self.log, [*parents, *seen])
            is_same = state.doc and names.sha256(state.doc.text.encode()) == digest
            if is_same and {*state.shown} == {*parents}:
                return state
        return fold(self.log, parents)

    def state(self, trace_id: str, *, keep_checkpoint: bool = False) -> State:
        self.update_states()
        heads = self.log.heads(trace_id)
        if len(heads) > 1 and names.is_attachment_id(trace_id):
            # A head whose conflict copy has events of its own lives on there.
            rest = [h for h in heads if not self.log.heads(attachment.copy_id(trace_id, h))]
            heads = rest or heads
        save = partial(checkpoints.save, self.engine.db, trace_id) if keep_checkpoint else None
        return fold(self.log, heads, save=save) if heads else State(None, ())

    def _keep_out_of_shares(self, trace_id: str) -> None:
        """Text that was written outside a shared folder must not get there by a merge."""
        state = self.state(trace_id)
        if (path := shared_folders.place_outside(self.engine, self.log, state)) and state.doc:
            doc, digest = replace(state.doc, path=path), names.sha256(state.doc.text.encode())
            self.emit(
                "update", trace_id, doc, state.shown, state.diverged, edit_of=digest, actor=NOEMA
            )
            why = "it was changed both inside and outside a shared folder, and stays outside"
            notices.post(self.engine.db, f"unshared {trace_id}", names.join(doc.area, path), why, 1)

    def finish(self) -> None:
        self.update_states()
        for trace_id in [*self._changed] if self.engine.settings.files.shared else ():
            if len(self.log.heads(trace_id)) > 1 and not self.barred:
                with suppress(MissingPayloadError):
                    self._keep_out_of_shares(trace_id)
        self.update_states()
        self.streams.save()
        if not self._changed:
            return
        found = {}
        for trace_id in self._changed:
            # Without a payload the file stays as it is, and peers are asked for it.
            with suppress(MissingPayloadError):
                try:
                    found[trace_id] = self.entries(trace_id, keep_checkpoint=True)
                except OffloadedError:
                    log_queries.defer_merge(self.engine.db, trace_id)
        entries = {entry.id: entry for some in found.values() for entry in some}
        before = [*found, *self._derived_ids(found)]
        # An outdated row that cannot be rebuilt goes until the payload comes. Its note stays.
        lacking = self._outdated - found.keys()
        dropped = {*lacking, *self._derived_ids(lacking)} - {*before, *entries}
        indexer = Indexer(
            self.engine.db, {*before, *entries, *dropped}, has_old_rows=bool(self._outdated)
        )
        files, changed = self.engine.files, [*entries]
        for trace_id in filter(indexer.had, dropped):
            indexer.remove(trace_id)
            changed += [trace_id] * trace_id.startswith(names.DIVERGENCE)
        analysed = self.analysed()
        for entry in entries.values():
            indexer.put(entry, analysed.get(entry.doc))
        for gone in dict.fromkeys(i for i in before if i not in entries):
            if indexer.had(gone) or (gone in found and files.has_file(gone)):
                indexer.remove(gone)
                changed.append(gone)
        files.queue_writes_if_outdated([*changed, *indexer.finish()])

    def _derived_ids(self, trace_ids: Collection[str]) -> list[str]:
        """The divergences and conflict copies that the index may have had for some traces."""
        attachments = [*filter(names.is_attachment_id, trace_ids)]
        rows = trace_rows.rows(self.engine.db, attachments).values() if attachments else ()
        copies = (attachment.copy_id(r.id, head) for r in rows for head in r.diverged.split())
        return [*map(divergence.id_for, trace_ids), *copies]

    def entries(self, trace_id: str, *, keep_checkpoint: bool = False) -> list[Entry]:
        """What the index should hold: the trace if any, then its divergence or conflict copies."""
        state = self.state(trace_id, keep_checkpoint=keep_checkpoint)
        if state.doc is None:
            return []
        shown = sorted(map(self.log.version, state.shown), key=lambda version: version.rank)
        first, last = self.log.first(trace_id), shown[-1].event
        owner = next((v.event.cortex_id for v in shown if v.event.locked), "")
        modified = _modified(state.doc, shown)
        entries = [Entry(trace_id, state.doc, state, first, last, owner, modified=modified)]
        if names.is_attachment_id(trace_id):
            for head in state.diverged:
                event, own = self.log.version(head).event, self.log.doc(head) or state.doc
                doc = Doc(
                    own.area, attachment.copy_path(state.doc.path, event.origin, head), own.text
                )
                copy = attachment.copy_id(trace_id, head)
                entries.append(Entry(copy, doc, State(doc, (head,)), event, event))
        elif state.diverged:
            doc = divergence.render(self.log, trace_id, state)
            heads = State(doc, tuple(sorted(state.shown + state.diverged)))
            sides = [frontmatter.split(d.text) for h in heads.shown if (d := self.log.doc(h))]
            status = max(map(trace.status, sides), key=("", *trace.STATUSES).index)
            level, readers = trace.sensitivity(frontmatter.split(doc.text)), trace.readers(*sides)
            entries[0] = entries[0]._replace(sensitivity=level, readers=readers)
            entry = Entry(divergence.id_for(trace_id), doc, heads, last, last, status=status)
            entries.append(entry._replace(readers=readers, note_path=state.doc.path))
        return entries


def _modified(doc: Doc, shown: list[Version]) -> int:
    """Of equal heads the oldest counts, since the others are copies that were made later."""
    digest = names.sha256(doc.text.encode()) if len(shown) > 1 else ""
    same = [written_at(version.event) for version in shown if version.digest == digest]
    return min(same) if same else max(written_at(version.event) for version in shown)
