"""Where each member has said that it listens."""

import json
from typing import TypedDict

from noema_node.store.db.database import Database


class Card(TypedDict):
    """Signed by `member` with `key`. Of two cards, the one with the later `time` counts."""

    member: str
    time: int
    urls: list[str]
    key: str
    signature: str


def everyone(db: Database) -> dict[str, Card]:
    return {i: json.loads(card) for i, card in db.execute("SELECT member, card FROM addresses")}


def get(db: Database, member: str) -> Card | None:
    row = db.execute("SELECT card FROM addresses WHERE member = ?", (member,)).fetchone()
    return json.loads(row[0]) if row else None


def put(db: Database, card: Card) -> None:
    values = card["member"], card["time"], json.dumps(card)
    db.execute("REPLACE INTO addresses VALUES (?, ?, ?)", values)


def stamp(db: Database) -> str:
    """Two nodes with the same stamp have nothing to tell each other."""
    query = (
        "SELECT count(*) || '-' || coalesce(sum(time), 0) FROM addresses"
        " WHERE member IN (SELECT id FROM members WHERE role = 'writer')"
    )
    return str(db.execute(query).fetchone()[0])
