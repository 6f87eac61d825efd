"""The invitations that were made on this node. Only a hash of each secret is kept."""

from typing import NamedTuple

from noema_node.model import names
from noema_node.store.db.database import Database


class InvitationRecord(NamedTuple):
    role: str
    expires: int
    used: bool


def add(db: Database, secret: str, role: str, expires: int) -> None:
    query = "INSERT INTO invitations (digest, role, expires) VALUES (?, ?, ?)"
    db.execute(query, (names.sha256(secret.encode()), role, expires))


def find(db: Database, secret: str) -> InvitationRecord | None:
    query = "SELECT role, expires, used FROM invitations WHERE digest = ?"
    row = db.execute(query, (names.sha256(secret.encode()),)).fetchone()
    return InvitationRecord(*row) if row else None


def mark_used(db: Database, secret: str) -> None:
    db.execute("UPDATE invitations SET used = 1 WHERE digest = ?", (names.sha256(secret.encode()),))
