"""What this node knows of its trace files: the record, the files it owes, the paths it holds."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from noema_node.model import names
from noema_node.model.scan_plan import Found, Record, Stamp
from noema_node.store.db.database import Database, among
from noema_node.store.index import trace_rows

# A path and all below it. "0" is the character after "/".
_UNDER = "(path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0'))"


class Hold(NamedTuple):
    """`kind` is refused, deleted or unknown."""

    kind: str
    reason: str


def _record(row: sqlite3.Row) -> Record:
    path, trace_id, digest, id_key, stamp, claim, parents, seen = row
    return Record(
        path, digest, id_key, Stamp(*map(int, stamp.split())), trace_id, claim,
        tuple(parents.split()), tuple(seen.split()),
    )  # fmt: skip


def spell(stamp: Stamp) -> str:
    """As text, because an inode number need not fit in SQLite's integers."""
    return f"{stamp[0]} {stamp[1]} {stamp[2]} {stamp[3]}"


class Records:
    """Also the planner's `Known`."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def _one(self, column: str, value: str) -> Record | None:
        row = self._db.execute(f"SELECT * FROM files WHERE {column} = ?", (value,)).fetchone()
        return _record(row) if row else None

    def at(self, path: str) -> Record | None:
        return self._one("path", path)

    def of(self, trace_id: str) -> Record | None:
        return self._one("trace_id", trace_id)

    def by(self, column: str, values: Iterable[str]) -> dict[str, Record]:
        rows = among(self._db, f"SELECT * FROM files WHERE {column} IN ?", values)
        return {row[column]: _record(row) for row in rows}

    def with_digests(self, digests: Iterable[str]) -> list[Record]:
        # Limited, because a vault can hold thousands of copies of one template.
        query = (
            "SELECT files.* FROM json_each(?) CROSS JOIN files ON files.rowid IN"
            " (SELECT rowid FROM files WHERE substr(digest, 1, 10) = value LIMIT 20)"
        )
        starts = json.dumps([*{digest[:10] for digest in digests}])
        return [*map(_record, self._db.execute(query, (starts,)))]

    def stamps(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        for path in filter(names.is_utf8, paths):
            yield from self._db.execute(f"SELECT path, stamp FROM files WHERE {_UNDER}", (path,))

    def everything(self) -> Iterator[Record]:
        return map(_record, self._db.execute("SELECT * FROM files"))

    def count(self) -> int:
        query = "SELECT count(*) FROM files WHERE path NOT LIKE 'trash/%'"
        return int(self._db.execute(query).fetchone()[0])

    def put(self, *records: Record) -> None:
        """Replace whatever was recorded for these paths and for these traces."""
        self._db.executemany(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (
                    r.path, r.trace_id, r.digest, r.id_key, spell(r.stamp), r.claim,
                    " ".join(r.parents), " ".join(r.seen),
                )
                for r in records
            ],
        )  # fmt: skip

    def restamp(self, stamps: Mapping[str, Stamp]) -> None:
        rows = [(spell(stamp), path) for path, stamp in stamps.items()]
        self._db.executemany("UPDATE files SET stamp = ? WHERE path = ?", rows)

    def drop(self, trace_id: str) -> None:
        self._db.execute("DELETE FROM files WHERE trace_id = ?", (trace_id,))

    def owe(self, trace_id: str, blocked: str = "") -> None:
        self._db.execute("REPLACE INTO owed VALUES (?, ?)", (trace_id, blocked))

    def paid(self, trace_ids: Iterable[str]) -> None:
        among(self._db, "DELETE FROM owed WHERE trace_id IN ?", trace_ids)

    def owed(self) -> list[str]:
        return [row[0] for row in self._db.execute("SELECT trace_id FROM owed WHERE blocked = ''")]

    def is_owed(self, trace_id: str) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM owed WHERE trace_id = ?", (trace_id,)).fetchone()
        )

    def blocked(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT * FROM owed WHERE blocked != ''").fetchall())

    def holds(self) -> dict[str, Hold]:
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
            self.is_owed(trace_id) and trace_rows.row(self._db, trace_id)
        )

    def owe_unless_shown(self, trace_ids: Collection[str]) -> None:
        """Owe each of these traces whose recorded file is not its state."""
        query = (
            "SELECT id, files.path, traces.path FROM files CROSS JOIN traces ON id = trace_id"
            " WHERE trace_id IN ? AND (files.digest, files.claim, parents, seen)"
            " = (traces.digest, traces.claim, shown, diverged)"
        )
        rows = among(self._db, query, trace_ids)
        shown = {trace_id for trace_id, has, gets in rows if names.nfc(has) == gets}
        owed = [(trace_id,) for trace_id in trace_ids if trace_id not in shown]
        self._db.executemany("REPLACE INTO owed VALUES (?, '')", owed)

    def expects_any(self) -> bool:
        query = (
            "SELECT 1 FROM owed UNION ALL"
            " SELECT 1 FROM traces WHERE claim_key > 'trash/' AND claim_key < 'trash0'"
        )
        return bool(self._db.execute(query + " LIMIT 1").fetchone())

    def awaited(self, found: Found) -> str | None:
        return self.awaited_at(found.path, found.digest)

    def awaited_at(self, path: str, digest: str) -> str | None:
        row = self._db.execute(
            "SELECT id FROM owed CROSS JOIN traces ON id = trace_id WHERE path = ? AND digest = ?",
            (names.nfc(path), digest),
        ).fetchone()
        return row[0] if row else None

    def trashed(self, found: Found) -> str | None:
        area, path = names.split(found.path)
        rows = self._db.execute(
            "SELECT id FROM traces WHERE area = 'trash'"
            " AND (id = ? OR (claim_key = ? AND digest = ?))",
            (found.id_key, trace_rows.claim_key(names.join("trash", path)), found.digest),
        ).fetchall()
        return rows[0][0] if rows and area != "trash" else None
