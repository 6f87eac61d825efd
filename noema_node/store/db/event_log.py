"""The event log: what is stored, and which versions of each trace are its heads."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from copy import copy

from noema_node.model import limits, names
from noema_node.model.errors import NotFoundError
from noema_node.model.log import history
from noema_node.model.log.event import CONTENT_ACTIONS, Event, decode, read_payload
from noema_node.model.log.history import MissingPayloadError, Version
from noema_node.model.team.member import REVOKED
from noema_node.model.text.trace import Doc
from noema_node.store.db import changes, checkpoints
from noema_node.store.db.database import DamagedError, Database, demand_scrub, execute_in
from noema_node.store.db.payloads import Payloads

_BROKEN = "its payload breaks the format or the limit of 4 MiB"
# A merge may replay thousands of versions of a long note.
_CACHED_CHARS = 32 * limits.MIB
_VERDICT = "(state, reason, head, depth, content, digest)"
_VERSION = "n, state, depth, content, digest, header, signature"


class EventLog:
    """Also the fold's `History`. What it caches holds for one transaction or one read."""

    def __init__(self, db: Database, payloads: Payloads) -> None:
        self.db = db
        self.payloads = payloads
        self._versions: dict[str, Version] = {}
        self._docs: dict[str, Doc | None] = {}
        self._cached_chars = 0
        self._team: dict[str, tuple[str, str]] | None = None
        self._heads: dict[str, list[str]] = {}
        self._outdated: set[str] = set()
        self._waiting: set[str] = set()

    def _version(self, row: sqlite3.Row) -> Version:
        n, state, depth, content, digest, header, signature = row
        event = self._as_admitted(decode(header, signature))
        return Version(event, depth, state == "live", content == "erased", digest, n)

    def _as_admitted(self, event: Event) -> Event:
        """With its author's admitted name, whatever it claims. A revoked member holds no lock."""
        if self._team is None:
            rows = self.db.execute("SELECT id, name, role FROM members")
            self._team = {cortex_id: (name, role) for cortex_id, name, role in rows}
        if known := self._team.get(event.cortex_id):
            event.origin, event.is_by_member = known[0], True
            event.locked &= known[1] != REVOKED
        elif any(name == event.origin for name, _ in self._team.values()):
            event.origin = event.cortex_id
        return event

    def follow_team(self) -> None:
        """After the team was worked out again."""
        self._team = None
        self._versions.clear()

    def find(self, hash: str) -> Version | None:
        if hash not in self._versions:
            row = self.db.execute(
                f"SELECT {_VERSION} FROM events WHERE hash = ?", (hash,)
            ).fetchone()
            if row is None:
                return None
            self._versions[hash] = self._version(row)
        return self._versions[hash]

    def version(self, hash: str) -> Version:
        version = self._versions.get(hash) or self.find(hash)
        if version is None:
            raise DamagedError("an event is missing from the log")
        return version

    def doc(self, hash: str) -> Doc | None:
        if hash not in self._docs:
            version = self.version(hash)
            if version.erased or version.event.action not in CONTENT_ACTIONS:
                return None
            payload = self.payloads.get(version.arrival)
            # After an erasure that proved void, it may be that no node has this any more.
            if payload is None and self._was_erased(version.event.trace_id):
                return None
            if payload is None:
                raise MissingPayloadError(hash)
            self._remember(hash, read_payload(version.event, payload))
        return self._docs[hash]

    def _remember(self, hash: str, doc: Doc | None) -> None:
        if self._cached_chars > _CACHED_CHARS:
            self._docs, self._cached_chars = {}, 0
        self._docs[hash] = doc
        self._cached_chars += len(doc.text) if doc else 0

    def checkpoint(self, trace_id: str) -> str:
        return checkpoints.read(self.db, trace_id)

    def _was_erased(self, trace_id: str) -> bool:
        return any(v.event.action in ("purge", "forget") for v in self.versions(trace_id))

    def was_ended_unseen(self, trace_id: str) -> bool:
        """Whether a trace is gone although this node wrote it, and nobody who saw that ended it.

        Its author was revoked, or it merely shares its id with a trace that was forgotten.
        """
        query = "SELECT hash FROM events WHERE trace_id = ? AND local AND depth = 0"
        own = {hash for (hash,) in self.db.execute(query, (trace_id,))}
        heads = self.heads(trace_id)
        return bool(own and own - {v.event.hash for v in history.ancestry(self, heads)})

    def heads(self, trace_id: str) -> list[str]:
        if trace_id not in self._heads:
            self.load_heads([trace_id])
        return self._heads[trace_id]

    def load_heads(self, trace_ids: Iterable[str]) -> None:
        new: dict[str, list[str]] = {i: [] for i in trace_ids if i not in self._heads}
        query = (
            "SELECT trace_id, hash, head FROM events INDEXED BY events_open"
            " WHERE trace_id IN ? AND (head OR state = 'waiting')"
        )
        for trace_id, hash, head in execute_in(self.db, query, new):
            if head:
                new[trace_id].append(hash)
            else:
                self._waiting.add(trace_id)
        self._heads |= new

    def versions(self, trace_id: str, from_depth: int = 0) -> list[Version]:
        query = f"SELECT {_VERSION} FROM events WHERE trace_id = ? AND depth >= ?"
        return [self._version(row) for row in self.db.execute(query, (trace_id, from_depth))]

    def has_several_roots(self, trace_id: str) -> bool:
        query = "SELECT count(*) FROM events WHERE trace_id = ? AND depth = 0 AND state = 'live'"
        return bool(self.db.execute(query, (trace_id,)).fetchone()[0] > 1)

    def first(self, trace_id: str) -> Event:
        """The oldest version that began the trace."""
        heads = [self.version(hash) for hash in self.heads(trace_id)]
        if any(version.depth for version in heads):
            query = f"SELECT {_VERSION} FROM events INDEXED BY events_by_trace WHERE trace_id = ?"
            rows = self.db.execute(query + " AND depth = 0 AND state != 'waiting'", (trace_id,))
            heads = [self._version(row) for row in rows]
        return min(heads, key=lambda version: version.rank).event

    def append(
        self, event: Event, payload: bytes | None, *, local: bool, barred: bool, doc: Doc | None
    ) -> None:
        """Store an event. Unless it is simply one more version, `update_states` must follow."""
        content, digest = self._describe(event, payload, doc)
        usable = content in ("stored", "lacking") and not barred
        parents = self._plain_parents(event) if usable else None
        depth = 1 + max((parent.depth for parent in parents or ()), default=-1)
        state = "live" if parents is not None else "waiting" if event.trace_id else "void"
        state = state if event.trace_id or event.flaw else "live"
        row = (event.hash, event.stream, event.seq, event.trace_id, event.payload_hash, local)
        n = self.db.execute(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *row,
                state,
                event.flaw,
                parents is not None,
                depth,
                content,
                digest,
                event.header,
                event.signature,
            ),
        ).lastrowid
        assert n is not None
        if event.trace_id:
            changes.add(self.db, n, event)
        if payload is not None and event.payload_hash:
            like = self.find(event.parents[0]) if event.parents else None
            self.payloads.put(n, event.payload_hash, payload, like.arrival if like else None)
        if parents is not None:
            self._versions[event.hash] = Version(
                self._as_admitted(copy(event)), depth, True, False, digest, n
            )
            for parent in event.parents:
                self.db.execute("UPDATE events SET head = 0 WHERE hash = ?", (parent,))
            heads = self._heads[event.trace_id]
            heads[:] = [hash for hash in heads if hash not in event.parents] + [event.hash]
        elif event.trace_id:
            self._outdated.add(event.trace_id)

    def _describe(self, event: Event, payload: bytes | None, doc: Doc | None) -> tuple[str, str]:
        if not event.payload_hash:
            return "none", ""
        if payload is None:
            return "lacking", ""
        if event.flaw or event.action not in CONTENT_ACTIONS:
            return "stored", ""
        self._remember(event.hash, doc := doc or read_payload(event, payload))
        return ("stored", names.sha256(doc.text.encode())) if doc else ("broken", "")

    def _plain_parents(self, event: Event) -> list[Version] | None:
        """The parents of an ordinary new version, whose effect needs no look at older history."""
        if event.flaw or event.action not in CONTENT_ACTIONS:
            return None
        heads = self.heads(event.trace_id)
        if event.trace_id in self._outdated or event.trace_id in self._waiting:
            return None
        if any(self.version(hash).event.action == "forget" for hash in heads):
            return None
        parents = []
        for hash in event.parents:
            parent = self.find(hash)
            if parent is None or not parent.live or parent.event.trace_id != event.trace_id:
                return None
            if parent.event.locked and parent.event.cortex_id != event.cortex_id:
                return None
            parents.append(parent)
        return parents

    def supply(self, event: Event, payload: bytes) -> bool:
        """Store the payload of an event that came without it, if it is still wanted."""
        row = self.db.execute(
            "SELECT n FROM events WHERE hash = ? AND content = 'lacking'", (event.hash,)
        ).fetchone()
        if row:
            like = self.find(event.parents[0]) if event.parents else None
            self.payloads.put(row[0], event.payload_hash, payload, like.arrival if like else None)
            self.db.execute(
                "UPDATE events SET content = ?, digest = ? WHERE n = ?",
                (*self._describe(event, payload, None), row[0]),
            )
            self.mark_outdated(event.trace_id)
            checkpoints.save(self.db, event.trace_id, "")
        return bool(row)

    def read_uninterpreted(self, trace_id: str) -> None:
        """Read the payloads that an older release stored without knowing their action."""
        query = "SELECT n, header FROM events WHERE trace_id = ? AND (content, digest) = (?, '')"
        for n, header in self.db.execute(query, (trace_id, "stored")).fetchall():
            described = self._describe(decode(header, ""), self.payloads.get(n), None)
            self.db.execute(
                "UPDATE events SET content = ?, digest = ? WHERE n = ?", (*described, n)
            )

    def mark_outdated(self, trace_id: str) -> None:
        """Have the next `update_states` work out this trace's event states again."""
        if trace_id:
            self._outdated.add(trace_id)

    def update_states(self) -> None:
        """Work out states, heads and erasure for the traces that are marked as outdated."""
        while self._outdated:
            trace_id, written = self._outdated.pop(), self.db.total_changes
            rows = self.db.execute(
                "SELECT n, hash, content, digest, header, signature FROM events WHERE trace_id = ?",
                (trace_id,),
            ).fetchall()
            barred = {row["hash"]: _BROKEN for row in rows if row["content"] == "broken"}
            query = "SELECT * FROM barred WHERE hash IN ?"
            barred.update(execute_in(self.db, query, (row["hash"] for row in rows)))
            states = history.version_states(
                [self._as_admitted(decode(row["header"], row["signature"])) for row in rows], barred
            )
            doomed, updates = set(), []
            for n, hash, content, digest, *_ in rows:
                if hash in states.erased and content != "none":
                    doomed |= {n} if content in ("stored", "broken") else set()
                    content, digest = "erased", ""
                elif content == "erased":
                    content = "lacking"
                state = (
                    "void"
                    if hash in states.void
                    else "live"
                    if hash in states.depths
                    else "waiting"
                )
                depth, head = states.depths.get(hash, 0), hash in states.heads
                updates.append((state, states.void.get(hash, ""), head, depth, content, digest, n))
                self._versions.pop(hash, None)
                self._docs.pop(hash, None)
            self.db.executemany(
                f"UPDATE events SET {_VERDICT} = (?1, ?2, ?3, ?4, ?5, ?6)"
                f" WHERE n = ?7 AND {_VERDICT} != (?1, ?2, ?3, ?4, ?5, ?6)",
                updates,
            )
            self._heads.pop(trace_id, None)
            self._waiting.discard(trace_id)
            if self.db.total_changes != written:
                checkpoints.save(self.db, trace_id, "")
            if doomed:
                self.payloads.erase(doomed)
                demand_scrub(self.db, "words")
            if len(states.erased) == len(rows) and self.db.total_changes != written:
                demand_scrub(self.db, "pages")

    def unshared(self, digest: str) -> Sequence[Version]:
        """This node's own first versions with this text that nothing has been built on."""
        rows = self.db.execute(
            f"SELECT {_VERSION} FROM events WHERE digest = ? AND local AND head AND depth = 0",
            (digest,),
        )
        return [self._version(row) for row in rows]

    def known_since(self, trace_id: str) -> int:
        query = "SELECT min(n) FROM events INDEXED BY events_by_trace WHERE trace_id = ?"
        return int(self.db.execute(query, (trace_id,)).fetchone()[0])

    def named(self, trace_id: str, version: str) -> list[str]:
        """The heads of a version: hash prefixes joined by `+`, or an event's id."""
        query = (
            "SELECT hash FROM events WHERE hash >= ?1 AND hash < ?1 || 'g'"
            " AND +trace_id = ?2 AND state != 'waiting'"
        )
        heads = []
        for part in version.split("+"):
            found = [row[0] for row in self.db.execute(query, (part, trace_id))] if part[3:] else []
            found = found or [
                v.event.hash for v in self.versions(trace_id) if v.live and v.event.id == part
            ]
            if len(found) != 1 or not part:
                raise NotFoundError(
                    f"{trace_id} has no version {version!r}. `noema events {trace_id}` lists them."
                )
            heads += found
        return heads

    def newest(self, limit: int) -> Iterator[Version]:
        rows = self.db.execute(f"SELECT {_VERSION} FROM events ORDER BY n DESC LIMIT ?", (limit,))
        return map(self._version, rows)

    def since(self, arrival: int, limit: int) -> Iterator[Version]:
        query = f"SELECT {_VERSION} FROM events WHERE n > ? ORDER BY n LIMIT ?"
        return map(self._version, self.db.execute(query, (arrival, limit)))

    def numbered(self, numbers: Iterable[int]) -> Iterator[Version]:
        return map(
            self._version,
            execute_in(self.db, f"SELECT {_VERSION} FROM events WHERE n IN ?", numbers),
        )

    def state_of(self, hash: str) -> tuple[str, str]:
        """Whether an event is live, void or waiting, and why it is void."""
        state, reason = self.db.execute(
            "SELECT state, reason FROM events WHERE hash = ?", (hash,)
        ).fetchone()
        return state, reason

    def knows(self, trace_id: str) -> bool:
        query = "SELECT 1 FROM events WHERE trace_id = ? LIMIT 1"
        return bool(self.db.execute(query, (trace_id,)).fetchone())

    def is_forgotten(self, trace_id: str) -> bool:
        return any(self.version(hash).event.action == "forget" for hash in self.heads(trace_id))
