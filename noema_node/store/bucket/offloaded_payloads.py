"""Drop the text of old versions that a bucket holds, and fetch it when it is needed."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.log.history import OffloadedError
from noema_node.store.bucket import bucket_client, keyring
from noema_node.store.bucket.segment_catalog import NOT_HERE, SegmentCatalog
from noema_node.store.config import cortex_md
from noema_node.store.db.database import Database, execute_in
from noema_node.store.db.payloads import Payloads

_RETRY_SECONDS = 5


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

    def __init__(self, db: Database, root: Path) -> None:
        self._db, self._root = db, root
        self._last: dict[str, bytes] = {}
        self._failure, self._failed_at = "", float("-inf")

    def __call__(self, n: int, hash: str) -> bytes:
        if hash not in self._last and time.monotonic() - self._failed_at > _RETRY_SECONDS:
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
            query += " WHERE (n, bucket) = (?, ?) AND has_payload"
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
    So are attachments, whose old versions say which blocks the bucket has to keep.
    """
    query = (
        "SELECT n, payload_hash FROM shelved CROSS JOIN events AS old USING (n)"
        " WHERE segment = ? AND has_payload AND content = 'stored' AND state = 'live' AND NOT head"
        " AND json_extract(header, '$.timestamp') <= ? AND trace_id NOT GLOB 'file--*'"
        " AND (SELECT count(*) FROM events"
        "  WHERE trace_id = old.trace_id AND (head OR state = 'waiting')) = 1"
    )
    return dict(db.execute(query, (segment, until)).fetchall())


def offload(db: Database, payloads: Payloads, numbers: set[int]) -> None:
    payloads.erase(numbers)
    execute_in(db, "UPDATE events SET content = 'offloaded' WHERE n IN ?", numbers)


def take_back(db: Database, payloads: Payloads, progress: Callable[[str, int, int], None]) -> int:
    query = "SELECT n, payload_hash, trace_id FROM events WHERE content = 'offloaded' ORDER BY n"
    rows, last = db.execute(query).fetchall(), dict[str, int]()
    for done, (n, hash, trace_id) in enumerate(rows):
        progress("Fetching", done, len(rows))
        payloads.put(n, hash, payloads.get(n) or b"", last.get(trace_id))
        db.execute("UPDATE events SET content = 'stored' WHERE n = ?", (n,))
        last[trace_id] = n
    return len(rows)
