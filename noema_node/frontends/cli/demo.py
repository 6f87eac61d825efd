"""`noema demo`: two real node processes in a temporary folder. All it prints was observed."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from noema_node.api import Cortex, NoemaError, cortexes
from noema_node.api.vocabulary import AREAS
from noema_node.frontends.cli.output import plural, say

_TIMEOUT_SECONDS = 15


@contextmanager
def _node(cortex: Cortex) -> Iterator[Callable[[], str]]:
    """Start a node. Yields a function that waits for its address."""
    arguments = ["serve", "--transport", "http", "--host", "127.0.0.1", "--port", "0"]
    command = [sys.executable, "-m", "noema_node", "--cortex", str(cortex.path), *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:

        def address() -> str:
            said = process.stderr.readline() if process.stderr else ""
            if not (found := re.search(r"http://\S+", said)):
                raise NoemaError(f"A node did not start: {said.strip()}")
            return found[0]

        try:
            yield address
        finally:
            process.terminate()


def _until(what: str, condition: Callable[[], object]) -> None:
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > _TIMEOUT_SECONDS:
            raise NoemaError(
                f"The demo failed. This did not happen in {_TIMEOUT_SECONDS} s: {what}."
            )
        time.sleep(0.002)
    say(f"   ✓ {what} ({(time.monotonic() - start) * 1000:,.0f} ms)", fg="green")


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except (FileNotFoundError, PermissionError):  # Windows, while the file is replaced.
        return ""


def _save(path: Path, old: str, new: str) -> None:
    path.write_text(_text(path).replace(old, new), encoding="utf-8", newline="")


def _files(cortex: Cortex) -> dict[str, str]:
    found = (p for area in AREAS.values() for p in (cortex.path / area).rglob("*.md"))
    return {str(path.relative_to(cortex.path)): _text(path) for path in found}


def _step(text: str) -> None:
    say(f"\n{text}", bold=True)


def _quote(text: str) -> None:
    for line in text.strip().splitlines():
        say(f"   │ {line}", fg={"+": "green", "-": "red"}.get(line[:1]))


def run(when_diverged: Callable[[Cortex], object] = lambda _: None) -> None:
    """`when_diverged` is given the laptop while it has its divergence."""
    start = time.monotonic()
    with ExitStack() as stack:
        stack.callback(cortexes.drop_temporary)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="noema-demo-"))
        laptop, desktop = (
            stack.enter_context(Cortex.init(Path(folder, name), name))
            for name in ("laptop", "desktop")
        )
        desktop.set_mode("sync")
        _step("1. Start two nodes, each with its own folder and key.")
        with _node(desktop) as address:
            url = address()
            laptop.add_peer("desktop", url)
            with _node(laptop) as other:
                say(f"   laptop is at {other()} and desktop at {url}")
                _story(laptop, desktop, when_diverged)
    say(f"\nDone in {time.monotonic() - start:.1f} s. Both nodes and their folders are gone.")


def _story(laptop: Cortex, desktop: Cortex, when_diverged: Callable[[Cortex], object]) -> None:
    _step("2. Write two traces on the laptop.")
    kiln = laptop.add(
        "Kiln schedule", "Fire on Monday.\n\nUse cone 6.\n\nCool overnight.\n", type="decision"
    )
    glaze = laptop.add("Glaze", "The bowls get a blue glaze.\n", type="preference")
    _until("both are files on the desktop", lambda: len(_files(desktop)) == 2)

    _step("3. Edit the file on the desktop, as any editor would.")
    _save(desktop.path / kiln.path, "cone 6", "cone 10")
    _until("the laptop's file says cone 10", lambda: "cone 10" in _text(laptop.path / kiln.path))

    _step("4. Cut the nodes off from each other, and edit both traces on both.")
    laptop.pause_peer("desktop")
    for cortex, trace, old, new in (
        (laptop, kiln, "Monday", "Friday"),
        (desktop, kiln, "overnight", "for two days"),
        (laptop, glaze, "blue", "green"),
        (desktop, glaze, "blue", "white"),
    ):
        _save(cortex.path / trace.path, old, new)
        say(f"   {cortex.name}: {trace.title}, {old} → {new}")
    _until(
        "each node has logged its own edits",
        lambda: {len(c.events()) for c in (laptop, desktop)} == {5},
    )

    _step("5. Connect them again.")
    laptop.resume_peer("desktop")
    _until(
        "the folders agree", lambda: _files(laptop) == _files(desktop) and len(_files(laptop)) == 3
    )
    say("   The schedule was changed in different lines, so it merged:")
    _quote(desktop.get(kiln.id).body)
    (divergence,) = desktop.list(type="divergence")
    say("   The glaze was changed in the same line, so both nodes show one divergence:")
    _quote(
        desktop.get(divergence.id)
        .body.partition("## What differs")[2]
        .partition("## Version")[0]
        .replace("```diff\n", "")
        .replace("```", "")
    )

    when_diverged(laptop)

    _step(f"6. On the desktop: noema resolve {glaze.id} --accept laptop")
    desktop.resolve(glaze.id, accept="laptop")
    _until(
        "the divergence is gone from the laptop",
        lambda: not (laptop.path / divergence.path).exists(),
    )
    _quote(laptop.get(glaze.id).body)

    _step("7. Compare the folders.")
    count = plural(len(_files(desktop)), "file")
    _until(f"{count}, identical on both nodes", lambda: _files(laptop) == _files(desktop))
