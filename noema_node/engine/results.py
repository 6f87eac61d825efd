"""What the API returns."""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any

from noema_node.model.merge.fold import version_name


@dataclass(frozen=True)
class Trace:
    """`path` is from the cortex root. `version` names this state, for `base` and for history."""

    id: str
    title: str
    type: str
    tags: list[str]
    tier: str
    author: str
    origin: str
    created: str
    updated: str
    area: str
    path: str
    version: str
    diverged: bool
    locked: bool
    project: str
    status: str
    sensitivity: str


@dataclass(frozen=True)
class FullTrace(Trace):
    """`text` is the whole file, and `body` what follows its frontmatter.

    A trace that was just added has `duplicate_of` if an older one says nearly the same.
    """

    derived_from: list[str]
    supersedes: list[str]
    body: str
    text: str
    duplicate_of: str | None = None


@dataclass(frozen=True)
class Hit(Trace):
    score: float
    snippet: str


def fields(row: sqlite3.Row | dict[str, Any]) -> dict[str, Any]:
    plain = (
        "id",
        "title",
        "type",
        "tier",
        "author",
        "origin",
        "created",
        "updated",
        "area",
        "path",
        "project",
        "status",
        "sensitivity",
    )
    return {key: row[key] for key in plain} | {
        "tags": json.loads(row["tags"]),
        "version": version_name(row["shown"].split()),
        "locked": bool(row["locked_by"]),
        "diverged": bool(row["diverged"]),
    }
