"""The team as the log has it, kept in tables so that a request needs one look-up."""

import json
from contextlib import suppress
from pathlib import Path

from noema_node.model.log.event import decode
from noema_node.model.team import roster
from noema_node.model.team.roster import Member
from noema_node.store.config.cortex_md import Settings
from noema_node.store.db import streams
from noema_node.store.db.database import Database, execute_in
from noema_node.store.fs.disk import write_whole

FILE = "noema-team.key"


def everyone(db: Database) -> dict[str, Member]:
    return {row[0]: Member(*row) for row in db.execute("SELECT * FROM members")}


def role(db: Database, cortex_id: str) -> str:
    row = db.execute("SELECT role FROM members WHERE id = ?", (cortex_id,)).fetchone()
    return str(row[0]) if row else ""


def why_barred(db: Database, settings: Settings) -> str:
    """Why this cortex may change nothing. `cortex.md` knows before the first sync does."""
    own = role(db, settings.id) or "writer"
    if "reader" in (own, settings.role):
        return "this cortex joined as a reader; ask a writer for an invitation as a writer"
    return "" if own == "writer" else "this cortex is no longer a member of its team"


def with_fingerprint(db: Database, root: Path, fingerprint: str) -> Member | None:
    """Whose certificate this is. If several name it, the one with the least rights counts."""
    rows = db.execute("SELECT * FROM members WHERE fingerprint = ?", (fingerprint,))
    found = [Member(*row) for row in rows]
    found = found or [m for m in remembered(root).values() if m.fingerprint == fingerprint]
    found = [member for member in found if member.role != "unadmitted"]
    return min(found, key=lambda m: ("revoked", "reader", "writer").index(m.role), default=None)


def bar(db: Database, hash: str, reason: str) -> None:
    db.execute("REPLACE INTO barred VALUES (?, ?)", (hash, reason))


def refresh(db: Database, founder: str) -> set[str]:
    """Rebuild the team from the log. Returns the traces with an event that became void or live.

    A cortex that is no member, but syncs with one, goes by the first founder that it heard of.
    """
    query = "SELECT header, signature FROM events WHERE trace_id = '' ORDER BY n"
    events = [event for row in db.execute(query) if not (event := decode(*row)).flaw]
    founder = founder or next((e.cortex_id for e in events if e.action == "found"), "")

    def chain(cortex_id: str) -> dict[str, str]:
        query = "SELECT hash, header FROM events WHERE stream > ?1 || '.' AND stream < ?1 || '/'"
        return {hash: decode(header, "").prev for hash, header in db.execute(query, (cortex_id,))}

    built = roster.build_team(
        founder, events, lambda cortex_id: streams.pinned(db, cortex_id), chain
    )
    if built.members != everyone(db):
        db.execute("DELETE FROM members")
        db.executemany(
            "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?)", built.members.values()
        )
    before = dict(db.execute("SELECT * FROM barred").fetchall())
    changed = {hash for hash, _ in before.items() ^ built.void.items()}
    execute_in(db, "DELETE FROM barred WHERE hash IN ?", changed)
    for hash in changed & built.void.keys():
        bar(db, hash, built.void[hash])
    db.executemany(
        "UPDATE events SET state = iif(?1 = '', 'live', 'void'), reason = ?1"
        " WHERE hash = ?2 AND reason != ?1",
        [(built.void.get(event.hash, ""), event.hash) for event in events],
    )
    return {
        row[0] for row in execute_in(db, "SELECT trace_id FROM events WHERE hash IN ?", changed)
    }


def remembered(root: Path) -> dict[str, Member]:
    with suppress(OSError, ValueError, TypeError):
        return {row[0]: Member(*row) for row in json.loads((root / FILE).read_bytes())}
    return {}


def remember(db: Database, root: Path) -> None:
    """Keep the team outside db/ too, or members could not connect to bring a lost log back."""
    old = remembered(root)
    if (new := old | everyone(db)) != old:
        write_whole(root / FILE, json.dumps([*new.values()]).encode(), 0o600)


def non_writers(db: Database) -> dict[str, str]:
    """Their roles, by cortex id."""
    return dict(db.execute("SELECT id, role FROM members WHERE role != 'writer'").fetchall())


def last_known(db: Database, root: Path) -> dict[str, Member]:
    """The members in the log, and those that were remembered from a log since lost."""
    return remembered(root) | everyone(db)
