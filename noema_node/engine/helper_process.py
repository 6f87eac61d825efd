"""Run a pure function on another core, for a first index or a catch-up.

A thread would share the interpreter's lock, and `multiprocessing` would run the main module of
whichever program uses Noema once more. So this starts a Python of its own, which ends when it has
been idle for a moment, or when its input closes because the parent has died.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_IDLE_SECONDS = 3
_CALL_SECONDS = 30
# An upgrade replaces this file, and a helper of another release could give other results.
_INSTALLED = str(os.stat(__file__).st_mtime_ns)


class _Helper:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, _INSTALLED],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._timer: threading.Timer | None = None

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def _end_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(seconds, self._end)
        self._timer.daemon = True
        self._timer.start()

    def _end(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()

    def call(self, work: Callable[..., T], *args: object, **kwargs: object) -> T:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        self._end_in(_CALL_SECONDS)
        try:
            requests.write(pickle.dumps((work, args, kwargs)))
            requests.flush()
            result: T = pickle.load(answers)
        except BaseException:
            self._end()
            raise
        self._end_in(_IDLE_SECONDS)
        return result


_helper: _Helper | None = None
_turn = threading.Lock()


def run(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """If the helper fails in any way, the work is done here, and so raises here what it raises."""
    global _helper
    if (os.cpu_count() or 1) > 1 and not getattr(sys, "frozen", False):
        with _turn, suppress(Exception):
            if _helper is None or _helper.has_ended:
                _helper = _Helper()
            return _helper.call(work, *args, **kwargs)
    return work(*args, **kwargs)


def begin(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Like `run`, while the caller goes on."""
    threads = ThreadPoolExecutor(1, "helper")
    try:
        return threads.submit(lambda: run(work, *args, **kwargs))
    finally:
        threads.shutdown(wait=False)


if __name__ == "__main__":
    import gc

    gc.set_threshold(50_000)
    while sys.argv[1:] == [_INSTALLED]:
        function, positional, named = pickle.load(sys.stdin.buffer)
        sys.stdout.buffer.write(pickle.dumps(function(*positional, **named)))
        sys.stdout.buffer.flush()
