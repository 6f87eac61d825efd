"""The team as the log has it, kept in tables so that a request needs one look-up."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from noema_node.model.team import roster
from noema_node.model.team.endings import KEY_ENDED
from noema_node.model.team.member import REVOKED, UNADMITTED, Member, may_write
from noema_node.store.config.cortex_md import Settings
from noema_node.store.db import team_log
from noema_node.store.db.database import Database, execute_in, get_meta
from noema_node.store.fs.disk import write_whole

FILE = "noema-team.key"
# The arrival number up to which the events of outsiders stay in effect on this node.
OUTSIDERS_UNTIL = "outsiders until"
_OF_CORTEX = "stream > ?1 || '.' AND stream < ?1 || '/'"


def everyone(db: Database) -> dict[str, Member]:
    return {row[0]: Member(*row) for row in db.execute("SELECT * FROM members")}


def get(db: Database, cortex_id: str) -> Member | None:
    row = db.execute("SELECT * FROM members WHERE id = ?", (cortex_id,)).fetchone()
    return Member(*row) if row else None


def role(db: Database, cortex_id: str) -> str:
    return member.role if (member := get(db, cortex_id)) else ""


def own_name(db: Database, settings: Settings) -> str:
    """What others call this cortex, whatever its `cortex.md` says."""
    return member.name if (member := get(db, settings.id)) else settings.name


def why_barred(db: Database, settings: Settings, key: Callable[[], str]) -> str:
    """Why this cortex may change nothing. `cortex.md` knows before the first sync does."""
    own = role(db, settings.id) or "writer"
    if "reader" in (own, settings.role):
        return "this cortex joined as a reader; ask a writer for an invitation as a writer"
    if not may_write(own):
        return "this cortex is no longer a member of its team"
    query = (
        f"SELECT key FROM streams JOIN barred ON hash = stream WHERE {_OF_CORTEX} AND reason = ?2"
    )
    ended = [old for (old,) in db.execute(query, (settings.id, KEY_ENDED))]
    if ended and key() in ended:
        return (
            "this cortex's key has been replaced; put the newer noema-signing.key and "
            "noema-endorsements.key in place, or delete both to take a new identity"
        )
    return ""


def with_fingerprint(db: Database, root: Path, fingerprint: str) -> Member | None:
    """Whose certificate this is. If several were admitted with it, the least rights count."""
    rows = db.execute("SELECT * FROM members WHERE fingerprint = ?", (fingerprint,))
    found = [Member(*row) for row in rows]
    found = found or [m for m in remembered(root).values() if m.fingerprint == fingerprint]
    order = (REVOKED, "reader", "writer", UNADMITTED)
    return min(found, key=lambda m: order.index(m.role), default=None) if fingerprint else None


def bar(db: Database, hash: str, reason: str) -> None:
    db.execute("REPLACE INTO barred VALUES (?, ?)", (hash, reason))


def ended_streams(db: Database) -> set[str]:
    """Those whose next event would be void."""
    query = "SELECT stream FROM streams CROSS JOIN barred ON hash = stream"
    return {stream for (stream,) in db.execute(query)}


def refresh(db: Database, settings: Settings) -> set[str]:
    """Rebuild the team from the log. Returns the traces whose events this changes.

    A cortex that is no member, but syncs with one, goes by the first founder that it heard of. It
    has no team to shut out strangers for it, so it trusts them as any cortex without a team does.
    """
    events = team_log.team_events(db)
    founder = settings.founder or next((e.cortex_id for e in events if e.action == "found"), "")
    trusted = {founder, settings.id} if settings.founder else None
    built = roster.build_team(founder, events, team_log.StoredTeamLog(db), trusted)
    void, were = built.void, everyone(db)
    outsiders = [hash for hash, reason in void.items() if reason == roster.NEVER_ADMITTED]
    until = int(get_meta(db, OUTSIDERS_UNTIL) or 0)
    for hash, n in execute_in(db, "SELECT hash, n FROM events WHERE hash IN ?", outsiders):
        if n <= until:
            del void[hash]
    if built.members != were:
        db.execute("DELETE FROM members")
        db.executemany(
            "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", built.members.values()
        )
    before = dict(db.execute("SELECT * FROM barred").fetchall())
    changed = {hash for hash, _ in before.items() ^ void.items()}
    execute_in(db, "DELETE FROM barred WHERE hash IN ?", changed)
    for hash in changed & void.keys():
        bar(db, hash, void[hash])
    db.executemany(
        "UPDATE events SET state = iif(?1 = '', 'live', 'void'), reason = ?1"
        " WHERE hash = ?2 AND reason != ?1",
        [(void.get(event.hash, ""), event.hash) for event in events],
    )
    found = {i for (i,) in execute_in(db, "SELECT trace_id FROM events WHERE hash IN ?", changed)}
    for cortex_id in were.keys() | built.members.keys():
        found |= _shown_otherwise(db, cortex_id, were.get(cortex_id), built.members.get(cortex_id))
    return found


def _shown_otherwise(
    db: Database, cortex_id: str, old: Member | None, new: Member | None
) -> set[str]:
    """The traces that a cortex's new name changes, or the end of its locks."""
    if old and new and (old.name, old.role == REVOKED) == (new.name, new.role == REVOKED):
        return set()
    query = (
        f"SELECT trace_id FROM events LEFT JOIN traces ON id = trace_id WHERE {_OF_CORTEX} AND ("
        " ?3 OR json_extract(header, '$.origin') != ?2 OR json_extract(header, '$.locked')"
        " OR (depth = 0 AND origin != ?2))"
    )
    is_renamed = bool(old) and (old and old.name) != (new and new.name)
    return {i for (i,) in db.execute(query, (cortex_id, new and new.name, is_renamed))}


def remembered(root: Path) -> dict[str, Member]:
    with suppress(OSError, ValueError, TypeError):
        return {row[0]: Member(*row) for row in json.loads((root / FILE).read_bytes())}
    return {}


def remember(db: Database, root: Path) -> None:
    """Keep the team outside db/ too, or members could not connect to bring a lost log back."""
    old = remembered(root)
    if (new := old | everyone(db)) != old:
        write_whole(root / FILE, json.dumps([*new.values()]).encode(), 0o600)


def last_known(db: Database, root: Path) -> dict[str, Member]:
    """The members in the log, and those that were remembered from a log since lost."""
    return remembered(root) | everyone(db)
