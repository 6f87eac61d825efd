"""What changed, and taking it back."""

from collections.abc import Sequence

from noema_node.api.base import CortexBase, Strings, manages, reads_traces, where_it_lives
from noema_node.engine import edits
from noema_node.engine.history import as_of as earlier
from noema_node.engine.history import timeline, undo, versions
from noema_node.engine.results import FullTrace
from noema_node.model.errors import NoemaError
from noema_node.model.results import Activity, Change, Diff, LoggedEvent, Reversal


class History(CortexBase):
    @reads_traces
    def log(
        self,
        path: str | None = None,
        *,
        since: str | None = None,
        until: str | None = None,
        by: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Change]:
        """The changes of a note, a folder or all, newest first. `by` is an actor or a machine."""
        if min(offset, limit or 0) < 0:
            raise NoemaError("The limit and the offset are numbers of rows, from 0 up.")
        end = None if limit is None else offset + limit
        return timeline.listed(self._current(), path, since, until, by, offset, end)

    @manages
    def activity(
        self,
        path: str | None = None,
        *,
        since: str | None = None,
        until: str | None = None,
        by: str | None = None,
        limit: int = 30,
        after: str | None = None,
    ) -> list[Activity]:
        """The log with each run of saves or bulk change as one row. `after` is a row's `next`."""
        return timeline.activity(self._current(), path, since, until, by, max(1, limit), after)

    @reads_traces
    def events(self, id: str | None = None, limit: int | None = None) -> list[LoggedEvent]:
        return versions.events(self._current(), id, limit)

    @reads_traces
    def diff(self, id: str, old: str | None = None, new: str | None = None) -> Diff:
        """The change that a version made, a trace's last change, or two versions compared."""
        return versions.diff(self._current(), id, old, new)

    @manages
    def undo(
        self,
        versions: Strings = (),
        *,
        since: str | None = None,
        until: str | None = None,
        by: str | None = None,
        dry_run: bool = False,
        revision: str | None = None,
        hunks: int = 0,
    ) -> Reversal:
        """Take back these versions, or all that `by` did since a time, and keep later changes.

        With the `revision` of a dry run, a trace that has changed since that is left alone.
        As many of the changes as `hunks` says come with their words, as in `diff`.
        """
        named: Sequence[str] = versions.split() if isinstance(versions, str) else versions
        return undo.undo(
            self._current(),
            named,
            since,
            until,
            by,
            dry_run=dry_run,
            revision=revision,
            hunks=hunks,
        )

    @manages
    @where_it_lives
    def restore(self, id: str, version: str | None = None) -> FullTrace:
        """Make an old version current. With none, bring back the logged text of a held file."""
        return self._written(edits.restore(self._engine, id, version))

    @manages
    def restore_as_of(
        self,
        as_of: str,
        path: str | None = None,
        *,
        dry_run: bool = False,
        revision: str | None = None,
        hunks: int = 0,
    ) -> Reversal:
        """Put a note, a folder or everything back as it was at a time."""
        return earlier.restore(
            self._current(), path, as_of, dry_run=dry_run, revision=revision, hunks=hunks
        )

    @manages
    def recover_folder(self, folder: str, *, dry_run: bool = False) -> Reversal:
        """Bring back from the trash all that was in a folder."""
        return earlier.recover_folder(self._current(), folder, dry_run=dry_run)
