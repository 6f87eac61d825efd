"""What a viewer needs besides the traces. Each answer is bounded, however large the cortex is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from noema_node.api.base import CortexBase, Strings, manages, where_it_lives
from noema_node.api.recalling import Recalling
from noema_node.engine import links, lookup, reads
from noema_node.engine.access import Principal
from noema_node.engine.attachments import content
from noema_node.engine.engine import Engine
from noema_node.engine.results import Content, Decisions, Links, Trace, fields
from noema_node.model import names
from noema_node.model.results import Graph, Transfer
from noema_node.model.text import markdown
from noema_node.recall import graph
from noema_node.recall.pack import Preview
from noema_node.store.index import folders, trace_rows
from noema_node.store.index.filters import Filter

_MOST_LINKS = 1000


def _diverged_in(engine: Engine) -> list[Trace]:
    with engine.reading():
        return [Trace(**fields(r)) for r in trace_rows.diverged(engine.db) if r.area != "trash"]


class Viewing(CortexBase):
    @manages
    def folders(self, under: str = "", limit: int = 200) -> list[str]:
        """The folders directly in one, as paths from the top of the notes."""
        with self._current().reading():
            return folders.inside(self._engine.db, under and names.as_folder(under), limit)

    @manages
    @where_it_lives
    def links(self, id: str, version: str | None = None, limit: int = 50) -> Links:
        """Where a trace's links lead, and up to `limit` traces that link to it."""
        engine = self._engine
        with engine.reading():
            row, text = lookup.find(engine, id), reads.get(engine, id, version).text
            keys = islice(markdown.links(text), _MOST_LINKS)
            found = {key: links.link_target(engine, row, key, engine.access) for key in keys}
            sources = links.backlinks(engine, row, engine.access, limit)[:limit]
        return Links(
            {key: Trace(**fields(target)) for key, target in found.items() if target},
            [Trace(**fields(source)) for source in sources],
        )

    @manages
    def graph(
        self,
        id: str | None = None,
        *,
        hops: int = 1,
        type: str | None = None,
        tags: Strings = (),
        folder: str | None = None,
        limit: int = 200,
    ) -> Graph:
        """A trace's neighbourhood, or else the newest traces and those that they link to."""
        tags = [tags] if isinstance(tags, str) else tags
        only = replace(lookup.asked(self._engine, folder, None, None), type=type, tags=tags)
        cortex = self._holding(id) if id else self
        return graph.drawn(cortex._current(), id, hops, only, limit)

    @manages
    def attachment(self, id: str) -> Content:
        return content.content(self._engine, id)

    @manages
    def transfers(self, limit: int = 10) -> list[Transfer]:
        """Attachments whose content this machine waits for."""
        return content.transfers(self._engine, limit)

    @manages
    def is_private(self, id: str) -> bool:
        """Whether a trace is in the private cortex."""
        return self._holding(id).path != self.path

    def _diverged(self) -> Iterator[tuple[str, Trace]]:
        """Each with the shared folder in which it clashes, if any, and its path here."""
        for engine in self._with_others(()):
            yield from (("", trace) for trace in _diverged_in(engine))
        for folder, inner in self._shares():
            for trace in _diverged_in(inner._engine):
                yield folder, replace(trace, path=trace.path.replace("/", f"/{folder}/", 1))

    @manages
    def diverged_trace(self, id: str) -> Trace:
        """The trace that a divergence is about. In a shared folder, their ids can differ."""
        folder, trace = next((one for one in [*self._diverged()] if one[1].id == id), ("", None))
        if not (folder and trace):
            return reads.get(self._holding(id)._engine, id)
        with self._engine.reading():
            row = lookup.exact(self._engine, trace.path, self._engine.access)
        return Trace(**fields(row)) if row else trace

    @manages
    def decisions(self, limit: int = 50, offset: int = 0) -> Decisions:
        """What waits for the user here, in shared folders and in the private cortex."""
        diverged, pending, count = dict[str, Trace](), list[Trace](), 0
        for _, trace in self._diverged():
            diverged.setdefault(trace.id, trace)
        for engine in self._with_others(()):
            with engine.reading():
                only = Filter(statuses=["pending"])
                # The file that describes a divergence has the status of its trace.
                files = trace_rows.count(engine.db, replace(only, type="divergence"))
                count += trace_rows.count(engine.db, only) - files
                rows = trace_rows.newest(engine.db, only, offset + limit + files)
                pending += [Trace(**fields(row)) for row in rows if row.type != "divergence"]
        pending.sort(key=lambda trace: trace.updated, reverse=True)
        page = slice(offset, offset + limit)
        return Decisions([*diverged.values()][page], pending[page], len(diverged) + count)

    @manages
    def preview(
        self,
        prompt: str = "",
        *,
        project: str | None = None,
        agent: str | None = None,
        folders: Sequence[str] = (),
    ) -> Preview:
        """What an agent would be given, with the reasons. None of it counts as a use."""
        principal = Principal.agent(*filter(None, [agent]), folders=folders)
        with Recalling(self.path, principal=principal, max_wait=self._engine.max_wait) as its:
            for engine in its._with_others(()):
                engine.counts_uses = False
            with its._engine.reading():
                projects = sorted(trace_rows.projects(its._engine.db))
            asked = bool(prompt.strip())
            return Preview(
                its.briefing(project=project),
                its.offer(prompt, project=project, explain=True) if asked else None,
                its.recall(prompt, project=project, explain=True) if asked else None,
                projects,
            )
