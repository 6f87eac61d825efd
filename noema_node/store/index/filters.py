"""Which traces a query covers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from noema_node.model import names


@dataclass(frozen=True)
class Filter:
    """A trace has to meet every condition. None sets no condition."""

    areas: Sequence[str] | None = ("active",)
    type: str | None = None
    tags: Sequence[str] = ()
    author: str | None = None
    origin: str | None = None
    statuses: Sequence[str] | None = None
    sensitivities: Sequence[str] | None = None
    with_attachments: bool = False

    def sql(self) -> tuple[str, list[Any]]:
        clauses, values = [], list[Any]()
        if not self.with_attachments:
            clauses.append("type != 'attachment'")
        for column, allowed in (
            ("area", self.areas),
            ("status", self.statuses),
            ("sensitivity", self.sensitivities),
        ):
            if allowed is not None:
                clauses.append(f"{column} IN ({', '.join('?' * len(allowed))})")
                values += allowed
        if self.statuses and "" not in self.statuses:
            clauses.append("status != ''")  # Written so that the index on it is used.
        for column, value in (
            ("type", self.type),
            ("author", self.author),
            ("origin", self.origin),
        ):
            if value is not None:
                clauses.append(f"{column} = ?")
                values.append(value)
        if tags := {names.fold_case(tag.lstrip("#").rstrip("/")) for tag in self.tags}:
            # One clause for all tags, since SQLite limits the depth of an expression.
            clauses.append(
                "traces.n IN (SELECT trace FROM labels WHERE kind = 'tag'"
                " AND value IN (SELECT value FROM json_each(?)) GROUP BY trace HAVING count(*) = ?)"
            )
            values += json.dumps([*tags], ensure_ascii=False), len(tags)
        return " AND ".join(clauses) or "1", values
