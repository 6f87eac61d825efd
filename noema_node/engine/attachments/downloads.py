"""Decide which blocks to ask each source for, and put finished attachments in their place."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from noema_node.engine import write_path
from noema_node.engine.attachments.download import Download
from noema_node.engine.engine import Engine, Progress
from noema_node.engine.files import rules
from noema_node.model import attachment, limits
from noema_node.model.attachment import BlockList
from noema_node.model.errors import NoemaError
from noema_node.store.blobs import hashing
from noema_node.store.db import attachment_queries, database
from noema_node.store.fs import system

BATCH_BYTES = 4 * limits.MIB
BATCH_BLOCKS = 256
# After so long without an answer, other sources may be asked for the same blocks.
_RESERVED_SECONDS = 60
# Finished files are flushed and placed together, which costs far less than one by one.
_GATHER_SECONDS = 0.3


@dataclass
class _Pass:
    """One source's way through all that is waited for."""

    revision: tuple[int, int] = (0, 0)
    queue: Iterator[tuple[str, int]] = field(default_factory=lambda: iter(()))
    asked: list[str] = field(default_factory=list)
    asked_at: float = 0
    lacking: set[str] = field(default_factory=set)


class Downloads:
    """A source is a peer or a bucket. Several threads may each bring blocks from one."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._turn = engine, threading.RLock()
        self._open: dict[str, Download] = {}
        self._passes: dict[str, _Pass] = {}
        self._finished: dict[str, float] = {}
        self.is_stopping = False

    def exchange(
        self, source: str, blocks: Mapping[str, bytes], sender: str = "", *, ask_all: bool = False
    ) -> list[str]:
        """Take what a source has sent, and return the blocks to ask it for next.

        An empty list ends its pass. It has then been asked once for all that no other was bringing.
        With `ask_all` it is asked for those too, since the other may turn out to lack them.
        """
        with self._turn:
            if rules.current(self._engine).problem:
                self.end(source)
                return []
            own = self._passes.setdefault(source, _Pass())
            good = {hash for hash, data in blocks.items() if self._accept(hash, data, sender)}
            own.lacking.update(set(own.asked) - good)
            own.asked, own.asked_at = self._next_batch(own, ask_all), time.monotonic()
            if not own.asked:
                self.end(source)
            elif time.monotonic() - min(self._finished.values(), default=1e18) > _GATHER_SECONDS:
                self._place()
            return own.asked

    def end(self, source: str) -> None:
        """Let other sources be asked for what this one did not bring."""
        with self._turn:
            self._passes.pop(source, None)
            self._place()

    def finish_without_peers(self) -> None:
        """Place what needs no transfer: kept versions, copies of other files, and empty files."""
        engine = self._engine
        with engine.reading():
            waiting = attachment_queries.waiting_digests(engine.db)
            at_hand = attachment_queries.waiting_digests_at_hand(engine.db) if waiting else set()
        with self._turn:
            for digest in waiting if waiting and not rules.current(engine).problem else ():
                files = engine.blobs.kept(digest), engine.blobs.whole(digest)
                if digest in at_hand or any(map(os.path.exists, files)):
                    self._open.pop(digest, None)
                    self._download(digest)
            self._place()

    def _on_work(self, count: int) -> None:
        if self.is_stopping:
            raise NoemaError("the node is stopping")

    def _next_batch(self, own: _Pass, ask_all: bool) -> list[str]:
        with self._engine.reading():
            revision = self._engine.openings, attachment_queries.last_event(self._engine.db)
            if revision != own.revision:
                waiting = attachment_queries.waiting_digests(self._engine.db)
                self._open = {d: self._open[d] for d in waiting if d in self._open}
                own.revision, own.queue = revision, self._missing(waiting)
        for source, other in [*self._passes.items()]:
            if other.asked and time.monotonic() - other.asked_at > 20 * _RESERVED_SECONDS:
                del self._passes[source]
        since = time.monotonic() - _RESERVED_SECONDS
        reserved = {
            h for other in self._passes.values() if other.asked_at > since for h in other.asked
        }
        batch, size = dict[str, None](), 0
        for hash, length in own.queue:
            if (ask_all or hash not in reserved) and hash not in own.lacking:
                batch[hash], size = None, size + length
            if size >= BATCH_BYTES or len(batch) == BATCH_BLOCKS:
                break
        return [*batch]

    def _missing(self, digests: list[str]) -> Iterator[tuple[str, int]]:
        for digest in digests:
            download = self._download(digest)
            for hash in [*download.missing] if download else ():
                if download and hash in download.missing:
                    yield hash, download.blocks.length(download.missing[hash][0])

    def _download(self, digest: str) -> Download | None:
        """None if that version is not waited for, is finished, or cannot be stored."""
        engine = self._engine
        with engine.reading():
            waiting = attachment_queries.waiting_for(engine.db, digest)
        if not waiting or digest in self._finished:
            return None
        if os.path.exists(engine.blobs.whole(digest)):
            self._finished[digest] = time.monotonic()
        elif digest not in self._open:
            with self._reporting_failure(digest):
                download = Download(engine, digest, BlockList.read(waiting[0].text), self._on_work)
                download.require_room()
                download.copy_local_blocks()
                self._open[digest] = download
                self._finish_if_whole(download)
        return self._open.get(digest)

    def _accept(self, hash: str, data: bytes, sender: str) -> bool:
        is_right = hashing.hash_block(data) == hash
        with self._engine.reading():
            versions = attachment_queries.versions_with(self._engine.db, hash)
        for digest, _ in versions:
            if not is_right:
                why = f"a block from {sender} had the wrong hash, so it is asked for again"
                self._explain(digest, why)
            elif download := self._open.get(digest) or self._download(digest):
                with self._reporting_failure(digest):
                    download.write(hash, data)
                    self._finish_if_whole(download)
        return is_right

    def _finish_if_whole(self, download: Download) -> None:
        if not download.missing:
            download.compare_with_file()
        if not download.missing:
            self._open.pop(download.digest, None)
            self._finished[download.digest] = time.monotonic()

    @contextmanager
    def _reporting_failure(self, digest: str) -> Iterator[None]:
        """One file that cannot be stored holds up no other. The next pass tries it again."""
        try:
            yield
        except OSError as error:
            if download := self._open.pop(digest, None):
                download.missing.clear()
            self._explain(digest, f"it cannot be stored: {error.strerror}")

    def _explain(self, digest: str, reason: str) -> None:
        engine = self._engine
        with suppress(NoemaError), engine.locked(), database.transaction(engine.db):
            for waiting in attachment_queries.waiting_for(engine.db, digest):
                engine.files.queue_write(waiting.trace_id, reason, "waiting")

    def _place(self) -> None:
        engine, blobs = self._engine, self._engine.blobs
        while self._finished:
            finished, self._finished = self._finished, {}
            system.flush([*map(blobs.partial, finished)], [blobs.staging])
            with write_path.writing(engine):
                for digest in finished:
                    # Another process may have finished it, or it may have been erased meanwhile.
                    with suppress(FileNotFoundError):
                        os.replace(blobs.partial(digest), blobs.whole(digest))
                waiting = (
                    w for d in finished for w in attachment_queries.waiting_for(engine.db, d)
                )
                write_path.write_now(engine, [w.trace_id for w in waiting])
            # Other attachments with the same content now have a file to copy from.
            for digest in finished:
                if not os.path.exists(blobs.whole(digest)):
                    self._download(digest)


def remaining_bytes(engine: Engine) -> int:
    with engine.reading():
        _, size = attachment_queries.waiting_total(engine.db)
    return max(0, size - engine.blobs.downloaded_bytes()) if size else 0


class ByteProgress:
    """Tells a caller's `progress` how much of what is waited for has arrived."""

    def __init__(self, source: str) -> None:
        self._source, self._total, self._told = source, 0, 0.0

    def tell(self, engine: Engine, progress: Progress) -> None:
        if time.monotonic() - self._told > 0.2:
            self._told, left = time.monotonic(), remaining_bytes(engine)
            self._total = max(self._total, left)
            done = self._total - left
            so_far = attachment.progress_text(done, self._total)
            progress(f"Receiving files from {self._source}, {so_far}", done, self._total)
