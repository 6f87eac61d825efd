"""Which traces a query covers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from noema_node.model import clock, names
from noema_node.model.text import periods
from noema_node.model.text.periods import Period


@dataclass(frozen=True)
class Filter:
    """A trace has to meet every condition. None sets no condition.

    `folders` have a closing slash. `reader` is an agent that the trace must not shut out.
    `under` is one more folder, which the caller asks for. `changed` is when it was last updated.
    """

    areas: Sequence[str] | None = ("active",)
    type: str | None = None
    tags: Sequence[str] = ()
    author: str | None = None
    origin: str | None = None
    statuses: Sequence[str] | None = None
    sensitivities: Sequence[str] | None = None
    with_attachments: bool = False
    folders: Sequence[str] | None = None
    reader: str | None = None
    projects: Sequence[str] | None = None
    under: str | None = None
    changed: Period | None = None

    def sql(self) -> tuple[str, list[Any]]:
        clauses, values = [], list[Any]()
        if not self.with_attachments:
            clauses.append("type != 'attachment'")
        for column, allowed in (
            ("area", self.areas),
            ("status", self.statuses),
            ("sensitivity", self.sensitivities),
            ("project", self.projects),
        ):
            if allowed is not None:
                clauses.append(f"{column} IN ({', '.join('?' * len(allowed))})")
                values += allowed
        if self.statuses and "" not in self.statuses:
            clauses.append("status != ''")  # Written so that the index on it is used.
        if self.projects and "" not in self.projects:
            clauses.append("project != ''")
        for folders in (self.folders, self.under and [self.under]):
            if folders is not None:
                # `0` is the character after `/`.
                ranges = " OR ".join(["folder >= ? AND folder < ?"] * len(folders))
                clauses.append(f"({ranges or 0})")
                values += [end for folder in folders for end in (folder, folder[:-1] + "0")]
        if self.changed:
            # A date with no time is stored as midnight in UTC, and means that day in any zone.
            clauses.append(
                "(updated BETWEEN ? AND ? AND updated NOT GLOB '*T00:00:00Z'"
                " OR updated BETWEEN ? AND ? AND updated GLOB '*T00:00:00Z')"
            )
            for start, end in (self.changed, periods.as_if_utc(self.changed)):
                values += clock.to_iso(start), clock.to_iso(end - 1)
        if self.reader is not None:
            clauses.append("(agents = '' OR ? IN (SELECT a.value FROM json_each(agents) AS a))")
            values.append(self.reader)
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
