"""Drop the text of old versions that a bucket holds, and fetch it when it is needed."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.log.history import OffloadedError
from noema_node.store.bucket import bucket_client, keyring
from noema_node.store.bucket.segment_catalog import NOT_HERE, SegmentCatalog
from noema_node.store.config import cortex_md
from noema_node.store.db.database import Database, execute_in
from noema_node.store.db.payloads import Payloads

_RETRY_SECONDS = 5


class Absent(NamedTuple):
    """An offloaded version, by its event's number."""

    n: int
    payload_hash: str
    trace_id: str


def payloads_in(events: Any) -> dict[str, bytes]:
    """A segment's payloads, by their hash."""
    texts = (
        (item.get("payload") for item in events if isinstance(item, dict))
        if isinstance(events, list)
        else ()
    )
    found = (text.encode(errors="replace") for text in texts if isinstance(text, str))
    return {names.sha256(payload): payload for payload in found}


class OffloadedPayloads:
    """Keeps the last segment, since one version's neighbours are as a rule wanted next."""

    def __init__(self, db: Database, root: Path, holds_lock: Callable[[], bool]) -> None:
        self._db, self._root, self._holds_lock = db, root, holds_lock
        self._last: dict[str, bytes] = {}
        self._failure, self._failed_at = "it has yet to be fetched. Wait a moment", float("-inf")
        # Whether a version was asked for under the write lock, since this was last cleared.
        self.was_refused = False

    def retry_now(self) -> None:
        self._failed_at = float("-inf")

    def __call__(self, n: int, hash: str) -> bytes:
        if hash not in self._last and self._holds_lock():
            self.was_refused = True
        elif hash not in self._last and time.monotonic() - self._failed_at > _RETRY_SECONDS:
            self._failure = "its segment is gone. Run `noema federation sync`"
            for (url,) in self._db.execute("SELECT DISTINCT bucket FROM segments").fetchall():
                try:
                    for found in self._candidates(self._client(url), n):
                        if hash in found:
                            self._last = found
                            return found[hash]
                except NoemaError as error:
                    self._failure, self._failed_at = str(error), time.monotonic()
        if hash not in self._last:
            raise OffloadedError(f"That version is offloaded, and {self._failure}, then try again.")
        return self._last[hash]

    def _client(self, url: str) -> "bucket_client.BucketClient":
        peers = (peer for peer in cortex_md.read(self._root).peers if peer.endpoint == url)
        return bucket_client.BucketClient.of(next(peers, cortex_md.Peer("", url)))

    def _candidates(
        self, bucket: "bucket_client.BucketClient", n: int
    ) -> Iterator[dict[str, bytes]]:
        """Where it was last seen, and then new segments, in case a compaction has moved it."""
        from noema_node.model.team import bucket_encryption

        def names_to_try() -> Iterator[str]:
            query = "SELECT name FROM shelved JOIN segments ON id = segment"
            query += " WHERE (n, bucket) = (?, ?) AND has_payload AND delta_base IS NULL"
            yield from [name for (name,) in self._db.execute(query, (n, bucket.url))]
            known = SegmentCatalog(self._db, bucket.url).segments()
            yield from (
                name
                for name in bucket.listing()
                if bucket_client.SEGMENT.fullmatch(name) and name not in known
            )

        for name in names_to_try():
            try:
                yield payloads_in(
                    bucket_encryption.unseal(keyring.load(self._root), bucket.get(name) or b"")
                )
            except (bucket_encryption.UnreadableError, bucket_encryption.NoKeyError):
                continue


def count_offloaded(db: Database) -> int:
    query = f"SELECT count(*) FROM events WHERE {NOT_HERE} AND content = 'offloaded'"
    return int(db.execute(query).fetchone()[0])


def offloadable(db: Database, segment: int, until: str) -> dict[int, str]:
    """The payload hashes of a segment's old versions, by event number.

    A trace with several heads is left out, because each of its merges needs its older versions.
    So are attachments, whose old versions say which blocks the bucket has to keep, and a trace
    whose file is not written yet, since an edit of that file starts from an old version.
    A version that the segment has as a delta takes little room, and would be lost with its base.
    """
    query = (
        "SELECT n, payload_hash FROM shelved CROSS JOIN events AS old USING (n)"
        " WHERE segment = ? AND has_payload AND content = 'stored' AND state = 'live' AND NOT head"
        " AND delta_base IS NULL"
        " AND json_extract(header, '$.timestamp') <= ? AND trace_id NOT GLOB 'file--*'"
        " AND (SELECT count(*) FROM events"
        "  WHERE trace_id = old.trace_id AND (head OR state = 'waiting')) = 1"
        " AND trace_id NOT IN (SELECT trace_id FROM owed)"
    )
    return dict(db.execute(query, (segment, until)).fetchall())


def offload(db: Database, payloads: Payloads, numbers: set[int]) -> None:
    payloads.erase(numbers)
    execute_in(db, "UPDATE events SET content = 'offloaded' WHERE n IN ?", numbers)


_ABSENT = f"SELECT n, payload_hash, trace_id FROM events WHERE {NOT_HERE} AND content = 'offloaded'"


def everything(db: Database) -> list[Absent]:
    return [*map(Absent._make, db.execute(f"{_ABSENT} ORDER BY n"))]


def _has_any(db: Database) -> bool:
    return bool(db.execute(f"{_ABSENT} LIMIT 1").fetchone())


def _by_trace(db: Database, condition: str, values: Iterable[str]) -> list[Absent]:
    query = (
        "SELECT n, payload_hash, trace_id FROM events INDEXED BY events_by_trace"
        f" WHERE {condition} AND content = 'offloaded' ORDER BY n"
    )
    return [*map(Absent._make, execute_in(db, query, values))] if _has_any(db) else []


def of_traces(db: Database, trace_ids: Iterable[str]) -> list[Absent]:
    return _by_trace(db, "trace_id IN ?", trace_ids)


def overwritten_at(db: Database, paths: Iterable[str]) -> list[Absent]:
    condition = (
        "trace_id IN (SELECT trace_id FROM files WHERE path IN ?) AND EXISTS (SELECT 1"
        " FROM overwritten WHERE trace_id = events.trace_id AND instr(parents || seen, hash))"
    )
    return _by_trace(db, condition, filter(names.is_utf8, paths))


def take_back(db: Database, payloads: Payloads, fetched: Mapping[Absent, bytes]) -> None:
    """One that was erased since it was fetched stays erased."""
    update = "UPDATE events SET content = 'stored' WHERE (n, payload_hash, content) = (?, ?, ?)"
    earlier = (
        "SELECT n FROM events INDEXED BY events_by_trace WHERE trace_id = ?1 AND content = 'stored'"
        " AND depth = (SELECT depth - 1 FROM events WHERE n = ?2) AND n < ?2"
    )
    for (n, hash, trace_id), payload in fetched.items():
        if db.execute(update, (n, hash, "offloaded")).rowcount:
            like = db.execute(earlier, (trace_id, n)).fetchone()
            payloads.put(n, hash, payload, like[0] if like else None)
