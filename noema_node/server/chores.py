"""Slow work that a node does by itself: embedding and consolidation."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ..cortex.core import Core, explained
from ..curation import consolidate
from ..model.errors import NoemaError
from ..recall import meaning
from ..store import streams

log = logging.getLogger("noema")

Chore = Callable[[Core, threading.Event], None]


def embed(core: Core, stop: threading.Event) -> None:
    done = None
    while not stop.wait(1):
        with core.reading():
            end = core.openings, streams.end(core.db)
        if end != done:
            meaning.backfill(core, go_on=lambda: not stop.is_set())
            done = end


def consolidate_on_schedule(core: Core, stop: threading.Event) -> None:
    while not stop.wait(min(60, core.manifest.consolidation.interval / 2)):
        if consolidate.is_due(core):
            result = consolidate.run(core)
            for note in result["notes"]:
                log.warning("consolidation: %s", note)
            if result["run"]:
                log.info(
                    "consolidation %s changed %d traces", result["run"], len(result["changes"])
                )


async def keep_doing(chore: Chore, root: Path) -> None:
    """On a daemon thread with its own connection, so that a slow model holds up nothing."""
    stop = threading.Event()

    def work() -> None:
        last = ""
        while not stop.is_set():
            try:
                with explained(), closing(Core(root)) as core:
                    chore(core, stop)
            except NoemaError as error:
                if str(error) != last:
                    log.warning("%s: %s", chore.__name__.replace("_", " "), error)
                last = str(error)
                stop.wait(30)

    threading.Thread(target=work, daemon=True).start()
    try:
        await asyncio.Event().wait()
    finally:
        stop.set()
