"""Keep background jobs running. One that fails is logged, reported and restarted after a pause."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from typing import NamedTuple

from noema_node.model.errors import NoemaError

log = logging.getLogger("noema")
FIRST_PAUSE = 0.5
# A job that has run for this long counts as recovered. Some do nothing in their first minute.
RECOVERED_SECONDS = 90.0


class Job(NamedTuple):
    """`run` goes on until it is cancelled."""

    name: str
    run: Callable[[], Awaitable[object]]
    longest_pause: float = 60


class Supervisor:
    """`failures` says what went wrong with each job that has not recovered yet, by its name."""

    def __init__(self) -> None:
        self.failures: dict[str, str] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    def assign(self, jobs: Mapping[Hashable, Job]) -> None:
        """Run just these jobs. A job starts afresh when its key changes."""
        for key, task in [*self._tasks.items()]:
            if task.done():
                del self._tasks[key]
            elif key not in jobs:
                task.cancel()
        for key, job in jobs.items():
            if key not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._keep_running(job))

    def idle_state(self) -> object:
        """It changes when a job fails, recovers or ends."""
        return {**self.failures}, any(task.done() for task in self._tasks.values())

    async def stop(self) -> None:
        await cancel_all(self._tasks.values())

    async def _keep_running(self, job: Job) -> None:
        pause, last = 0.0, ""

        def recovered() -> None:
            nonlocal pause, last
            pause, last = 0, ""
            self.failures.pop(job.name, None)

        try:
            while True:
                timer = asyncio.get_running_loop().call_later(RECOVERED_SECONDS, recovered)
                try:
                    await job.run()
                    raise RuntimeError("it ended by itself")
                except Exception as error:
                    expected = isinstance(error, NoemaError | OSError)
                    why = (str(error) if expected else f"{type(error).__name__}: {error}")[:300]
                    if why != last:
                        log.error("%s failed: %s", job.name, why, exc_info=not expected)
                    self.failures[job.name] = last = why
                finally:
                    timer.cancel()
                pause = min(2 * pause or FIRST_PAUSE, job.longest_pause)
                await asyncio.sleep(pause)
        finally:
            recovered()


async def cancel_all(tasks: Iterable["asyncio.Task[None]"]) -> None:
    """Cancel until they have ended, since a library may swallow one cancellation."""
    running = set(tasks)
    while running:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=1)
