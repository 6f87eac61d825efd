"""Payloads, compressed, and where there is an earlier version as a delta from it."""

from collections.abc import Callable
from functools import cached_property

from noema_node.lazy import zstandard
from noema_node.model import limits
from noema_node.model.log import deltas
from noema_node.model.names import sha256
from noema_node.store.db.database import DamagedError, Database

# Reading a payload applies its whole chain of deltas. To keep that short without storing a long
# note whole again and again, every 8th version is a delta from the one 8 before it, every 64th from
# the one 64 before, and so on. So a chain has at most 28 links, until it begins anew.
_STRIDE = 8
_CHAIN_VERSIONS = _STRIDE**4
# The first release made chains of up to 250 links, and one of those may have been continued.
_MOST_LINKS = 300
_CACHE_BYTES = 4 * limits.MIB


class Payloads:
    """Rows are keyed by `events.n`."""

    def __init__(self, db: Database, fetch: Callable[[int, str], bytes] | None = None) -> None:
        """Without `fetch`, an offloaded payload counts as absent."""
        self._db, self.fetch = db, fetch
        # By payload hash, which stays true across rollbacks and other processes' writes.
        self._cache: dict[str, bytes] = {}
        self._cached = 0

    @cached_property
    def _compressor(self) -> "zstandard.ZstdCompressor":
        return zstandard.ZstdCompressor(level=1)

    @cached_property
    def _decompressor(self) -> "zstandard.ZstdDecompressor":
        return zstandard.ZstdDecompressor()

    def _remember(self, hash: str, payload: bytes) -> None:
        if self._cached > _CACHE_BYTES:
            self._cache.clear()
            self._cached = 0
        self._cache[hash] = payload
        self._cached += len(payload)

    def put(self, n: int, hash: str, payload: bytes, like: int | None = None) -> None:
        """`like` is the version before it. `chain` counts the versions since a whole one."""
        if like and (link := self._link_after(like)):
            delta = deltas.make(self.get(link[0]) or b"", payload)
            values: tuple[object, ...] = (n, *link, delta)
        else:
            values = (n, None, 0, self._compressor.compress(payload))
        self._db.execute("REPLACE INTO payloads VALUES (?, ?, ?, ?)", values)
        self._remember(hash, payload)

    def _link_after(self, like: int) -> tuple[int, int] | None:
        """The `base` and `chain` of the version that follows one, unless it is to be whole."""
        query = "SELECT n, base, chain FROM payloads WHERE n = ?"
        row = self._db.execute(query, (like,)).fetchone()
        if row is None or (chain := row[2] + 1) >= _CHAIN_VERSIONS:
            return None
        back = 1
        while chain % (back * _STRIDE) == 0:
            back *= _STRIDE
        for _ in range(_MOST_LINKS):
            if row is None or row[1] is None or row[2] <= chain - back:
                break
            row = self._db.execute(query, (row[1],)).fetchone()
        return (row[0], chain) if row else None

    def get(self, n: int) -> bytes | None:
        frames: list[bytes] = []
        payload, wanted, link = None, "", n
        while link is not None and payload is None:
            row = self._db.execute(
                "SELECT payload_hash, base, data FROM payloads JOIN events USING (n) WHERE n = ?",
                (link,),
            ).fetchone()
            if row is None and not frames:
                query = "SELECT payload_hash FROM events WHERE n = ? AND content = 'offloaded'"
                away = self.fetch and self._db.execute(query, (n,)).fetchone()
                return self.fetch(n, away[0]) if self.fetch and away else None
            if row is None or len(frames) > _MOST_LINKS:
                raise DamagedError("a stored version has lost its base")
            wanted, link = wanted or row[0], row[1]
            if (payload := self._cache.get(row[0])) is None:
                frames.append(row[2])
        try:
            for frame in reversed(frames):
                if payload is None:
                    payload = self._decompressor.decompress(frame)
                else:
                    payload = deltas.apply(payload, frame)
        except zstandard.ZstdError as error:
            raise DamagedError("a stored version does not decompress") from error
        if frames and payload is not None:
            if sha256(payload) != wanted:
                raise DamagedError("a stored version does not match its hash")
            self._remember(wanted, payload)
        return payload

    def of(self, event: str) -> bytes | None:
        """The payload of the event with this hash."""
        row = self._db.execute("SELECT n FROM events WHERE hash = ?", (event,)).fetchone()
        return self.get(row[0]) if row else None

    def delta(self, event: str, base: str, payload: bytes) -> bytes | None:
        """An event's payload as a delta from that of an earlier event, if both are stored."""
        row = self._db.execute(
            "SELECT old.n, iif(base = old.n, data, NULL) FROM events AS new"
            " JOIN payloads USING (n), events AS old"
            " WHERE new.hash = ? AND old.hash = ? AND old.n < new.n",
            (event, base),
        ).fetchone()
        if row and row[1]:
            return bytes(row[1])
        earlier = self.get(row[0]) if row else None
        return deltas.make(earlier, payload) if earlier else None

    def erase(self, doomed: set[int]) -> None:
        """Remove payloads. Of those that stay and are deltas from one, the first is stored whole.

        The others become deltas from that one.
        """
        for n in doomed:
            built_on = self._db.execute(
                "SELECT n, payload_hash FROM payloads JOIN events USING (n) WHERE base = ?"
                " ORDER BY n",
                (n,),
            ).fetchall()
            if not (staying := [row for row in built_on if row[0] not in doomed]):
                continue
            first, hash = staying[0]
            self.put(first, hash, base := self.get(first) or b"")
            for other, _ in staying[1:]:
                values = first, deltas.make(base, self.get(other) or b""), other
                self._db.execute("UPDATE payloads SET base = ?, data = ? WHERE n = ?", values)
        self._db.executemany("DELETE FROM payloads WHERE n = ?", ((n,) for n in doomed))
        self._cache.clear()
