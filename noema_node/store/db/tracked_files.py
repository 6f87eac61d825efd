"""What this node knows of its files: what it last saw, pending writes, and held files."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from noema_node.model import names
from noema_node.model.results import FileCounts
from noema_node.model.scan_plan import FileStat, ScannedFile, TrackedFile
from noema_node.store.db.database import Database, execute_in
from noema_node.store.index import entries, trace_rows

# A path and all below it. "0" is the character after "/".
_UNDER = "(path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0'))"


class Hold(NamedTuple):
    """`kind` is refused, deleted, changing or unknown."""

    kind: str
    reason: str


class PutOff(NamedTuple):
    """Why a write is not done. `kind` is waiting, skipped or ignored, and empty for a failure."""

    kind: str
    reason: str


def _tracked_file(row: sqlite3.Row) -> TrackedFile:
    path, trace_id, digest, id_key, stat, wanted_path, parents, seen = row
    return TrackedFile(
        path, digest, id_key, FileStat(*map(int, stat.split())), trace_id, wanted_path,
        tuple(parents.split()), tuple(seen.split()),
    )  # fmt: skip


def encode_stat(stat: FileStat) -> str:
    """As text, because an inode number need not fit in SQLite's integers."""
    return f"{stat[0]} {stat[1]} {stat[2]} {stat[3]}"


class TrackedFiles:
    """Also the planner's `Known`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def _one(self, column: str, value: str) -> TrackedFile | None:
        row = self._db.execute(f"SELECT * FROM files WHERE {column} = ?", (value,)).fetchone()
        return _tracked_file(row) if row else None

    def at(self, path: str) -> TrackedFile | None:
        return self._one("path", path)

    def of(self, trace_id: str) -> TrackedFile | None:
        return self._one("trace_id", trace_id)

    def by(self, column: str, values: Iterable[str]) -> dict[str, TrackedFile]:
        rows = execute_in(self._db, f"SELECT * FROM files WHERE {column} IN ?", values)
        return {row[column]: _tracked_file(row) for row in rows}

    def with_digests(self, digests: Iterable[str]) -> list[TrackedFile]:
        # Limited, because a vault can hold thousands of copies of one template.
        query = (
            "SELECT files.* FROM json_each(?) CROSS JOIN files ON files.rowid IN"
            " (SELECT rowid FROM files WHERE substr(digest, 1, 10) = value LIMIT 20)"
        )
        starts = json.dumps([*{digest[:10] for digest in digests}])
        return [*map(_tracked_file, self._db.execute(query, (starts,)))]

    def stats(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        for path in filter(names.is_utf8, paths):
            yield from self._db.execute(f"SELECT path, stamp FROM files WHERE {_UNDER}", (path,))

    def everything(self) -> Iterator[TrackedFile]:
        return map(_tracked_file, self._db.execute("SELECT * FROM files"))

    def count(self) -> int:
        query = "SELECT count(*) FROM files WHERE path NOT LIKE 'trash/%'"
        return int(self._db.execute(query).fetchone()[0])

    def has_more_than(self, count: int) -> bool:
        """Unlike `count`, it does not read every row, and it includes the trash."""
        return bool(self._db.execute("SELECT 1 FROM files LIMIT 1 OFFSET ?", [count]).fetchone())

    def count_attachments(self) -> int:
        query = "SELECT count(*) FROM files WHERE trace_id GLOB 'file--*'"
        return int(self._db.execute(query).fetchone()[0])

    def paths_starting_with(self, prefix: str) -> list[str]:
        query = "SELECT path FROM files WHERE path >= ?1 AND path < ?1 || '~'"
        return [path for (path,) in self._db.execute(query, (prefix,))]

    def divergences_without_row(self) -> list[str]:
        query = "SELECT trace_id FROM files WHERE trace_id GLOB ? EXCEPT SELECT id FROM traces"
        return [trace_id for (trace_id,) in self._db.execute(query, (names.DIVERGENCE + "*",))]

    def is_first_awaited(self, path: str) -> bool:
        """Whether the log has a file at this path, of which no version has been on this disk."""
        query = (
            "SELECT 1 FROM traces CROSS JOIN owed ON trace_id = id WHERE claim_key = ?"
            " AND NOT EXISTS (SELECT 1 FROM files WHERE files.trace_id = id)"
        )
        return bool(self._db.execute(query, (entries.wanted_path_key(path),)).fetchone())

    def skipped(self, paths: Iterable[str]) -> dict[str, str]:
        """The reason for each file or folder that is skipped at or under some paths."""
        query = f"SELECT * FROM skipped WHERE {_UNDER}"
        scopes = filter(names.is_utf8, paths)
        return {path: why for scope in scopes for path, why in self._db.execute(query, (scope,))}

    def set_skipped(self, reasons: Mapping[str, str]) -> None:
        """An empty reason removes a path."""
        self._db.executemany("REPLACE INTO skipped VALUES (?, ?)", reasons.items())
        execute_in(
            self._db, "DELETE FROM skipped WHERE path IN ?", (p for p in reasons if not reasons[p])
        )

    def unsynced(self) -> FileCounts:
        """A note's pending write is done within the lock, so it does not count as waiting."""
        waiting, skipped, held = self._db.execute(
            "SELECT (SELECT count(*) FROM owed WHERE kind = 'waiting') + (SELECT count(*) FROM owed"
            "  WHERE kind = '' AND (blocked != '' OR trace_id GLOB 'file--*')),"
            " (SELECT count(*) FROM skipped) + (SELECT count(*) FROM owed"
            "  LEFT JOIN traces ON id = trace_id WHERE kind = 'skipped'"
            "  AND NOT EXISTS (SELECT 1 FROM skipped WHERE skipped.path = traces.path)),"
            " (SELECT count(*) FROM held)"
        ).fetchone()
        return {"waiting": waiting, "skipped": skipped, "held": held}

    def put(self, *tracked_files: TrackedFile) -> None:
        """Replace whatever was recorded for these paths and for these traces."""
        self._db.executemany(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (
                    r.path, r.trace_id, r.digest, r.id_key, encode_stat(r.stat), r.wanted_path,
                    " ".join(r.parents), " ".join(r.seen),
                )
                for r in tracked_files
            ],
        )  # fmt: skip

    def update_stats(self, stats: Mapping[str, FileStat]) -> None:
        rows = [(encode_stat(stat), path) for path, stat in stats.items()]
        self._db.executemany("UPDATE files SET stamp = ? WHERE path = ?", rows)

    def drop(self, trace_id: str) -> None:
        self._db.execute("DELETE FROM files WHERE trace_id = ?", (trace_id,))

    def queue_write(self, trace_id: str, blocked: str = "", kind: str = "") -> None:
        # A retry that fails as before changes nothing, and so costs no write to the disk.
        self._db.execute(
            "INSERT INTO owed VALUES (?1, ?2, ?3)"
            " ON CONFLICT DO UPDATE SET (blocked, kind) = (?2, ?3) WHERE blocked != ?2",
            (trace_id, blocked, kind),
        )

    def clear_pending_writes(self, trace_ids: Iterable[str]) -> None:
        execute_in(self._db, "DELETE FROM owed WHERE trace_id IN ?", trace_ids)

    def pending_writes(self) -> list[str]:
        query = "SELECT trace_id FROM owed WHERE kind = '' AND blocked = ''"
        return [row[0] for row in self._db.execute(query)]

    def has_pending_write(self, trace_id: str) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM owed WHERE trace_id = ?", (trace_id,)).fetchone()
        )

    def blocked_writes(self) -> dict[str, str]:
        """Those that failed, with the reason."""
        query = "SELECT trace_id, blocked FROM owed WHERE kind = '' AND blocked != ''"
        return dict(self._db.execute(query).fetchall())

    def put_off(self, *kinds: str) -> dict[str, PutOff]:
        query = "SELECT trace_id, kind, blocked FROM owed WHERE kind IN ? AND blocked != ''"
        return {i: PutOff(kind, why) for i, kind, why in execute_in(self._db, query, kinds)}

    def left_out_after(self, trace_id: str, limit: int) -> list[str]:
        """The next ids whose write is waiting, skipped or ignored."""
        query = (
            "SELECT trace_id FROM owed WHERE trace_id > ? AND +kind != '' ORDER BY trace_id LIMIT ?"
        )
        return [row[0] for row in self._db.execute(query, (trace_id, limit))]

    def why_put_off(self, trace_id: str) -> PutOff | None:
        query = "SELECT kind, blocked FROM owed WHERE trace_id = ? AND blocked != ''"
        return next((PutOff(*row) for row in self._db.execute(query, (trace_id,))), None)

    def held_files(self) -> dict[str, Hold]:
        return {path: Hold(kind, why) for path, kind, why in self._db.execute("SELECT * FROM held")}

    def hold(self, path: str, hold: Hold | None) -> None:
        if hold:
            self._db.execute("REPLACE INTO held VALUES (?, ?, ?)", (path, *hold))
        else:
            self._db.execute("DELETE FROM held WHERE path = ?", (path,))

    def has_file(self, trace_id: str) -> bool:
        return self.of(trace_id) is not None

    def is_used(self, trace_id: str) -> bool:
        query = "SELECT 1 FROM events WHERE trace_id = ? LIMIT 1"
        if not self._db.execute(query, (trace_id,)).fetchone():
            return False
        return self.has_file(trace_id) or not (
            self.has_pending_write(trace_id) and trace_rows.row(self._db, trace_id)
        )

    def queue_writes_if_outdated(self, trace_ids: Collection[str]) -> None:
        """Queue a write for each of these traces whose file does not show its current state."""
        query = (
            "SELECT id, files.path, traces.path FROM files CROSS JOIN traces ON id = trace_id"
            " WHERE trace_id IN ? AND (files.digest, files.claim, parents, seen)"
            " = (traces.digest, traces.claim, shown, diverged)"
        )
        rows = execute_in(self._db, query, trace_ids)
        shown = {trace_id for trace_id, has, gets in rows if names.nfc(has) == gets}
        pending = [(trace_id,) for trace_id in trace_ids if trace_id not in shown]
        self._db.executemany("REPLACE INTO owed VALUES (?, '', '')", pending)

    def expects_any(self) -> bool:
        query = (
            "SELECT 1 FROM owed UNION ALL"
            " SELECT 1 FROM traces WHERE claim_key > 'trash/' AND claim_key < 'trash0'"
        )
        return bool(self._db.execute(query + " LIMIT 1").fetchone())

    def awaited(self, found: ScannedFile) -> str | None:
        return self.awaited_at(found.path, found.digest)

    def awaited_at(self, path: str, digest: str) -> str | None:
        row = self._db.execute(
            "SELECT id FROM owed CROSS JOIN traces ON id = trace_id WHERE path = ? AND digest = ?",
            (names.nfc(path), digest),
        ).fetchone()
        return row[0] if row else None

    def trashed(self, found: ScannedFile) -> str | None:
        area, path = names.split(found.path)
        rows = self._db.execute(
            "SELECT id FROM traces WHERE area = 'trash'"
            " AND (id = ? OR (claim_key = ? AND digest = ?))",
            (found.id_key, entries.wanted_path_key(names.join("trash", path)), found.digest),
        ).fetchall()
        return rows[0][0] if rows and area != "trash" else None
