"""Finding and reading traces, their history and their links."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, overload

from noema_node.api.base import CortexBase, Strings, as_value, manages, reads_traces, where_it_lives
from noema_node.engine import (
    links,
    lookup,
    reads,
    resolve,
)
from noema_node.engine.access import Access
from noema_node.engine.files import rescan
from noema_node.engine.history import as_of as past
from noema_node.engine.results import Divergence, FullTrace, Hit, Trace, fields
from noema_node.model import names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.results import (
    EntityCount,
    Lineage,
    Neighbor,
    TraceFields,
)
from noema_node.model.text import given_fields
from noema_node.recall import graph, semantic_search
from noema_node.recall import query as recalling
from noema_node.store.db import log_queries
from noema_node.store.index import search, trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.search import Match


def _hits(matches: Sequence[Match]) -> list[Hit]:
    return [Hit(**fields(row), score=score, snippet=snippet) for row, score, snippet in matches]


class Reading(CortexBase):
    def _filter(
        self,
        type: str | None,
        tags: Strings,
        author: str | None,
        origin: str | None,
        area: str,
        status: str | None,
        with_attachments: bool,
        *where: str | None,
    ) -> Filter:
        if area not in (*names.AREAS, "all"):
            raise NoemaError(f"{area!r} is not an area. Use active, archive, trash or all.")
        given = given_fields.checked({"type": type, "tags": as_value(tags) or []})
        areas = tuple(names.AREAS) if area == "all" else (area,)
        statuses = None if status is None else [status]
        only = replace(
            lookup.asked(self._current(), *where),
            areas=areas,
            type=type and str(given["type"]),
            tags=tuple(given["tags"]),
            author=author,
            origin=origin,
            statuses=statuses,
            with_attachments=with_attachments,
        )
        return self._engine.access.listable(only)

    @reads_traces
    def get(
        self,
        id: str,
        version: str | None = None,
        *,
        as_of: str | None = None,
        also: Sequence[Self] = (),
        peek: bool = False,
    ) -> FullTrace:
        """Read a trace, here or in the private cortex, or else in the cortexes in `also`.

        To `peek` is to read it as it is indexed, without counting that as a use of it.
        """
        if as_of is not None:
            if version:
                raise NoemaError("Give a version or a time, and not both.")
            version = past.version_at(self._holding(id)._current(), id, as_of)
        try:
            return self._holding(id)._get(id, version, self._engine.access, peek)
        except NotFoundError:
            for other in map(self._on, self._with_others(also)[1:]):
                other._engine.refresh()
                with suppress(NotFoundError):
                    return other._get(
                        id,
                        version,
                        self._engine.access_to(other._engine, self._engine.access),
                        peek,
                    )
            raise

    def _get(self, id: str, version: str | None, access: Access, peek: bool) -> FullTrace:
        if peek:
            return reads.get(self._engine, id, version, access)
        with rescan.answering_anyway(self._engine):
            rescan.refresh(self._engine, id)
        found = reads.get(self._engine, id, version, access)
        self._engine.count_uses(reads=[found.id])
        return found

    @reads_traces
    def list(
        self,
        *,
        type: str | None = None,
        tags: Strings = (),
        author: str | None = None,
        origin: str | None = None,
        area: str = "active",
        status: str | None = None,
        folder: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> builtins.list[Trace]:
        """Traces, newest first. `area` is active, archive, trash or all.

        Attachments are listed by `files`, and here only in the trash.
        """
        only = self._filter(
            type,
            tags,
            author,
            origin,
            area,
            status,
            area == "trash",
            folder,
            since,
            until,
        )
        with self._current().reading():
            rows = trace_rows.newest(self._engine.db, only, limit, _checked_offset(offset))
        return [Trace(**fields(row)) for row in rows]

    @reads_traces
    def search(
        self,
        query: str,
        *,
        type: str | None = None,
        tags: Strings = (),
        author: str | None = None,
        origin: str | None = None,
        area: str = "active",
        status: str | None = None,
        folder: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int = 20,
        offset: int = 0,
        mode: str | None = None,
        typing: bool = False,
    ) -> builtins.list[Hit]:
        """The best matches. Quotes keep words together, and nothing else in a query is syntax.

        While a person is `typing`, the search is by words alone, and the last one is a prefix.
        """
        only, end = (
            self._filter(type, tags, author, origin, area, status, True, folder, since, until),
            _checked_offset(offset) + limit,
        )
        if typing:
            with self._current().reading():
                hidden = self._engine.access.hidden(self._engine.db)
                matches = search.search(self._engine.db, query, only, end, hidden, unfinished=True)
        else:
            rescan.index_pdfs(self._current())
            matches = semantic_search.find(self._engine, query, only, end, mode)
        return _hits(matches[offset:])

    @reads_traces
    def similar(self, id: str, limit: int = 10) -> builtins.list[Hit]:
        return _hits(semantic_search.similar(self._current(), id, limit))

    @reads_traces
    def successors(self, ids: Sequence[str]) -> dict[str, str]:
        """For each of these traces that is superseded, the id of the trace that replaces it."""
        with self._engine.reading():
            found = recalling.scope_for(self._engine).successors(self._engine.db, ids)
            return {old: new.id for old, new in found.items() if lookup.readable(self._engine, old)}

    @reads_traces
    def divergence(self, id: str) -> Divergence:
        """The versions of a trace that did not merge."""
        with self._where_diverged(id) as cortex:
            return resolve.sides(cortex._engine, id)

    @reads_traces
    @where_it_lives
    def lineage(self, id: str) -> Lineage:
        return links.lineage(self._current(), id)

    @reads_traces
    def neighbors(self, id: str, hops: int = 1, limit: int = 100) -> builtins.list[Neighbor]:
        """The traces that links, lineage and `supersedes` lead to, in either direction."""
        return graph.neighbors(self._current(), id, hops, limit)

    @overload
    def browse(self, entity: None = None, limit: int = 50) -> builtins.list[EntityCount]: ...

    @overload
    def browse(self, entity: str, limit: int = 50) -> builtins.list[TraceFields]: ...

    @reads_traces
    def browse(self, entity: str | None = None, limit: int = 50) -> builtins.list[Any]:
        """The names, paths and identifiers that most traces have, or the traces that have one."""
        return graph.browse(self._current(), entity, limit)

    @manages
    def revision(self) -> str:
        """A value that changes with the log, or the private one. It is cheap enough to poll."""
        parts = []
        for engine in self._with_others(()):
            with engine.reading():
                parts.append(log_queries.revision(engine.db))
        return "+".join(parts)


def _checked_offset(offset: int) -> int:
    if offset < 0:
        raise NoemaError("The offset is a number of results to skip, from 0 up.")
    return offset
