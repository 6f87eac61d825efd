"""Traces as the API returns them. The other results are in `model.results`."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from noema_node.model.merge import overlay, settle
from noema_node.model.merge.fold import version_name
from noema_node.model.results import TraceFields
from noema_node.store.index.trace_rows import TraceRow

if TYPE_CHECKING:
    from noema_node.model.merge.settle import Stretch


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

    A trace that was just added has `duplicate_of` if an older one says nearly the same, and
    `may_replace` if older ones seem to decide the same matter. A proposed change has `amends`,
    which is the id of the trace that it would change.
    """

    derived_from: list[str]
    supersedes: list[str]
    body: str
    text: str
    duplicate_of: str | None = None
    amends: str | None = None
    may_replace: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Hit(Trace):
    score: float
    snippet: str


class Side(NamedTuple):
    """One of the versions in a divergence."""

    hash: str
    origin: str
    text: str


class Divergence(NamedTuple):
    """The side that the trace shows comes first."""

    version: str
    sides: list[Side]

    def with_markers(self) -> str:
        """All sides in one text for an editor, with markers around what differs."""

        return overlay.with_markers([(side.origin, side.text) for side in self.sides])

    def stretches(self) -> list["Stretch"]:
        """The text from start to end, cut into what the sides share and where they clash."""

        return settle.stretches([side.text for side in self.sides])

    def settled(self, choices: Sequence[Sequence[int] | str]) -> str:
        """A text for `resolve`. Each clash takes the numbers of the sides to keep, or a text."""

        return settle.settled([side.text for side in self.sides], choices)


class Links(NamedTuple):
    """`targets` has each link that leads somewhere, in lower case and without `.md`."""

    targets: dict[str, Trace]
    backlinks: list[Trace]


class Decisions(NamedTuple):
    """`total` also counts those that are not on this page."""

    diverged: list[Trace]
    pending: list[Trace]
    total: int


class Content(NamedTuple):
    """An attachment. `read` gives its bytes from an offset on, a block at a time."""

    path: str
    size: int
    digest: str
    read: Callable[[int], Iterator[bytes]]


def fields(row: TraceRow) -> TraceFields:
    return {
        "id": row.id,
        "title": row.title,
        "type": row.type,
        "tier": row.tier,
        "author": row.author,
        "origin": row.origin,
        "created": row.created,
        "updated": row.updated,
        "area": row.area,
        "path": row.path,
        "project": row.project,
        "status": row.status,
        "sensitivity": row.sensitivity,
        "tags": json.loads(row.tags),
        "version": version_name(row.text_heads),
        "locked": bool(row.locked_by),
        "diverged": bool(row.diverged),
    }
