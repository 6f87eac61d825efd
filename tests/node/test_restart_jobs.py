"""A background job that fails is logged, shown in `status` and started again."""

import asyncio
import itertools

import pytest
from support import configure, eventually, reasons, save

from noema_node.api.serving import running_node
from noema_node.engine.files.watcher import Watcher
from noema_node.node import background_jobs, restart_jobs
from noema_node.node.restart_jobs import Job, Supervisor


def warnings(cortex):
    return str(cortex.status(scan=False)["warnings"])


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(restart_jobs, "FIRST_PAUSE", 0.01)


async def test_a_job_on_a_thread_comes_back_and_its_warning_ends(a, monkeypatch, caplog):
    broken, runs = [True], []

    def job(engine, stop):
        runs.append(1)
        if broken:
            raise KeyError("unforeseen")
        stop.wait()

    monkeypatch.setattr(background_jobs, "consolidate_on_schedule", job)
    monkeypatch.setattr(restart_jobs, "RECOVERED_SECONDS", 0.2)
    configure(a, "consolidation", enabled=True)
    async with running_node(a.path):
        await eventually(lambda: "consolidation failed" in warnings(a) and len(runs) > 1)
        assert "KeyError" in warnings(a)
        broken.clear()
        await eventually(lambda: warnings(a) == "[]")
    assert "Traceback" in caplog.text and "unforeseen" in caplog.text


async def test_the_watcher_comes_back_and_logs_what_it_missed(a, monkeypatch):
    real, calls = Watcher._step, itertools.count()

    async def step(self):
        if next(calls) < 2:
            raise ZeroDivisionError
        await real(self)

    monkeypatch.setattr(Watcher, "_step", step)
    save(a, "kiln.md", "text")
    async with running_node(a.path):
        await eventually(
            lambda: a.status(scan=False)["traces"] and "watching failed" in warnings(a)
        )
    assert reasons(a) == ""


async def test_pauses_double_up_to_a_limit(monkeypatch):
    pauses, enough, sleep = [], asyncio.Event(), asyncio.sleep

    async def recorded(seconds):
        pauses.append(seconds)
        if len(pauses) == 5:
            enough.set()
        await sleep(0)

    async def fail():
        raise ValueError

    monkeypatch.setattr(asyncio, "sleep", recorded)
    (supervisor := Supervisor()).assign({1: Job("failing", fail, 0.05)})
    await enough.wait()
    await supervisor.stop()
    assert pauses[:5] == [0.01, 0.02, 0.04, 0.05, 0.05]


async def test_a_job_that_swallows_a_cancellation_is_still_stopped():
    started, cancellations = asyncio.Event(), []

    async def stubborn():
        started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancellations.append(1)
        await asyncio.Event().wait()

    (supervisor := Supervisor()).assign({1: Job("stubborn", stubborn)})
    await started.wait()
    await asyncio.wait_for(supervisor.stop(), 30)
    assert cancellations == [1]
