"""What the rules of a team ask of the log."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from noema_node.model.log.event import Event, decode
from noema_node.store.db import streams
from noema_node.store.db.database import Database, execute_in


def team_events(db: Database) -> list[Event]:
    query = "SELECT header, signature FROM events WHERE trace_id = '' ORDER BY n"
    return [event for row in db.execute(query) if not (event := decode(*row)).flaw]


def has_team_events(db: Database) -> bool:
    return bool(db.execute("SELECT 1 FROM events WHERE trace_id = '' LIMIT 1").fetchone())


def stamp(db: Database) -> tuple[int, ...]:
    """It changes with all that the team is worked out from: its events, streams and keys."""
    query = (
        "SELECT (SELECT count(*) FROM events WHERE trace_id = ''), (SELECT count(*) FROM streams),"
        " (SELECT count(*) FROM pins), (SELECT count(*) FROM members WHERE role = 'writer')"
    )
    return tuple(db.execute(query).fetchone())


def tips_until(db: Database, cortex_id: str, arrival: int) -> list[str]:
    """The last events of a cortex's streams, of those that had arrived by then."""
    query = (
        "SELECT hash FROM (SELECT hash, rank() OVER (PARTITION BY stream ORDER BY seq DESC) AS i"
        " FROM events WHERE stream > ?1 || '.' AND stream < ?1 || '/' AND n <= ?2) WHERE i = 1"
    )
    return [hash for (hash,) in db.execute(query, (cortex_id, arrival))]


class StoredTeamLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def keys(self, cortex_id: str) -> set[str]:
        return streams.pinned(self._db, cortex_id)

    @cached_property
    def _starts(self) -> dict[str, list[Event]]:
        query = "SELECT header FROM streams CROSS JOIN events USING (stream) WHERE seq = 1"
        found = defaultdict(list)
        for event in (decode(header, "") for (header,) in self._db.execute(query)):
            found[event.cortex_id].append(event)
        return dict(found)

    def starts(self) -> Mapping[str, Sequence[Event]]:
        return self._starts

    def beyond(self, names: Collection[str], tips: Collection[str]) -> list[str]:
        query = "SELECT stream, seq, hash FROM events WHERE hash IN ?"
        known = execute_in(self._db, query, tips).fetchall() if names else []
        return [
            hash
            for stream in set(names)
            for hash in self._beyond(stream, {h: seq for s, seq, h in known if s == stream})
        ]

    def erasures(self, hashes: Collection[str]) -> list[str]:
        query = "SELECT hash, header FROM events WHERE hash IN ?"
        rows = execute_in(self._db, query, hashes)
        return [hash for hash, header in rows if decode(header, "").action in ("purge", "forget")]

    def _beyond(self, stream: str, tips: dict[str, int]) -> Collection[str]:
        """Only a stream that has forked needs its events read."""
        query = "SELECT count(*) = max(seq) FROM events WHERE stream = ?"
        if not tips or self._db.execute(query, (stream,)).fetchone()[0]:
            query = "SELECT hash FROM events WHERE stream = ? AND seq > ?"
            return [h for (h,) in self._db.execute(query, (stream, max(tips.values(), default=0)))]
        rows = self._db.execute("SELECT hash, header FROM events WHERE stream = ?", (stream,))
        left = {hash: decode(header, "").prev for hash, header in rows}
        for hash in tips:
            while hash in left:
                hash = left.pop(hash)
        return left
