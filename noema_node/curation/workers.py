"""Hand new events to a command, at least once. What it returns goes to the review queue."""

import json
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from noema_node.curation import scout, worker_feed
from noema_node.engine.engine import Engine
from noema_node.importers import drafts
from noema_node.importers.drafts import Draft
from noema_node.importers.records import parsed
from noema_node.model import clock, limits, names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.log.history import MissingPayloadError, Version
from noema_node.model.merge.fold import version_name
from noema_node.model.results import WorkerRun
from noema_node.model.text import frontmatter, trace
from noema_node.store.db.event_log import EventLog
from noema_node.store.db.failures import translating_errors
from noema_node.store.fs.process_lock import ProcessLock
from noema_node.store.index import trace_rows

_BATCH = 200
_SCOUT_BATCH = 10_000
_SECONDS = 600


def run(engine: Engine, name: str) -> WorkerRun:
    """Work off all that is new. The cursor moves only once a batch's results are stored."""
    with engine.reading():
        command = engine.settings.workers.get(name)
    if command is None and name != "scout":
        known = ", ".join(["scout", *engine.settings.workers])
        raise NotFoundError(
            f"There is no worker {name!r}. Add it to cortex.md, or use one of: {known}."
        )
    events, proposed, notes = 0, list[str](), list[str]()
    while True:
        with engine.reading() as log:
            before = worker_feed.load(engine.db, name)
            due, after = worker_feed.next_batch(log, before, _BATCH if command else _SCOUT_BATCH)
            lines, left = _lines(engine, log, due, name)
        if after == before:
            return {"worker": name, "events": events, "proposed": proposed, "notes": notes}
        found = (
            scout.ideas(engine)
            if command is None
            else _consume(engine, name, command, lines, notes)
        )
        for draft in found if lines else ():
            saved = drafts.save(engine, draft, f"worker:{name}")
            proposed += [draft.id] * (saved["action"] == "new")
            notes += [saved["reason"]] if "reason" in saved else []
        with engine.locked():
            worker_feed.save(engine.db, name, after._replace(skipped=after.skipped | left))
        events += len(lines)


def _lines(
    engine: Engine, log: EventLog, versions: Sequence[Version], name: str
) -> tuple[list[str], set[int]]:
    """A worker is not shown its own traces, nor any above the ceiling.

    Also returns the numbers of the events that did not fit.
    """
    lines, size, access = [], 0, engine.access.for_model()
    for done, version in enumerate(versions, 1):
        event, row = version.event, trace_rows.row(engine.db, version.event.trace_id)
        if names.is_attachment_id(event.trace_id):
            continue
        if not event.trace_id or (row and row.source == f"worker:{name}"):
            continue
        try:
            doc = log.doc(event.hash)
        except MissingPayloadError:
            doc = None
        parts = frontmatter.split(doc.text if doc else "")
        if access.may_read_version(doc, row):
            line: dict[str, Any] = {
                "id": event.id,
                "action": event.action,
                "trace_id": event.trace_id,
                "version": version_name([event.hash]),
                "timestamp": clock.to_iso(event.time, "milliseconds"),
                "origin": event.origin,
            }
            if doc and name != "scout":
                line |= {
                    "title": trace.title(parts, doc.path),
                    "type": trace.choice(parts, "type", trace.TYPES, "note"),
                }
                line |= {
                    "tags": trace.listed(parts, "tags"),
                    "status": trace.status(parts),
                    "body": trace.body(parts),
                }
            lines.append(json.dumps(line) + "\n")
            if (size := size + len(lines[-1])) > limits.MESSAGE_BYTES:
                return lines, {later.arrival for later in versions[done:]}
    return lines, set()


def _consume(
    engine: Engine, name: str, command: tuple[str, ...], lines: list[str], notes: list[str]
) -> Iterator[Draft]:
    try:
        result = subprocess.run(
            command,
            input="".join(lines).encode(),
            stdout=subprocess.PIPE,
            cwd=engine.root,
            timeout=_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise NoemaError(
            f"The worker {name} failed, and will get the same events again. {error}"
        ) from error
    for number, line in enumerate(result.stdout.decode("utf-8-sig", "replace").split("\n"), 1):
        item = parsed(line)
        if (
            isinstance(item, dict)
            and isinstance(item.get("title"), str)
            and isinstance(body := item.get("body", ""), str)
        ):
            lists = {
                key: trace.as_list(key, item[key])
                for key in ("tags", "derived_from")
                if isinstance(item.get(key), list | str)
            }
            # Keyed by its words, so that a batch that is handed over twice proposes nothing twice.
            yield Draft(
                [name, item["title"], body],
                item["title"],
                item["title"],
                str(item.get("type") or "note"),
                body,
                "",
                {**lists},
            )
        elif line.strip():
            notes.append(
                f"Line {number} from {name} is not a JSON object with a title, and was skipped."
            )


@contextmanager
def exclusive(current: Callable[[], Engine], name: str) -> Iterator[Callable[[], WorkerRun]]:
    """`current` gives the engine with its index up to date."""

    def work_off() -> WorkerRun:
        with translating_errors():
            return run(current(), name)

    with closing(ProcessLock(current().root, f"worker-{names.path_id(name + '.md', 1)}")) as lock:
        if not lock.acquire():
            raise NoemaError(f"The worker {name} is running already. Stop that one first.")
        yield work_off
