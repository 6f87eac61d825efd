"""What this node knows of a bucket's segments, and how it gets an offloaded payload back."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.log.history import OffloadedError
from noema_node.store.bucket import bucket_client
from noema_node.store.db.database import Database, among

_RETRY_SECONDS = 5
_NOT_HERE = "content IN ('erased', 'lacking', 'offloaded')"


class Shelf:
    def __init__(self, db: Database, bucket: str) -> None:
        self._db, self._bucket = db, bucket

    def segments(self) -> dict[str, sqlite3.Row]:
        rows = self._db.execute("SELECT * FROM segments WHERE bucket = ?", (self._bucket,))
        return {row["name"]: row for row in rows}

    def note(self, name: str, mark: str, held: dict[str, bool] | None, size: int = 0) -> None:
        """`held` has each event's hash, and whether with its payload. None means damaged."""
        self.drop([name])
        rows = among(self._db, "SELECT hash, n FROM events WHERE hash IN ?", held or ()).fetchall()
        state = "damaged" if held is None else "whole" if len(rows) == len(held) else "partial"
        values = self._bucket, name, mark, state, len(held or ()), size
        segment = self._db.execute(
            "INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?)", values
        ).lastrowid
        self._db.executemany(
            "INSERT INTO shelved VALUES (?, ?, ?)", [(n, segment, (held or {})[h]) for h, n in rows]
        )

    def drop(self, gone: Iterable[str]) -> None:
        query = "DELETE FROM segments WHERE (bucket, name) = (?, ?) RETURNING id"
        for name in gone:
            for (segment,) in self._db.execute(query, (self._bucket, name)).fetchall():
                self._db.execute("DELETE FROM shelved WHERE segment = ?", (segment,))

    def holding(self, content: str) -> set[str]:
        """The segments with the payload of an event that is erased, lacking or offloaded here."""
        query = (
            "SELECT DISTINCT name FROM events CROSS JOIN shelved USING (n)"
            f" CROSS JOIN segments ON segments.id = segment WHERE {_NOT_HERE}"
            " AND content = ? AND has_payload AND bucket = ?"
        )
        return {name for (name,) in self._db.execute(query, (content, self._bucket))}

    def lacking(self, after: int) -> list[int]:
        """The events that the bucket lacks, or has without a payload that is stored here."""
        query = (
            "SELECT n FROM events WHERE n > ? AND NOT EXISTS"
            " (SELECT 1 FROM shelved CROSS JOIN segments ON id = segment WHERE shelved.n = events.n"
            "  AND bucket = ? AND (has_payload OR content NOT IN ('stored', 'broken')))"
        )
        return [n for (n,) in self._db.execute(query, (after, self._bucket))]

    def events_of(self, segments: Iterable[str]) -> list[int]:
        known = self.segments()
        query = "SELECT n FROM shelved WHERE segment IN ?"
        return [n for (n,) in among(self._db, query, (known[name]["id"] for name in segments))]

    def give_up(self) -> None:
        """Have peers asked for the offloaded payloads that no bucket is known to hold any more."""
        self._db.execute(
            f"UPDATE events SET content = 'lacking' WHERE {_NOT_HERE} AND content = 'offloaded'"
            " AND NOT EXISTS (SELECT 1 FROM shelved WHERE shelved.n = events.n AND has_payload)"
        )


def count_offloaded(db: Database) -> int:
    query = f"SELECT count(*) FROM events WHERE {_NOT_HERE} AND content = 'offloaded'"
    return int(db.execute(query).fetchone()[0])


def payloads_in(events: Any) -> dict[str, bytes]:
    """A segment's payloads, by their hash."""
    texts = (
        (item.get("payload") for item in events if isinstance(item, dict))
        if isinstance(events, list)
        else ()
    )
    found = (text.encode(errors="replace") for text in texts if isinstance(text, str))
    return {names.sha256(payload): payload for payload in found}


class Fetcher:
    """Keeps the last segment, since one version's neighbours are as a rule wanted next."""

    def __init__(self, db: Database, root: Path) -> None:
        self._db, self._root = db, root
        self._last: dict[str, bytes] = {}
        self._failure, self._failed_at = "", float("-inf")

    def __call__(self, n: int, hash: str) -> bytes:
        if hash not in self._last and time.monotonic() - self._failed_at > _RETRY_SECONDS:
            self._failure = "its segment is gone. Run `noema federation sync`"
            for (url,) in self._db.execute("SELECT DISTINCT bucket FROM segments").fetchall():
                try:
                    for found in self._candidates(bucket_client.Objects(url), n):
                        if hash in found:
                            self._last = found
                            return found[hash]
                except NoemaError as error:
                    self._failure, self._failed_at = str(error), time.monotonic()
        if hash not in self._last:
            raise OffloadedError(f"That version is offloaded, and {self._failure}, then try again.")
        return self._last[hash]

    def _candidates(self, bucket: bucket_client.Objects, n: int) -> Iterator[dict[str, bytes]]:
        """Where it was last seen, and then new segments, in case a compaction has moved it."""
        from noema_node.model.team import bucket_encryption

        def names_to_try() -> Iterator[str]:
            query = "SELECT name FROM shelved JOIN segments ON id = segment"
            query += " WHERE (n, bucket) = (?, ?) AND has_payload"
            yield from [name for (name,) in self._db.execute(query, (n, bucket.url))]
            known = Shelf(self._db, bucket.url).segments()
            yield from (
                name
                for name in bucket.listing()
                if bucket_client.SEGMENT.fullmatch(name) and name not in known
            )

        for name in names_to_try():
            try:
                yield payloads_in(
                    bucket_encryption.unseal(
                        bucket_client.ring(self._root), bucket.get(name) or b""
                    )
                )
            except (bucket_encryption.UnreadableError, bucket_encryption.NoKeyError):
                continue
