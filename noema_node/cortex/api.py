"""`Cortex`: the public face of one cortex. Each method calls the one place that does the work."""

from __future__ import annotations

import builtins
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from ..model import names
from ..model.errors import NoemaError
from ..store import flags, registry, search
from . import edits, reads, resolve, setup, status, write
from .core import Core, explained
from .views import FullTrace, Hit, Trace, fields

Strings = Sequence[str] | str


def _list(value: Strings | None) -> str | list[str] | None:
    return value if value is None or isinstance(value, str) else [*value]


class Cortex:
    """A folder of traces. Any number of threads and processes may use one at once.

    A trace is named by its id or its path, and in reads also by a unique prefix of its id.
    Every failure is a `NoemaError`.
    """

    def __init__(self, cortex: str | os.PathLike[str] | None = None) -> None:
        """Open a cortex by path or name. The default is the one that the CLI would use."""
        with explained():
            self._core = Core(registry.find(cortex))
        self._fresh_until = 0.0

    @classmethod
    def open(cls, cortex: str | os.PathLike[str] | None = None) -> Self:
        return cls(cortex)

    @classmethod
    def init(cls, path: str | os.PathLike[str], name: str) -> Self:
        """Make a folder a cortex. Markdown under its `traces/` is taken in as it is."""
        with explained():
            root = Path(path).expanduser().resolve()
            setup.create(root, name)
        return cls(root)

    def close(self) -> None:
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self._core.root

    @property
    def id(self) -> str:
        return self._core.manifest.id

    @property
    def name(self) -> str:
        return self._core.manifest.name

    def add(
        self,
        title: str,
        body: str = "",
        *,
        type: str = "note",
        tags: Strings = (),
        author: str | None = None,
        derived_from: Strings = (),
    ) -> FullTrace:
        """Create a trace. It never replaces one."""
        given = {"title": title, "type": type, "author": author, "tags": _list(tags)}
        given["derived_from"] = _list(derived_from)
        return self._read(edits.add(self._core, given, body))

    def update(
        self,
        id: str,
        *,
        title: str | None = None,
        type: str | None = None,
        tags: Strings | None = None,
        body: str | None = None,
        base: str | None = None,
    ) -> FullTrace:
        """Change what is given. A change to an older `base` merges, or raises `ConflictError`."""
        given = {"title": title, "type": type, "tags": _list(tags)}
        return self._read(edits.update(self._core, id, given, body, base))

    def write(self, id: str, text: str, *, base: str) -> FullTrace:
        """Replace the whole file, as an editor would. What does not merge becomes a divergence."""
        changed = edits.change(
            self._core, id, lambda doc: replace(doc, text=text), base, may_diverge=True
        )
        return self._read(changed)

    def append(self, id: str, content: str) -> FullTrace:
        return self._read(edits.append(self._core, id, content))

    def archive(self, id: str) -> FullTrace:
        return self._read(edits.move(self._core, id, "archive", ["active"]))

    def unarchive(self, id: str) -> FullTrace:
        return self._read(edits.move(self._core, id, "active", ["archive"]))

    def remove(self, id: str) -> FullTrace:
        """Move a trace to the trash."""
        return self._read(edits.move(self._core, id, "trash", ["active", "archive"]))

    def recover(self, id: str) -> FullTrace:
        return self._read(edits.move(self._core, id, "active", ["trash"]))

    def purge(self, days: float = 0) -> builtins.list[str]:
        """Erase, on every node, what has been in the trash this long. Returns the ids."""
        return edits.purge(self._core, days)

    def restore(self, id: str, version: str | None = None) -> FullTrace:
        """Make an old version current. With none, bring back the logged text of a held file."""
        return self._read(edits.restore(self._core, id, version))

    def resolve(
        self,
        id: str,
        *,
        accept: str | None = None,
        body: str | None = None,
        text: str | None = None,
        keep_both: bool = False,
        base: str | None = None,
    ) -> builtins.list[FullTrace]:
        """Settle a divergence in one of four ways. Returns the trace, and any split off from it."""
        ids = resolve.resolve(
            self._core, id, accept=accept, body=body, text=text, keep_both=keep_both, base=base
        )
        return [self._read(trace_id) for trace_id in ids]

    def get(self, id: str, version: str | None = None) -> FullTrace:
        edits.refresh(self._core, id)
        return reads.get(self._core, id, version)

    def list(
        self,
        *,
        type: str | None = None,
        tags: Strings = (),
        author: str | None = None,
        origin: str | None = None,
        area: str = "active",
        limit: int | None = None,
    ) -> builtins.list[Trace]:
        """Traces, newest first. `area` is active, archive, trash or all."""
        only = _filter(type, tags, author, origin, area)
        with self._current().reading():
            return [Trace(**fields(row)) for row in search.listing(self._core.db, only, limit)]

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
    ) -> builtins.list[Hit]:
        """The best matches. Quotes keep words together, and nothing else in a query is syntax."""
        only = _filter(type, tags, author, origin, area)
        with self._current().reading():
            found = search.search(self._core.db, query, only, limit)
        return [Hit(**fields(row), score=score, snippet=snippet) for row, score, snippet in found]

    def events(
        self, id: str | None = None, limit: int | None = None
    ) -> builtins.list[dict[str, Any]]:
        return reads.events(self._current(), id, limit)

    def diff(self, id: str, old: str | None = None, new: str | None = None) -> dict[str, str]:
        return reads.diff(self._current(), id, old, new)

    def lineage(self, id: str) -> dict[str, Any]:
        return reads.lineage(self._current(), id)

    def sync(self, *, restore_deleted: bool = False, confirm_deletes: bool = False) -> None:
        """Take in the disk now. Either flag ends the hold on a mass delete."""
        if restore_deleted and confirm_deletes:
            raise NoemaError("Either restore the deleted files or confirm the deletes, not both.")
        deletes = "restore" if restore_deleted else "confirm" if confirm_deletes else ""
        with explained():
            write.take_in(self._core, deletes=deletes)

    def status(self) -> dict[str, Any]:
        self.sync()
        return status.status(self._core)

    def verify(self, *, repair: bool = False) -> dict[str, Any]:
        """Check signatures, chains, the index and the files. With `repair`, mend them first."""
        from .verify import verify

        return verify(self.path, repair, self._core.progress)

    def backup(self, file: str | os.PathLike[str]) -> None:
        """Write one consistent archive of the cortex, its key included."""
        from .backup import write_archive

        write_archive(self._core, Path(file))

    @classmethod
    def restore_backup(cls, file: str | os.PathLike[str], path: str | os.PathLike[str]) -> Self:
        """Check an archive, and unpack it into a new or empty folder."""
        from .backup import unpack_archive

        return cls(unpack_archive(Path(file), Path(path)))

    def _read(self, trace_id: str) -> FullTrace:
        return reads.get(self._core, trace_id)

    def _current(self) -> Core:
        """Look at the disk, unless a watcher does. A large cortex is looked at less often."""
        start = time.monotonic()
        if start >= self._fresh_until and not flags.is_raised(self.path, "watch"):
            self.sync()
            cost = time.monotonic() - start
            self._fresh_until = (
                time.monotonic() + min(20 * cost, 5) if cost > 0.02 and self._is_large() else 0
            )
        return self._core

    def _is_large(self) -> bool:
        with self._core.reading():
            return self._core.records.count() > 2000


def _filter(
    type: str | None, tags: Strings, author: str | None, origin: str | None, area: str
) -> search.Filter:
    if area not in (*names.AREAS, "all"):
        raise NoemaError(f"{area!r} is not an area. Use active, archive, trash or all.")
    given = edits.checked({"type": type, "tags": _list(tags)})
    areas = tuple(names.AREAS) if area == "all" else (area,)
    return search.Filter(areas, type and str(given["type"]), given["tags"], author, origin)
