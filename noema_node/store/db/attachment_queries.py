"""Questions about attachments: which are waited for, where a block is, and what is still kept."""

import json
from collections.abc import Collection, Iterable
from typing import NamedTuple

from noema_node.model import attachment
from noema_node.model.attachment import BlockList
from noema_node.model.log.event import decode
from noema_node.store.db.database import Database, execute_in

# Written as the partial indexes are, so that those are used.
IS_ATTACHMENT_EVENT = "trace_id GLOB 'file--*'"
_IS_ATTACHMENT = "type = 'attachment'"
_WAITING = "owed CROSS JOIN traces ON id = trace_id WHERE kind = 'waiting'"


class Waiting(NamedTuple):
    trace_id: str
    size: int
    text: str


def last_event(db: Database) -> int:
    query = (
        f"SELECT max(n) FROM events INDEXED BY events_of_attachments WHERE {IS_ATTACHMENT_EVENT}"
    )
    return int(db.execute(query).fetchone()[0] or 0)


def waiting_digests(db: Database) -> list[str]:
    """The smallest first, so that a large file holds up no other."""
    query = f"SELECT digest FROM {_WAITING} GROUP BY digest ORDER BY size, digest"
    return [digest for (digest,) in db.execute(query)]


def waiting_digests_at_hand(db: Database) -> set[str]:
    """Those of empty files, and those that another tracked file has."""
    query = (
        f"SELECT digest FROM {_WAITING} AND (size = 0 OR EXISTS (SELECT 1 FROM files"
        " WHERE substr(files.digest, 1, 10) = substr(traces.digest, 1, 10)))"
    )
    return {digest for (digest,) in db.execute(query)}


def waiting_total(db: Database) -> tuple[int, int]:
    """How many attachments wait for their content, and its size."""
    count, size = db.execute(f"SELECT count(*), total(size) FROM {_WAITING}").fetchone()
    return count, int(size)


def first_waiting(db: Database, begun: list[str], limit: int) -> list[tuple[str, int, str]]:
    """The path, size and digest of each, with those whose digest is in `begun` first."""
    query = (
        f"SELECT path, size, digest FROM {_WAITING}"
        " ORDER BY digest NOT IN (SELECT value FROM json_each(?)), size LIMIT ?"
    )
    return [*map(tuple, db.execute(query, (json.dumps(begun), limit)))]


def waiting_for(db: Database, digest: str) -> list[Waiting]:
    query = (
        "SELECT id, size, text FROM traces CROSS JOIN owed ON id = trace_id JOIN texts USING (n)"
        f" WHERE {_IS_ATTACHMENT} AND digest = ? AND kind = 'waiting'"
    )
    return [Waiting(*row) for row in db.execute(query, (digest,))]


def index_blocks(db: Database, digest: str, text: str) -> None:
    rows = ((hash, digest, position) for position, hash in enumerate(BlockList.read(text).blocks))
    db.executemany("INSERT OR IGNORE INTO blocks VALUES (?, ?, ?)", rows)


def versions_with(db: Database, hash: str) -> list[tuple[str, int]]:
    """The digest of each version that has a block, and the block's position in it."""
    query = "SELECT digest, position FROM blocks WHERE hash = ?"
    return [(digest, position) for digest, position in db.execute(query, (hash,))]


def forget_blocks_except(db: Database, digests: Iterable[str]) -> None:
    """The blocks of current versions and of tracked files stay as well."""
    query = (
        "DELETE FROM blocks WHERE digest NOT IN ? AND NOT EXISTS (SELECT 1 FROM files"
        "  WHERE substr(digest, 1, 10) = substr(blocks.digest, 1, 10) AND +digest = blocks.digest)"
        f" AND digest NOT IN (SELECT digest FROM traces WHERE {_IS_ATTACHMENT})"
    )
    execute_in(db, query, digests)


def current(db: Database, but: Collection[str] = ()) -> dict[str, str]:
    """The block list of each attachment outside the trash, by digest. Ids in `but` are left out."""
    query = (
        "SELECT id, digest, text FROM traces JOIN texts USING (n)"
        f" WHERE {_IS_ATTACHMENT} AND area != 'trash'"
    )
    return {digest: text for trace_id, digest, text in db.execute(query) if trace_id not in but}


def in_use_since(db: Database, time: int) -> dict[str, str]:
    """The versions that were made or replaced since a time, and not erased: a hash by digest."""
    query = (
        "SELECT header, digest FROM events INDEXED BY events_of_attachments"
        f" WHERE {IS_ATTACHMENT_EVENT}"
    )
    events = [(decode(header, ""), digest) for header, digest in db.execute(query)]
    recent = {h for event, _ in events if event.time >= time for h in (event.hash, *event.parents)}
    # A conflict copy shows a head of another trace, so erasing the copy has to reach that head.
    erased = {event.trace_id for event, _ in events if event.action in ("purge", "forget")}
    return {
        digest: event.hash
        for event, digest in events
        if digest
        and event.hash in recent
        and attachment.copy_id(event.trace_id, event.hash) not in erased
    }


def conflicts(db: Database) -> list[tuple[str, str]]:
    """The path of each attachment with that of a conflict copy, while neither is in the trash."""
    query = (
        "SELECT original.path, copy.path FROM traces AS copy CROSS JOIN traces AS original"
        " ON original.id = substr(copy.id, 1, length(copy.id) - 10)"
        " WHERE copy.id GLOB 'file--*--????????' AND instr(copy.claim, ?)"
        " AND 'trash' NOT IN (original.area, copy.area) ORDER BY 1, 2"
    )
    return [(path, copy) for path, copy in db.execute(query, (attachment.CONFLICT_MARK,))]


def unread_pdfs(db: Database) -> list[tuple[int, str, str]]:
    """The number, digest and file of each PDF that is here and whose text is not indexed yet."""
    query = (
        "SELECT n, traces.digest, files.path FROM traces INDEXED BY traces_by_digest"
        " CROSS JOIN texts USING (n) CROSS JOIN files ON trace_id = id"
        f" WHERE {_IS_ATTACHMENT} AND traces.claim LIKE '%.pdf' AND extracted IS NULL"
        " AND files.digest = traces.digest"
    )
    return [(n, digest, path) for n, digest, path in db.execute(query)]
