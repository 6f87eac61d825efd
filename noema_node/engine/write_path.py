"""The one write path: lock, finish what an unclean stop left, commit, write the files."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from noema_node.engine.engine import Core
from noema_node.engine.files import scan
from noema_node.engine.files.scan import EVERYWHERE
from noema_node.engine.files.write_to_disk import STILL_OPEN, settle
from noema_node.engine.transaction import reindex
from noema_node.model.errors import NoemaError
from noema_node.store.db import database
from noema_node.store.index import trace_rows


@contextmanager
def writing(core: Core) -> Iterator[None]:
    """Hold the lock. Whatever is committed meanwhile has its files written at the end."""
    with core.locked() as outermost:
        if not outermost:
            yield
            return
        # Every holder of the lock pays its debts, so one that is found here outlived its writer.
        settle(core, recovering=True)
        if database.get_meta(core.db, "rules") != trace_rows.RULES:
            reindex(core)
        try:
            yield
        except Exception:
            with suppress(NoemaError, sqlite3.Error, OSError):
                settle(core)
            raise
        try:
            settle(core)
            database.scrub(core.db)
        except (sqlite3.Error, OSError) as error:
            raise NoemaError(
                f"The change is in the log, but writing its file failed ({error}). Free some space "
                "or check the disk, then run `noema sync`; do not repeat the change."
            ) from error


def is_due(core: Core) -> bool:
    """Whether a writer left work undone."""
    stale = database.get_meta(core.db, "rules") != trace_rows.RULES
    return bool(stale or core.records.owed() or database.get_meta(core.db, "scrub"))


def released(core: Core) -> list[str]:
    """The traces that waited for another program to close their file, which it now has."""
    waiting = [i for i, why in core.records.blocked().items() if why == STILL_OPEN]
    return [i for i in waiting if not ((r := core.records.of(i)) and core.disk.is_in_use(r.path))]


def mend(core: Core, *, blocked: bool = False) -> None:
    """Finish another process's work if it died, and with `blocked` retry what was put off."""
    with core.reading():
        due = is_due(core)
        again = [*core.records.blocked()] if blocked else released(core)
    if due or again:
        with writing(core):
            settle(core, also=again)


def take_in(core: Core, paths: Collection[str] = EVERYWHERE, deletes: str = "") -> None:
    """Log what changed at some paths, waiting out any save that may be in progress."""
    mend(core)
    scan.scan(core, paths, writing, deletes)
    mend(core, blocked=paths is EVERYWHERE)


def glance(core: Core, paths: Collection[str], ripe: Collection[str]) -> set[str]:
    """`take_in` for the watcher, which does its own waiting. Returns the paths to wait for."""
    found = scan.survey(core, paths)
    doubtful = scan.take_all(core, found, ripe, "", writing) if found else set()
    mend(core, blocked=paths is EVERYWHERE or bool(found.other))
    return doubtful
