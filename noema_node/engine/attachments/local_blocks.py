"""Find a block on this machine: in a working file, a kept version or a download."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from noema_node.engine.engine import Engine
from noema_node.engine.files import rules
from noema_node.model.ignore_rules import IgnoreRules
from noema_node.store.blobs import hashing
from noema_node.store.db import attachment_queries


def _places(engine: Engine, ignore: IgnoreRules, hash: str) -> list[tuple[str, int]]:
    blobs, found = engine.blobs, []
    with engine.reading():
        for digest, position in attachment_queries.versions_with(engine.db, hash):
            tracked = [] if ignore.problem else engine.files.with_digests([digest])
            working = [engine.disk.whole(t.path) for t in tracked if not ignore.of_file(t.path)]
            others = blobs.kept(digest), blobs.whole(digest), blobs.partial(digest)
            found += [(file, position) for file in (*working, *others)]
    return found


def find(engine: Engine, hashes: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Those that are here. Each is checked, so nothing but what was logged can leave a file."""
    ignore = rules.current(engine)
    for hash in hashes:
        for file, position in _places(engine, ignore, hash):
            with suppress(OSError):
                if hashing.hash_block(data := hashing.read_block(file, position)) == hash:
                    yield hash, data
                    break
