"""`Cortex`: the public face of one cortex. Each method calls the one place that does the work."""

from __future__ import annotations

import builtins
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from noema_node.curation import consolidate, review, tiers
from noema_node.engine import (
    edits,
    links,
    lookup,
    reads,
    resolve,
    status,
    trace_locks,
    version_history,
    write_path,
)
from noema_node.engine.engine import ANY_COMMAND, Engine, translating_errors
from noema_node.engine.files import rescan
from noema_node.engine.maintenance import erasure
from noema_node.engine.results import FullTrace, Hit, Trace, fields
from noema_node.model.errors import NoemaError
from noema_node.recall import cards, duplicates, export, graph, semantic_search
from noema_node.recall import project as projects
from noema_node.recall import query as recalling
from noema_node.recall.pack import Pack
from noema_node.store import create
from noema_node.store.config import registry
from noema_node.store.index import filters, search

Strings = Sequence[str] | str


def _list(value: Strings | None) -> str | list[str] | None:
    return value if value is None or isinstance(value, str) else [*value]


def _hits(found: semantic_search.Found) -> list[Hit]:
    return [Hit(**fields(row), score=score, snippet=snippet) for row, score, snippet in found]


class Cortex:
    """A folder of traces. Any number of threads and processes may use one at once.

    A trace is named by its id or its path, and in reads also by a unique prefix of its id.
    Every failure is a `NoemaError`.
    """

    def __init__(self, cortex: str | os.PathLike[str] | None = None) -> None:
        """Open a cortex by path or name. The default is the one that the CLI would use."""
        with translating_errors():
            self._engine = Engine(registry.find(cortex))
        self._rescanner = rescan.Rescanner(self._engine)

    @classmethod
    def open(cls, cortex: str | os.PathLike[str] | None = None) -> Self:
        return cls(cortex)

    @classmethod
    def init(cls, path: str | os.PathLike[str], name: str) -> Self:
        """Make a folder a cortex. Markdown under its `traces/` is taken in as it is."""
        with translating_errors():
            root = Path(path).expanduser().resolve()
            create.create(root, name)
        return cls(root)

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self._engine.root

    @property
    def id(self) -> str:
        return self._engine.settings.id

    @property
    def name(self) -> str:
        return self._engine.settings.name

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
        source: str | None = None,
        pending: bool = False,
        allow_secret: bool = False,
    ) -> FullTrace:
        """Create a trace. It never replaces one."""
        given = {
            "title": title,
            "type": type,
            "author": author,
            "tags": _list(tags),
            "derived_from": _list(derived_from),
            "supersedes": _list(supersedes),
            "project": project and projects.normalise(project),
            "files": _list(files),
            "valid_from": valid_from,
            "valid_until": valid_until,
            "sensitivity": sensitivity,
            "source": source,
            "status": "pending" * pending,
        }
        with self._allowing(allow_secret):
            made = self._read(edits.add(self._engine, given, body))
        return replace(made, duplicate_of=duplicates.duplicate_of(self._engine, made.id))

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
        base: str | None = None,
        allow_secret: bool = False,
    ) -> FullTrace:
        """Change what is given. A change to an older `base` merges, or raises `ConflictError`."""
        given = {
            "title": title,
            "type": type,
            "tags": _list(tags),
            "project": project and projects.normalise(project),
            "valid_from": valid_from,
            "valid_until": valid_until,
            "sensitivity": sensitivity,
        }
        with self._allowing(allow_secret):
            return self._read(edits.update(self._engine, id, given, body, base))

    def write(self, id: str, text: str, *, base: str, allow_secret: bool = False) -> FullTrace:
        """Replace the whole file, as an editor would. What does not merge becomes a divergence."""
        with self._allowing(allow_secret):
            changed = edits.change(
                self._engine, id, lambda doc: replace(doc, text=text), base, may_diverge=True
            )
        return self._read(changed)

    def append(self, id: str, content: str, *, allow_secret: bool = False) -> FullTrace:
        with self._allowing(allow_secret):
            return self._read(edits.append(self._engine, id, content))

    def archive(self, id: str) -> FullTrace:
        return self._read(edits.move(self._engine, id, "archive", ["active"]))

    def unarchive(self, id: str) -> FullTrace:
        return self._read(edits.move(self._engine, id, "active", ["archive"]))

    def remove(self, id: str) -> FullTrace:
        """Move a trace to the trash."""
        return self._read(edits.move(self._engine, id, "trash", ["active", "archive"]))

    def recover(self, id: str) -> FullTrace:
        return self._read(edits.move(self._engine, id, "active", ["trash"]))

    def purge(self, days: float = 0) -> builtins.list[str]:
        """Erase, on every node, what has been in the trash this long. Returns the ids."""
        return erasure.purge(self._engine, days)

    def restore(self, id: str, version: str | None = None) -> FullTrace:
        """Make an old version current. With none, bring back the logged text of a held file."""
        return self._read(edits.restore(self._engine, id, version))

    def lock(self, id: str) -> FullTrace:
        """Let only this cortex change a trace."""
        return self._read(trace_locks.lock(self._engine, id))

    def unlock(self, id: str) -> FullTrace:
        return self._read(trace_locks.unlock(self._engine, id))

    def forget(self, id: str) -> str:
        """Erase a trace and its history on every node, for good. Returns its id."""
        return erasure.forget(self._engine, id)

    def resolve(
        self,
        id: str,
        *,
        accept: str | None = None,
        body: str | None = None,
        text: str | None = None,
        keep_both: bool = False,
        base: str | None = None,
        allow_secret: bool = False,
    ) -> builtins.list[FullTrace]:
        """Settle a divergence in one of four ways. Returns the trace, and any split off from it."""
        with self._allowing(allow_secret):
            ids = resolve.resolve(
                self._engine,
                id,
                accept=accept,
                body=body,
                text=text,
                keep_both=keep_both,
                base=base,
            )
        return [self._read(trace_id) for trace_id in ids]

    def get(self, id: str, version: str | None = None) -> FullTrace:
        edits.refresh(self._engine, id)
        found = reads.get(self._engine, id, version)
        self._engine.count_uses(reads=[found.id])
        return found

    def list(
        self,
        *,
        type: str | None = None,
        tags: Strings = (),
        author: str | None = None,
        origin: str | None = None,
        area: str = "active",
        status: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[Trace]:
        """Traces, newest first. `area` is active, archive, trash or all."""
        only = rescan.only(type, _list(tags), author, origin, area)
        only = only if status is None else replace(only, statuses=[status])
        with self._current().reading():
            return [Trace(**fields(row)) for row in search.listing(self._engine.db, only, limit)]

    def search(
        self,
        query: str,
        *,
        type: str | None = None,
        tags: Strings = (),
        author: str | None = None,
        origin: str | None = None,
        area: str = "active",
        limit: int = 20,
        mode: str | None = None,
    ) -> builtins.list[Hit]:
        """The best matches. Quotes keep words together, and nothing else in a query is syntax."""
        only = rescan.only(type, _list(tags), author, origin, area)
        return _hits(
            semantic_search.find(self._current(), query, only, limit, mode, self._engine.warnings)
        )

    def similar(self, id: str, limit: int = 10) -> builtins.list[Hit]:
        return _hits(semantic_search.similar(self._current(), id, limit, self._engine.warnings))

    def notes(self) -> builtins.list[str]:
        """What calls have had to say beside their results, such as that a model was down."""
        said, self._engine.warnings[:] = [*self._engine.warnings], []
        return said

    def promote(self, id: str, to: str | None = None) -> FullTrace:
        return self._read(tiers.shift(self._engine, id, 1, to))

    def demote(self, id: str, to: str | None = None) -> FullTrace:
        return self._read(tiers.shift(self._engine, id, -1, to))

    def consolidate(self, *, dry_run: bool = False, allow_remote: bool = False) -> dict[str, Any]:
        return consolidate.run(self._current(), dry_run=dry_run, allow_remote=allow_remote)

    def undo_consolidation(self, run: str) -> dict[str, Any]:
        return consolidate.undo(self._engine, run)

    def recall(
        self,
        query: str,
        *,
        budget: int | None = None,
        mode: str = "default",
        project: str | None = None,
        files: Sequence[str] = (),
        as_of: str | None = None,
        history: bool = False,
        max_sensitivity: str | None = None,
        also: Sequence[Cortex] = (),
        lexical: bool = False,
        explain: bool = False,
    ) -> Pack:
        """The best passages as markdown, within `budget` tokens of four characters each."""
        scope = recalling.scope_for(self._engine, project, max_sensitivity, as_of, history)
        engines = [cortex._current() for cortex in (self, *also)]
        files = [files] if isinstance(files, str) else files
        return recalling.recall(
            engines,
            query,
            scope,
            mode=mode,
            budget=budget,
            files=files,
            lexical=lexical,
            explain=explain,
        )

    def card(
        self,
        type: str,
        subject: str = "",
        *,
        budget: int = 1200,
        project: str | None = None,
        max_sensitivity: str | None = None,
    ) -> Pack:
        scope = recalling.scope_for(self._engine, project, max_sensitivity)
        return cards.card(self._current(), type, scope, subject, budget)

    def export(
        self,
        target: str,
        *,
        budget: int = 2000,
        project: str | None = None,
        max_sensitivity: str | None = None,
    ) -> str:
        scope = recalling.scope_for(self._engine, project, max_sensitivity)
        return export.render(self._current(), target, scope, max(1, budget))

    def import_from(
        self,
        kind: str,
        path: str | os.PathLike[str],
        *,
        apply: bool = False,
        accept: bool = False,
        project: str | None = None,
    ) -> dict[str, Any]:
        """Preview what a source would add, or with `apply` add it."""
        from noema_node.importers.run import run

        with translating_errors():
            return run(
                self._current(),
                kind,
                Path(path).expanduser(),
                apply=apply,
                accept=accept,
                project=project,
            )

    def evidence(self, id: str) -> builtins.list[dict[str, Any]]:
        from noema_node.importers.run import evidence

        return evidence(self._current(), id)

    def browse(self, entity: str | None = None, limit: int = 50) -> builtins.list[dict[str, Any]]:
        """The names, paths and identifiers that most traces have, or the traces that have one."""
        return graph.browse(self._current(), entity, filters.Filter(), limit)

    def neighbors(self, id: str, hops: int = 1, limit: int = 100) -> builtins.list[dict[str, Any]]:
        """The traces that links, lineage and `supersedes` lead to, in either direction."""
        return graph.neighbors(self._current(), id, hops, limit)

    def accept(self, id: str) -> FullTrace:
        """Let a pending trace into recall. One that proposes a change is applied to its target."""
        return self._read(review.accept(self._engine, id))

    def reject(self, id: str) -> FullTrace:
        return self._read(review.reject(self._engine, id))

    def merge(self, id: str, into: str) -> FullTrace:
        """Add a pending trace's body and tags to another trace, and move it to the trash."""
        return self._read(review.merge(self._engine, id, into))

    def events(
        self, id: str | None = None, limit: int | None = None
    ) -> builtins.list[dict[str, Any]]:
        return version_history.events(self._current(), id, limit)

    def diff(self, id: str, old: str | None = None, new: str | None = None) -> dict[str, str]:
        return version_history.diff(self._current(), id, old, new)

    def lineage(self, id: str) -> dict[str, Any]:
        return links.lineage(self._current(), id)

    def sync(
        self,
        *,
        restore_deleted: bool = False,
        confirm_deletes: bool = False,
        allow_secret: str | None = None,
    ) -> None:
        """Take in the disk now. Either flag ends the hold on a mass delete.

        `allow_secret` is the path of a file that is held over a false alarm.
        """
        if restore_deleted and confirm_deletes:
            raise NoemaError("Either restore the deleted files or confirm the deletes, not both.")
        deletes = "restore" if restore_deleted else "confirm" if confirm_deletes else ""
        with translating_errors():
            write_path.ingest_changes(self._engine, deletes=deletes)
            if allow_secret is not None:
                path = lookup.held_path(self._engine, allow_secret)
                with self._engine.allowing_secret(path):
                    write_path.ingest_changes(self._engine, [path])

    def status(self) -> dict[str, Any]:
        self.sync()
        return status.status(self._engine)

    def verify(self, *, repair: bool = False) -> dict[str, Any]:
        """Check signatures, chains, the index and the files. With `repair`, repair them first."""
        from noema_node.engine.maintenance.verify import verify

        if repair:
            # Windows cannot set an open database aside. It opens again on use.
            self._engine.close()
        return verify(self.path, repair, self._engine.progress)

    def backup(self, file: str | os.PathLike[str]) -> None:
        """Write one consistent archive of the cortex, its key included."""
        from noema_node.engine.maintenance.backup import write_archive

        write_archive(self._engine, Path(file))

    @classmethod
    def restore_backup(cls, file: str | os.PathLike[str], path: str | os.PathLike[str]) -> Self:
        """Check an archive, and unpack it into a new or empty folder."""
        from noema_node.engine.maintenance.backup import unpack_archive

        return cls(unpack_archive(Path(file), Path(path)))

    def _allowing(self, secret: bool) -> AbstractContextManager[None]:
        return self._engine.allowing_secret(ANY_COMMAND if secret else None)

    def _read(self, trace_id: str) -> FullTrace:
        """What a write left. Its writer may see it, whatever sensitivity it was given."""
        return reads.get(self._engine, trace_id, own=True)

    def _current(self) -> Engine:
        self._rescanner.look()
        return self._engine
