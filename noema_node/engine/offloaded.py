"""Fetch offloaded versions back into the log, before a write that needs them.

Nothing is fetched under the write lock. There, an offloaded version counts as one whose bucket does
not answer.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress

from noema_node.engine.engine import Engine
from noema_node.model import limits
from noema_node.model.log.history import OffloadedError
from noema_node.store.bucket import offloaded_payloads
from noema_node.store.bucket.offloaded_payloads import Absent
from noema_node.store.db import database

BATCH_VERSIONS, BATCH_BYTES = 1000, 4 * limits.MIB


def take_back(engine: Engine, versions: Sequence[Absent]) -> None:
    """What was fetched before a failure is kept."""
    fetched: dict[Absent, bytes] = {}
    size = 0
    try:
        for done, version in enumerate(versions):
            engine.progress("Fetching", done, len(versions))
            with engine.reading():
                payload = engine.payloads.get(version.n)
            if payload is not None:
                fetched[version], size = payload, size + len(payload)
            if len(fetched) >= BATCH_VERSIONS or size >= BATCH_BYTES:
                full, fetched, size = fetched, {}, 0
                _store(engine, full)
    finally:
        if fetched:
            _store(engine, fetched)


def _store(engine: Engine, fetched: dict[Absent, bytes]) -> None:
    with engine.locked(), database.transaction(engine.db):
        offloaded_payloads.take_back(engine.db, engine.payloads, fetched)


def _try(engine: Engine, versions: Sequence[Absent]) -> None:
    """A failure is reported by whatever then needs the version."""
    if not engine.holds_lock:
        with suppress(OffloadedError):
            take_back(engine, versions)


def fetch_history(engine: Engine, trace_ids: Collection[str]) -> None:
    with engine.reading():
        versions = offloaded_payloads.of_traces(engine.db, trace_ids)
    _try(engine, versions)


def fetch_for_saves(engine: Engine, paths: Collection[str]) -> None:
    """The versions that an editor may have had open when it saved these files."""
    with engine.reading():
        versions = offloaded_payloads.overwritten_at(engine.db, paths)
        files = engine.files.by("trace_id", {v.trace_id for v in versions}) if versions else {}
    saved = {i for i, file in files.items() if not engine.disk.has(file.path, file.digest)}
    _try(engine, [version for version in versions if version.trace_id in saved])
