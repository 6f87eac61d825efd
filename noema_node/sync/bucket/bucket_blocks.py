"""Blocks of attachments in a bucket: each a sealed object, under a name that gives nothing away."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from noema_node.engine.attachments import local_blocks
from noema_node.engine.attachments.downloads import ByteProgress, Downloads
from noema_node.engine.engine import Engine
from noema_node.model import attachment, clock
from noema_node.model.attachment import BlockList
from noema_node.model.errors import NoemaError
from noema_node.model.team import bucket_encryption
from noema_node.store.bucket.bucket_client import BLOCKS, SEGMENT, BucketClient
from noema_node.store.bucket.segment_catalog import SegmentCatalog
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import attachment_queries, database, log_queries, notices
from noema_node.sync.bucket.key_grants import BucketKeys

_AT_ONCE = 6


class BucketBlocks:
    """One exchange. `go_on` is asked between batches."""

    def __init__(
        self,
        engine: Engine,
        peer: Peer,
        downloads: Downloads,
        go_on: Callable[[], bool] = lambda: True,
    ) -> None:
        self._engine, self._peer, self._downloads, self._go_on = engine, peer, downloads, go_on
        self.received = self.sent = 0
        self._problem = ""

    def sync(self) -> str:
        """Returns what went wrong, which `status` then shows too."""
        engine = self._engine
        with engine.reading():
            counted_at = attachment_queries.last_event(engine.db)
            self._may_write = engine.settings.mode != "subscribe" and not engine.why_barred()
        if not counted_at:
            return ""
        try:
            counts = {"waiting": self._exchange(), "skipped": 0, "held": 0}
            report = {"files": counts, "counted_at": counted_at}
        except NoemaError as error:
            report, self._problem = {}, str(error).rstrip(".")
        with engine.locked(), database.without_fsync(engine.db), database.transaction(engine.db):
            notices.report(engine.db, self._peer.name, files_error=self._problem, **report)
        return self._problem

    def _exchange(self) -> int:
        """Returns the number of attachments that the bucket still lacks."""
        self._client = BucketClient.of(self._peer)
        # Blocks first. Each was uploaded after its event, which the second listing must then have.
        self._objects = set(self._client.listing(BLOCKS))
        segments = self._client.listing()
        self._keys = BucketKeys(self._engine, self._client)
        self._keys.learn(segments)
        with ThreadPoolExecutor(_AT_ONCE) as self._threads:
            self._pull()
            if self._may_write:
                self._remove_unused(segments)
                self._push()
        with self._engine.reading():
            current = attachment_queries.current(self._engine.db).values()
        return sum(not all(map(self._stored, BlockList.read(text).blocks)) for text in current)

    def _names(self, hash: str) -> dict[str, bytes]:
        """A block has another name under each key that the team has had."""
        return {BLOCKS + bucket_encryption.block_name(key, hash): key for key in self._keys.keyring}

    def _stored(self, hash: str) -> dict[str, bytes]:
        return {name: key for name, key in self._names(hash).items() if name in self._objects}

    def _fetch(self, hash: str) -> bytes | None:
        for name, key in self._stored(hash).items():
            try:
                if (sealed := self._client.get(name)) is not None:
                    return bucket_encryption.unseal_block(key, sealed, hash)
            except bucket_encryption.UnreadableError:
                self._problem = (
                    "a block in it is damaged; a node that has the file uploads it again"
                )
                if self._may_write:
                    self._client.delete(name)
                    self._objects.discard(name)
        return None

    def _pull(self) -> None:
        name, blocks = self._peer.name, dict[str, bytes]()
        progress = ByteProgress(name)
        try:
            while (wanted := self._downloads.exchange(name, blocks, name)) and self._go_on():
                progress.tell(self._engine, self._engine.progress)
                fetched = zip(wanted, self._threads.map(self._fetch, wanted), strict=True)
                blocks = {hash: data for hash, data in fetched if data}
                self.received += sum(map(len, blocks.values()))
        finally:
            self._downloads.end(name)

    def _push(self) -> None:
        engine = self._engine
        with engine.reading():
            early = SegmentCatalog(engine.db, self._peer.endpoint).attachments_not_uploaded()
            lists = sorted(
                map(BlockList.read, attachment_queries.current(engine.db, early).values())
            )
        lacking = {
            hash: blocks.length(position)
            for blocks in lists
            for position, hash in enumerate(blocks.blocks)
            if not self._stored(hash)
        }
        if not (lacking and engine.settings.files.enabled):
            return
        found, total = local_blocks.find(engine, lacking), sum(lacking.values())
        while (batch := [*islice(found, _AT_ONCE)]) and self._go_on():
            # Asked anew for each batch, since a revocation replaces the key.
            key = self._keys.current()
            self.sent += sum(self._threads.map(self._upload, [key] * len(batch), batch))
            what = (
                f"Sending files to {self._peer.name}, {attachment.progress_text(self.sent, total)}"
            )
            engine.progress(what, self.sent, total)

    def _upload(self, key: bytes, block: tuple[str, bytes]) -> int:
        name = BLOCKS + bucket_encryption.block_name(key, block[0])
        self._client.put(name, bucket_encryption.seal_block(key, block[1]))
        self._objects.add(name)
        return len(block[1])

    def _remove_unused(self, listing: Collection[str]) -> None:
        """Only a node that has read all of the bucket's log can know that nothing uses a block."""
        engine = self._engine
        with engine.reading() as log:
            known = SegmentCatalog(engine.db, self._peer.endpoint).segments()
            states = (
                known[n].state if n in known else "" for n in filter(SEGMENT.fullmatch, listing)
            )
            if {*states} != {"whole"} or not log_queries.is_all_understood(engine.db):
                return
            since = clock.now_ms() - attachment.KEPT_DAYS * clock.DAY_MS
            recent = attachment_queries.in_use_since(engine.db, since).values()
            texts = {doc.text for hash in recent if (doc := log.doc(hash))}
            texts.update(attachment_queries.current(engine.db).values())
        used = {
            n for text in texts for hash in BlockList.read(text).blocks for n in self._names(hash)
        }
        unused = self._objects - used
        for _ in self._threads.map(self._client.delete, unused):
            continue
        self._objects -= unused
