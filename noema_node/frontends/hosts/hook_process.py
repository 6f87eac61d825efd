"""Run a hook so that it can neither block nor fail its host.

Status 2 would block the user's prompt, and any other would show an error. So whatever happens, the
process prints one valid answer and ends with 0, well before the host's time limit.
"""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import NoReturn

from noema_node.frontends.hosts.catalog import time_limit

FAILURE = "noema hook: "


def run(command: Callable[[], object], words: list[str]) -> NoReturn:
    """`words` is the command line, which is read loosely here because it may not parse."""
    parts = [part for word in words for part in word.split("=", 1)]
    host = "".join(parts[parts.index("--agent") + 1 :][:1]) if "--agent" in parts else ""
    event = "".join(parts[parts.index("hook") + 1 :][:1])
    # The other half is for Python's start, on a busy machine.
    seconds = time_limit(host, event) / 2
    nothing = "{}" if host else ""
    ending = threading.Lock()

    def end(answer: str, problem: object = None) -> None:
        """Only the first caller answers. The write path is made to be cut off."""
        if ending.acquire(blocking=False):
            for stream, text in ((1, answer), (2, f"{FAILURE}{problem}\n" if problem else "")):
                with suppress(OSError), open(stream, "wb", closefd=False) as out:
                    out.write(text.encode(errors="replace"))
            os._exit(0)

    def give_up(*_: object) -> None:
        end(nothing, f"gave up after {seconds:g} s")

    # A thread cannot interrupt a regular expression, and a signal cannot interrupt SQLite.
    timer = threading.Timer(seconds, give_up)
    timer.start()
    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with redirect_stdout(io.StringIO()) as answer:
            command()
        end(answer.getvalue())
    except BaseException as error:
        end(nothing, str(error) or type(error).__name__)
    # The timer was first, and is writing its answer.
    timer.join()
    os._exit(0)
