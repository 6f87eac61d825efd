"""Run a job on a thread of its own, wake it at a commit, and stop it."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from math import inf
from pathlib import Path

from noema_node.engine.engine import Engine
from noema_node.node import idle_checks
from noema_node.store.db.failures import translating_errors


class Stop(threading.Event):
    """Ends a job. `news` is also set whenever the node has seen a commit."""

    def __init__(self) -> None:
        super().__init__()
        self.news = threading.Event()
        # The monotonic time from which `after_commits` does not wait for news.
        self.due = inf

    def set(self) -> None:
        super().set()
        self.news.set()

    def after_commits(self, pause: float) -> Iterator[None]:
        """Until the job is stopped. The pause gathers further commits."""
        while not self.wait(pause):
            self.news.clear()
            yield
            if not self.is_set():
                self.news.wait(min(idle_checks.LONGEST_REST, self.due - time.monotonic()))


ThreadJob = Callable[[Engine, Stop], None]


async def run(job: ThreadJob, root: Path, running: set[Stop]) -> None:
    """On a daemon thread with its own connection, so that a slow model holds up nothing."""
    stop, outcome = Stop(), Future[None]()
    running.add(stop)
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            with translating_errors(), closing(Engine(root)) as engine:
                job(engine, stop)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=work, daemon=True).start()
    try:
        await asyncio.wrap_future(outcome)
    finally:
        stop.set()
        running.discard(stop)
