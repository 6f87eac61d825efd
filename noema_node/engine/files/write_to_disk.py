"""Write the files that the log owes, without overwriting anything that it has not seen."""

import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from noema_node.engine import write_policy
from noema_node.engine.engine import Core
from noema_node.engine.files import scan
from noema_node.engine.transaction import batch
from noema_node.model import limits, names
from noema_node.model.scan_plan import Found, Record, Stamp
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db import database, notices
from noema_node.store.db.event_log import Log
from noema_node.store.fs import system
from noema_node.store.index import trace_rows

_ROUNDS = 8
_CHUNK = 1000
_STATES = (
    "SELECT n, id, path, claim, shown, diverged, text FROM traces LEFT JOIN texts USING (n)"
    " WHERE id IN ?"
)
_IN_THE_WAY = "a file that is held or still changing is in the way"
STILL_OPEN = "another program has it open, and it is written once that closes it"


@dataclass(slots=True)
class _Debt:
    """`target` is empty if the trace is to have no file. `over` is what may be replaced there."""

    trace_id: str
    record: Record | None
    target: str = ""
    data: bytes = b""
    becomes: tuple[str, list[str], list[str]] | None = None
    over: Stamp | None = None
    leaves: bool = False
    stamp: Stamp | None = None
    spare: str | None = None
    seen: bytes | None = None

    def written(self) -> Record:
        assert self.stamp and self.becomes
        id_key = frontmatter.split(self.data.decode()).scalar("id")
        file = Found(self.target, names.sha256(self.data), id_key, self.stamp)
        return file.recorded(self.trace_id, *self.becomes)


class _SurpriseError(Exception):
    """The disk has something at this path that was not taken in yet."""


def settle(core: Core, *, recovering: bool = False, also: Collection[str] = ()) -> None:
    """Pay every debt, or note why it is blocked. `also` names blocked ones to try again."""
    surprises: dict[str, str] = {}
    owed = [*core.records.owed(), *also]
    for _ in range(_ROUNDS):
        if not owed:
            return
        earlier, surprises = surprises, {}
        for start in range(0, len(owed), _CHUNK):
            _Round(core, recovering, earlier, surprises).pay(owed[start : start + _CHUNK])
        if surprises:
            scan.scan(core, set(surprises.values()), Core.locked)
        owed = list(dict.fromkeys([*core.records.owed(), *surprises]))
    with database.transaction(core.db):
        for trace_id in owed:
            core.records.owe(trace_id, _IN_THE_WAY)


class _Round:
    def __init__(
        self, core: Core, recovering: bool, earlier: dict[str, str], surprises: dict[str, str]
    ) -> None:
        self.core, self.disk = core, core.disk
        self.recovering, self.earlier, self.surprises = recovering, earlier, surprises
        self.blocked: dict[str, str] = {}

    def pay(self, trace_ids: Sequence[str]) -> None:
        core = self.core
        with database.transaction(core.db, "DEFERRED"):
            records = core.records.by("trace_id", trace_ids)
            rows = {row["id"]: row for row in database.among(core.db, _STATES, trace_ids)}
            debts = [self.debt(i, records.get(i), rows.get(i)) for i in dict.fromkeys(trace_ids)]
            self.holds = core.records.holds()
        self.listing = self.disk.look(
            {path for d in debts for path in (d.target, d.record and d.record.path) if path}
        )
        debts = [debt for debt in debts if self.attempt(self.check, debt)]
        # Files leave before any arrives, so that two traces can swap places.
        for debt in [debt for debt in debts if debt.leaves]:
            if not self.attempt(self.leave, debt):
                debts.remove(debt)
        written = [d for d in debts if d.target and not d.stamp and self.attempt(self.write, d)]
        left = [debt.record.path for debt in debts if debt.leaves and debt.record]
        self.disk.flush([debt.target for debt in written], left)
        late = [(debt, data) for debt in debts if (data := self.late_edit(debt)) is not None]
        self.note(debts, late)
        for debt in debts:
            if debt.spare:
                self.disk.discard(debt.spare)

    def debt(self, trace_id: str, record: Record | None, row: sqlite3.Row | None) -> _Debt:
        debt = _Debt(trace_id, record)
        if row:
            # A name keeps the Unicode form in which this disk spells it.
            same = debt.record and names.nfc(debt.record.path) == row["path"]
            debt.target = debt.record.path if debt.record and same else self.disk.spelt(row["path"])
            debt.data = (row["text"] or trace_rows.text(self.core.db, row["n"])).encode()
            debt.becomes = row["claim"], row["shown"].split(), row["diverged"].split()
        return debt

    def attempt(self, step: Callable[[_Debt], None], debt: _Debt) -> bool:
        try:
            step(debt)
        except (_SurpriseError, FileExistsError, FileNotFoundError) as error:
            path = error.args[0] if isinstance(error, _SurpriseError) else debt.target
            path = path or (debt.record.path if debt.record else "")
            if path in self.holds and self.earlier.get(debt.trace_id) == path:
                self.blocked[debt.trace_id] = _IN_THE_WAY
            else:
                self.surprises[debt.trace_id] = path
        except OSError as error:
            reason = STILL_OPEN if system.means_in_use(error) else error.strerror
            self.blocked[debt.trace_id] = reason or str(error)
        else:
            return True
        return False

    def read(self, path: str) -> tuple[bytes, Stamp] | None:
        if why := self.listing.why_unknown(path):
            raise OSError(why)
        return self.disk.read(path, limits.TRACE_BYTES) if path in self.listing.present else None

    def check(self, debt: _Debt) -> None:
        record = debt.record
        if record and (old := self.read(record.path)):
            debt.seen, stamp = old
            known = names.sha256(debt.seen) == record.digest
            changes = (record.path, debt.seen) != (debt.target, debt.data)
            # What it wrote after the file was replaced would go nowhere.
            if known and changes and not self.is_closed(record.path, self.core.grace / 5):
                raise OSError(STILL_OPEN)
            if record.path == debt.target:
                self.aim(debt, debt.seen, stamp, known)
                return
            if known:
                debt.leaves = True
            elif not (self.recovering and self.was_taken(record.path, debt.seen)):
                raise _SurpriseError(record.path)
        elif record and not self.recovering and self.earlier.get(debt.trace_id) != record.path:
            raise _SurpriseError(record.path)
        if debt.target and (there := self.read(debt.target)):
            other = self.core.records.at(debt.target)
            if not other or (self.recovering and there[0] == debt.data):
                self.aim(debt, *there, known=False)

    def was_taken(self, path: str, data: bytes) -> bool:
        """Whether another trace was written to this path just before an unclean stop."""
        return bool(self.core.records.awaited_at(path, names.sha256(data)))

    def aim(self, debt: _Debt, data: bytes, stamp: Stamp, known: bool) -> None:
        """Decide on the file that stands at the target."""
        if data == debt.data:
            debt.stamp = stamp
        elif known or (self.recovering and debt.data.startswith(data.rstrip(b"\0"))):
            debt.over = stamp
        else:
            raise _SurpriseError(debt.target)

    def leave(self, debt: _Debt) -> None:
        assert debt.record
        db, path = self.core.db, debt.record.path
        if not debt.target and Log(db, self.core.payloads).is_collateral(debt.trace_id):
            reason = (
                f"its trace was forgotten or voided by someone who had not seen this file, so it "
                f"is kept as {self.disk.set_aside(path)}. Delete that, or rename it to .md"
            )
            notices.post(db, f"kept {debt.trace_id}", path, reason, days=90)
        else:
            debt.spare = self.disk.displace(path)

    def write(self, debt: _Debt) -> None:
        debt.stamp, spare = self.disk.put(debt.target, debt.data, debt.over)
        if spare and (debt.spare or debt.seen is None):
            self.disk.discard(spare)
        elif spare:
            debt.spare = spare

    def is_closed(self, path: str, patience: float) -> bool:
        deadline = time.monotonic() + patience
        while self.disk.is_in_use(path):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
        return True

    def late_edit(self, debt: _Debt) -> bytes | None:
        """What an editor saved into the old file while it was being replaced, if anything."""
        if not debt.spare:
            return None
        self.is_closed(debt.spare, self.core.grace)
        try:
            data, _ = self.disk.read(debt.spare, limits.TRACE_BYTES)
        except OSError:
            return None
        return data if data != debt.seen else None

    def note(self, debts: Sequence[_Debt], late: Sequence[tuple[_Debt, bytes]]) -> None:
        """Clear the debts. If this commit is lost, the files are only checked again."""
        records = self.core.records
        with database.unhurried(self.core.db, not late), batch(self.core) as work:
            for debt in debts:
                if debt.leaves or not debt.target:
                    records.drop(debt.trace_id)
            paid = [debt for debt in debts if debt.stamp or not debt.target]
            records.put(*(debt.written() for debt in paid if debt.stamp))
            records.paid(debt.trace_id for debt in paid)
            for debt in paid:
                for path in (debt.target, debt.record.path if debt.record else ""):
                    if path in self.holds:
                        records.hold(path, None)
            for trace_id, reason in self.blocked.items():
                records.owe(trace_id, reason)
            for debt, data in late:
                record, text = debt.record, trace.decoded(data)
                assert record and debt.spare
                doc = Doc(names.split(record.path)[0], record.claim, text or "")
                if text is None or write_policy.refusal(work, debt.trace_id, doc, record.parents):
                    self.disk.move(debt.spare, names.suffixed(record.path, debt.spare))
                elif text:
                    work.emit("update", debt.trace_id, doc, record.parents, record.seen)
