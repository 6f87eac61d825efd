"""One transaction: events, heads, the index, and a note of the files that are owed."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from noema_node.engine.engine import Core
from noema_node.model import clock, names
from noema_node.model.log.event import VERSION, Event, make_payload, new_ulid
from noema_node.model.log.history import MissingPayloadError, OffloadedError
from noema_node.model.merge import divergence
from noema_node.model.merge.fold import State, fold
from noema_node.model.team import roster
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db import database, members, streams
from noema_node.store.db.event_log import Log
from noema_node.store.db.streams import Streams
from noema_node.store.index import trace_rows
from noema_node.store.index.indexer import Indexer
from noema_node.store.index.trace_rows import Entry


@contextmanager
def batch(core: Core) -> Iterator["Batch"]:
    """The caller holds the write lock. The commit is the acknowledgement."""
    with database.transaction(core.db):
        work = Batch(core)
        yield work
        work.finish()
    if work.team_judged:
        members.remember(core.db, core.root)
    if work.logged:
        core.ring()


class Batch:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.log = Log(core.db, core.payloads)
        self.streams = Streams(core.db)
        self.stream = database.get_meta(core.db, "stream")
        self.logged = False
        self._touched: dict[str, None] = {}
        query = "SELECT id, role FROM members WHERE role != 'writer'"
        self._restricted = dict(core.db.execute(query).fetchall())
        self.team_changed = self.team_judged = False

    @cached_property
    def barred(self) -> str:
        return members.why_barred(self.core.db, self.core.manifest)

    def touch(self, trace_id: str) -> None:
        """Have this trace folded, indexed and written again."""
        if trace_id:
            self._touched[trace_id] = None

    def store(self, event: Event, payload: bytes | None, doc: Doc | None = None) -> None:
        # Barred until the team is judged again, so that it cannot erase anything meanwhile.
        if role := self._restricted.get(event.cortex_id):
            members.bar(self.core.db, event.hash, roster.WHY_VOID[role])
        self.team_changed |= bool(role) or not event.trace_id
        self.log.append(
            event, payload, local=event.stream == self.stream, barred=bool(role), doc=doc
        )
        self.streams.extend(event)
        self.touch(event.trace_id)
        self.logged = True

    def mint(self) -> None:
        """Begin a new stream."""
        self.stream = f"{self.core.manifest.id}.{secrets.token_hex(4)}"
        database.set_meta(self.core.db, "stream", self.stream)
        for key in self.core.own_keys():
            streams.pin(self.core.db, self.core.manifest.id, key)

    def judge(self) -> None:
        if self.team_changed:
            self.team_changed, self.team_judged = False, True
            for trace_id in members.refresh(self.core.db, self.core.manifest.founder):
                self.log.doubt(trace_id)
                self.touch(trace_id)
        self.log.judge()

    def declare(self, action: str, **fields: Any) -> None:
        """Log an event that is about the cortex or its team, and about no trace."""
        self.store(self._sign(action, clock.now_ms(), fields), None)

    def emit(
        self,
        action: str,
        trace_id: str,
        doc: Doc | None,
        parents: Iterable[str] = (),
        seen: Iterable[str] = (),
    ) -> Event:
        """Log a version of a trace. `seen` has the heads that its author had in a divergence."""
        self.judge()
        settings, parents = self.core.manifest, sorted(parents)
        heads = [self.log.version(hash).event for hash in self.log.heads(trace_id)]
        time = min(max([clock.now_ms(), *(head.time + 1 for head in heads)]), clock.LAST_MS)
        payload = make_payload(doc) if doc else None
        fields: dict[str, Any] = {"trace_id": trace_id, "parents": parents}
        if seen:
            fields["seen"] = sorted(seen)
        if doc and payload:
            fields |= {"area": doc.area, "payload": names.sha256(payload)}
        if doc and "source_locked" in doc.text and self._locks(doc, parents):
            fields["locked"] = True
        if settings.merge == "never":
            fields["merge"] = "never"
        event = self._sign(action, time, fields)
        self.store(event, payload, doc)
        return event

    def _locks(self, doc: Doc, parents: list[str]) -> bool:
        """A lock that this cortex holds outlives a change of its name."""
        locker = trace.locker(frontmatter.split(doc.text))
        held = any(self.log.version(hash).event.locked for hash in parents)
        return bool(locker) and (held or locker == self.core.manifest.name)

    def _sign(self, action: str, time: int, fields: dict[str, Any]) -> Event:
        settings, signer = self.core.manifest, self.core.signer
        is_ours = self.stream.startswith(settings.id + ".")
        if not is_ours or self.streams.keys.get(self.stream, signer.key) != signer.key:
            self.mint()
        prev, seq = self.streams.tip(self.stream)
        return signer.event(
            {
                "v": VERSION,
                "id": new_ulid(),
                "timestamp": clock.stamp(time, "milliseconds"),
                "action": action,
                "cortex_id": settings.id,
                "origin": settings.name,
                "stream": self.stream,
                "seq": seq + 1,
                **({"prev": prev} if prev else {"prev": None, **self.core.introduction()}),
                "vclock": self.streams.clock | {self.stream: seq + 1},
                **fields,
            }
        )

    def state(self, trace_id: str) -> State:
        self.judge()
        heads = self.log.heads(trace_id)
        return fold(self.log, heads) if heads else State(None, ())

    def finish(self) -> None:
        self.judge()
        self.streams.save()
        if not self._touched:
            return
        found = {}
        for trace_id in self._touched:
            # Without a payload the file stays as it is, and peers are asked for it.
            with suppress(MissingPayloadError):
                try:
                    found[trace_id] = self.entries(trace_id)
                except OffloadedError:
                    self.core.db.execute("REPLACE INTO deferred VALUES (?)", (trace_id,))
        indexer = Indexer(self.core.db, [*found, *map(divergence.id_for, found)])
        records, changed = self.core.records, list[str]()
        for trace_id, entries in found.items():
            for entry in entries:
                indexer.put(entry)
            changed += [entry.id for entry in entries]
            for gone in (trace_id, divergence.id_for(trace_id))[len(entries) :]:
                if indexer.had(gone) or (gone == trace_id and records.has_file(gone)):
                    indexer.remove(gone)
                    changed.append(gone)
        records.owe_unless_shown([*changed, *indexer.finish()])

    def entries(self, trace_id: str) -> list[Entry]:
        """What the index should hold: nothing, the trace, or the trace and its divergence."""
        state = self.state(trace_id)
        if state.doc is None:
            return []
        shown = sorted(map(self.log.version, state.shown), key=lambda version: version.rank)
        first, last = self.log.first(trace_id), shown[-1].event
        owner = next((v.event.cortex_id for v in shown if v.event.locked), "")
        entries = [Entry(trace_id, state.doc, state, first, last, owner)]
        if state.diverged:
            doc = divergence.render(self.log, trace_id, state)
            heads = State(doc, tuple(sorted(state.shown + state.diverged)))
            sides = [frontmatter.split(d.text) for h in heads.shown if (d := self.log.doc(h))]
            status = max(map(trace.status, sides), key=("", *trace.STATUSES).index)
            entries[0] = entries[0]._replace(
                sensitivity=trace.sensitivity(frontmatter.split(doc.text))
            )
            entries.append(
                Entry(divergence.id_for(trace_id), doc, heads, last, last, status=status)
            )
        return entries


def reindex(core: Core) -> None:
    """Draw every conclusion again from the log."""
    query = "SELECT DISTINCT trace_id FROM events WHERE trace_id != ''"
    trace_ids = [row[0] for row in core.db.execute(query)]
    with database.transaction(core.db):
        trace_rows.clear(core.db)
        members.refresh(core.db, core.manifest.founder)
        for start in range(0, len(trace_ids), 1000):
            core.progress("Indexing", start, len(trace_ids))
            work = Batch(core)
            for trace_id in trace_ids[start : start + 1000]:
                work.log.doubt(trace_id)
                work.touch(trace_id)
            work.finish()
        database.set_meta(core.db, "rules", trace_rows.RULES)
