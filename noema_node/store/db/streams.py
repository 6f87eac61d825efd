"""Streams: their keys and tips, and the feed of events that peers read."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from noema_node.model.log.event import Event, decode
from noema_node.store.db.database import Database, execute_in

Tip = tuple[str, str]
# How many other streams the vector clock in an event names at most.
_STATED_STREAMS = 16


def tips(db: Database) -> list[Tip]:
    return [(stream, hash) for stream, hash in db.execute("SELECT stream, hash FROM tips")]


def vclock(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT stream, max(seq) FROM tips GROUP BY stream").fetchall())


def keys(db: Database) -> dict[str, str]:
    return dict(db.execute("SELECT stream, key FROM streams").fetchall())


def end(db: Database) -> int:
    """The arrival number of the last event."""
    return int(db.execute("SELECT coalesce(max(n), 0) FROM events").fetchone()[0])


def position(db: Database, hash: str) -> tuple[str, int] | None:
    row = db.execute("SELECT stream, seq FROM events WHERE hash = ?", (hash,)).fetchone()
    return (row[0], row[1]) if row else None


def stored(db: Database, hashes: Iterable[str]) -> set[str]:
    return {hash for (hash,) in execute_in(db, "SELECT hash FROM events WHERE hash IN ?", hashes)}


def wanted(db: Database, limit: int) -> list[str]:
    """Payloads that are lacking. Random, so that some which nobody has cannot starve the rest."""
    query = "SELECT payload_hash FROM events WHERE content = 'lacking' ORDER BY random() LIMIT ?"
    return [row[0] for row in db.execute(query, (limit,))]


def pinned(db: Database, cortex_id: str) -> set[str]:
    return {row[0] for row in db.execute("SELECT key FROM pins WHERE cortex_id = ?", (cortex_id,))}


def pin(db: Database, cortex_id: str, key: str) -> None:
    if db.execute("INSERT OR IGNORE INTO pins VALUES (?, ?)", (cortex_id, key)).rowcount and key:
        db.execute("DELETE FROM pins WHERE cortex_id = ? AND key = ''", (cortex_id,))


def unpin(db: Database, cortex_id: str) -> None:
    db.execute("DELETE FROM pins WHERE cortex_id = ?", (cortex_id,))


class Streams:
    """The streams as one transaction extends them."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._stored = {
            hash: (stream, seq) for hash, stream, seq in db.execute("SELECT * FROM tips")
        }
        self.tips: dict[str, tuple[str, int]] = dict(self._stored)
        self.clock = vclock(db)
        self.keys = keys(db)
        self._stated: dict[str, list[str]] = {}

    def extend(self, event: Event) -> None:
        if event.stream not in self.keys:
            self.keys[event.stream] = event.key
            row = (event.stream, event.key, event.origin)
            self._db.execute("INSERT INTO streams VALUES (?, ?, ?)", row)
        self.tips.pop(event.prev, None)
        self.tips[event.hash] = event.stream, event.seq
        self.clock[event.stream] = max(event.seq, self.clock.get(event.stream, 0))
        if event.stream not in self._stated:
            self._stated = {}

    def stated_clock(self, own: str) -> dict[str, int]:
        """The part of the vector clock that goes into an event of the stream `own`."""
        if len(self.clock) - (own in self.clock) <= _STATED_STREAMS:
            return dict(self.clock)
        if own not in self._stated:
            self._stated = {own: _latest_writers(self._db, own)}
        return {stream: self.clock[stream] for stream in self._stated[own]}

    def tip(self, stream: str) -> tuple[str, int]:
        return next(((h, seq) for h, (s, seq) in self.tips.items() if s == stream), ("", 0))

    def save(self) -> None:
        gone = [(hash,) for hash in self._stored if hash not in self.tips]
        new = [(hash, *tip) for hash, tip in self.tips.items() if hash not in self._stored]
        self._db.executemany("DELETE FROM tips WHERE hash = ?", gone)
        self._db.executemany("INSERT INTO tips VALUES (?, ?, ?)", new)
        self._stored = dict(self.tips)


def _latest_writers(db: Database, own: str) -> list[str]:
    """The other streams that best show how late a change of a trace this node has seen.

    Half go by the date of their last change, and the rest by its arrival, as a date may be wrong.
    """
    # A header need not be JSON that SQLite reads, and to decode each would slow every write.
    query = (
        'SELECT streams.stream, substr(header, instr(header, \'"timestamp":"\') + 13, 24)'
        " FROM streams CROSS JOIN events ON n = (SELECT n FROM events INDEXED BY events_by_stream"
        "  WHERE stream = streams.stream AND trace_id != '' ORDER BY seq DESC LIMIT 1)"
        " WHERE streams.stream != ? ORDER BY n DESC"
    )
    dates: dict[str, str] = dict(db.execute(query, (own,)).fetchall())
    newest = sorted(dates, key=dates.__getitem__, reverse=True)[: _STATED_STREAMS // 2]
    return [*dict.fromkeys([*newest, *dates])][:_STATED_STREAMS]


def beyond(db: Database, have: Mapping[str, int], after: int) -> Iterator[int]:
    """The events that a vector clock does not cover, in order of arrival."""
    query = "SELECT min(n) FROM events WHERE stream = ? AND seq = ?"
    starts = [
        db.execute(query, (stream, have.get(stream, 0) + 1)).fetchone()[0] or 0
        for stream, seq in vclock(db).items()
        if seq > have.get(stream, 0)
    ]
    if starts:
        first = max(after + 1, min(starts))
        for n, stream, seq in db.execute(
            "SELECT n, stream, seq FROM events WHERE n >= ?", (first,)
        ):
            if seq > have.get(stream, 0):
                yield n


def are_local(db: Database, numbers: Iterable[int]) -> bool:
    """Whether this node wrote all these events."""
    return not execute_in(db, "SELECT 1 FROM events WHERE n IN ? AND NOT local", numbers).fetchone()


def not_behind(
    db: Database, theirs: Iterable[Tip], have: Mapping[str, int], after: int
) -> Iterator[int]:
    """The events that are neither one of a peer's tips nor behind one. `have` covers more."""
    theirs = [(stream, hash) for stream, hash in theirs if (position(db, hash) or "?")[0] == stream]
    query = "SELECT stream FROM tips GROUP BY stream HAVING count(*) > 1"
    forked = {row[0] for row in db.execute(query)}
    floor = dict(have)
    held: set[int] = set()
    for stream, hash in theirs:
        if stream not in forked:
            floor[stream] = max(floor.get(stream, 0), (position(db, hash) or (stream, 0))[1])
    for stream in forked:
        floor[stream] = max(floor.get(stream, 0), _trunk(db, stream, theirs, held))
    return (n for n in beyond(db, floor, after) if n not in held)


def _trunk(db: Database, stream: str, theirs: Iterable[Tip], held: set[int]) -> int:
    """Walk a forked stream back from the peer's tips, as far as there is more than one branch."""
    query = (
        "SELECT min(seq) FROM"
        " (SELECT seq FROM events WHERE stream = ? GROUP BY seq HAVING count(*) > 1)"
    )
    fork = db.execute(query, (stream,)).fetchone()[0] or 1
    floor = 0
    for hash in (hash for tip_stream, hash in theirs if tip_stream == stream):
        while hash:
            n, seq, header = db.execute(
                "SELECT n, seq, header FROM events WHERE hash = ?", (hash,)
            ).fetchone()
            floor = max(floor, min(seq, fork - 1))
            if seq < fork or n in held:
                break
            held.add(n)
            hash = decode(header, "").prev
    return floor


def with_payloads(db: Database, payload_hashes: Collection[str]) -> list[int]:
    """The events whose payloads are among these and are stored."""
    query = (
        "SELECT n FROM events WHERE substr(payload_hash, 1, 10) = substr(?1, 1, 10)"
        " AND payload_hash = ?1 AND content IN ('stored', 'broken', 'offloaded')"
    )
    return sorted({row[0] for hash in payload_hashes for row in db.execute(query, (hash,))})


def origins(db: Database) -> dict[str, str]:
    """The name that each cortex gave itself in one of its streams, by cortex id."""
    rows = db.execute("SELECT stream, origin FROM streams")
    return {stream.partition(".")[0]: origin for stream, origin in rows}


def newest_keys(db: Database) -> dict[str, str]:
    """The key of the stream that each cortex began last, by cortex id."""
    query = "SELECT key, stream FROM streams JOIN events USING (stream) WHERE seq = 1 ORDER BY n"
    return {stream.partition(".")[0]: key for key, stream in db.execute(query)}


def latest_formats(db: Database) -> dict[str, int]:
    """The format of the event that arrived last from each cortex, by its id."""
    query = "SELECT header FROM tips JOIN events USING (hash) ORDER BY n"
    events = (decode(header, "") for (header,) in db.execute(query))
    return {event.cortex_id: 2 if "format" in event.fields else 1 for event in events}


def all_pins(db: Database) -> Iterator[tuple[str, str]]:
    return db.execute("SELECT cortex_id, key FROM pins")
