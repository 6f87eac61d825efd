"""Creating and changing traces."""

from contextlib import suppress
from dataclasses import replace

from noema_node.api.base import (
    CortexBase,
    Strings,
    as_value,
    manages,
    where_it_lives,
    writes_traces,
)
from noema_node.curation import review
from noema_node.engine import (
    edits,
    holders,
    reads,
    resolve,
    trace_locks,
)
from noema_node.engine.access import Right
from noema_node.engine.results import FullTrace
from noema_node.model.errors import NoemaError
from noema_node.model.text import trace
from noema_node.recall import duplicates
from noema_node.recall import project as projects


class Writing(CortexBase):
    @writes_traces
    def add(
        self,
        title: str,
        body: str = "",
        *,
        type: str = "note",
        tags: Strings = (),
        author: str | None = None,
        derived_from: Strings = (),
        supersedes: Strings = (),
        project: str | None = None,
        files: Strings = (),
        valid_from: str | None = None,
        valid_until: str | None = None,
        sensitivity: str | None = None,
        agents: Strings | None = None,
        source: str | None = None,
        pending: bool = False,
        allow_secret: bool = False,
    ) -> FullTrace:
        """Create a trace. It never replaces one."""
        given = {
            "title": title,
            "type": type,
            "author": author,
            "tags": as_value(tags),
            "derived_from": as_value(derived_from),
            "supersedes": as_value(supersedes),
            **(projects.fields(project) if project else {}),
            "files": as_value(files),
            "valid_from": valid_from,
            "valid_until": valid_until,
            "sensitivity": sensitivity,
            "agents": as_value(agents),
            "source": source,
            "status": "pending" * pending,
        }
        with self._allowing(allow_secret):
            made = self._written(
                edits.add(self._engine, self._engine.access.attributed(given), body)
            )
        return replace(
            made,
            duplicate_of=duplicates.duplicate_of(self._engine, made.id),
            may_replace=duplicates.may_replace(self._engine, made),
        )

    @writes_traces
    @where_it_lives
    def update(
        self,
        id: str,
        *,
        title: str | None = None,
        type: str | None = None,
        tags: Strings | None = None,
        body: str | None = None,
        project: str | None = None,
        valid_from: str | None = None,
        valid_until: str | None = None,
        sensitivity: str | None = None,
        agents: Strings | None = None,
        base: str | None = None,
        allow_secret: bool = False,
    ) -> FullTrace:
        """Change what is given. A change to an older `base` merges, or raises `ConflictError`.

        If the principal's changes are reviewed, the result is a proposal that `amends` the trace.
        """
        given = {
            "title": title,
            "type": type,
            "tags": as_value(tags),
            **({} if project is None else projects.fields(project)),
            "valid_from": valid_from,
            "valid_until": valid_until,
            "sensitivity": sensitivity,
            "agents": as_value(agents),
        }
        with self._allowing(allow_secret):
            if review.is_needed(self._engine, id):
                original = reads.get(self._engine, id, base)
                return self._written(review.propose(self._engine, original, given, body))
            return self._written(edits.update(self._engine, id, given, body, base))

    @writes_traces
    @where_it_lives
    def append(self, id: str, content: str, *, allow_secret: bool = False) -> FullTrace:
        with self._allowing(allow_secret):
            if review.is_needed(self._engine, id):
                original = reads.get(self._engine, id)
                body = trace.appended(original.body, content)
                return self._written(review.propose(self._engine, original, {}, body))
            return self._written(edits.append(self._engine, id, content))

    def _move(self, id: str, to: str, areas: list[str]) -> FullTrace:
        """An older copy moves too, or it would be recalled in this one's place."""
        engine, *others = holders.of(self._engine, id)
        moved = reads.written(engine, edits.move(engine, id, to, areas))
        for other in others:
            with suppress(NoemaError):
                edits.move(other, id, to, areas)
        return moved

    @writes_traces
    def archive(self, id: str) -> FullTrace:
        return self._move(id, "archive", ["active"])

    @writes_traces
    def unarchive(self, id: str) -> FullTrace:
        return self._move(id, "active", ["archive"])

    @writes_traces
    def remove(self, id: str) -> FullTrace:
        """Move a trace to the trash."""
        return self._move(id, "trash", ["active", "archive"])

    @writes_traces
    def recover(self, id: str) -> FullTrace:
        return self._move(id, "active", ["trash"])

    @writes_traces
    def resolve(
        self,
        id: str,
        *,
        accept: str | None = None,
        body: str | None = None,
        text: str | None = None,
        keep_both: bool = False,
        union: bool = False,
        base: str | None = None,
        allow_secret: bool = False,
    ) -> list[FullTrace]:
        """Resolve a divergence in one of five ways. Returns the trace and any split off it."""
        if text is not None:
            self._engine.access.require(Right.MANAGE, "Replacing a whole file")
        with self._where_diverged(id) as cortex:
            with cortex._allowing(allow_secret):
                ids = resolve.resolve(
                    cortex._engine,
                    id,
                    accept=accept,
                    body=body,
                    text=text,
                    keep_both=keep_both,
                    union=union,
                    base=base,
                )
            return [cortex._written(trace_id) for trace_id in ids]

    @manages
    @where_it_lives
    def write(self, id: str, text: str, *, base: str, allow_secret: bool = False) -> FullTrace:
        """Replace the whole file, as an editor would. What does not merge becomes a divergence."""
        with self._allowing(allow_secret):
            changed = edits.change(
                self._engine, id, lambda doc: replace(doc, text=text), base, may_diverge=True
            )
        return self._written(changed)

    @manages
    def lock(self, id: str) -> FullTrace:
        """Let only this cortex change a trace."""
        return self._written(trace_locks.lock(self._engine, id))

    @manages
    def unlock(self, id: str) -> FullTrace:
        return self._written(trace_locks.unlock(self._engine, id))
