"""Find a trace, and read its text, history and lineage."""

import difflib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

from noema_node.engine.engine import Core
from noema_node.engine.results import FullTrace, fields
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.log import history
from noema_node.model.log.history import MissingPayloadError, OffloadedError, Version
from noema_node.model.merge import diff3
from noema_node.model.merge.fold import fold, version_name
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.trace import Doc
from noema_node.store.db.event_log import Log
from noema_node.store.index import trace_rows
from noema_node.store.index.trace_rows import Entry


def _paths(core: Core, ref: str) -> list[str]:
    """What a path may mean: from the working directory, from the root, or within an area."""
    here = os.path.realpath(ref).replace(os.sep, "/").removeprefix(f"{core.root.as_posix()}/")
    ref = ref.replace(os.sep, "/").removeprefix("./")
    return [here, ref, *(names.join(area, ref) for area in names.AREAS)]


def held_path(core: Core, ref: str) -> str:
    with core.reading():
        holds = core.records.holds()
    for path in _paths(core, ref):
        if path in holds:
            return path
    raise NotFoundError(f"{ref} is not held. `noema status` lists the files that are.")


def exact(core: Core, ref: str) -> sqlite3.Row | None:
    """The trace with this id, or at this path."""
    if (row := trace_rows.row(core.db, ref)) or not names.is_markdown(ref) or "\0" in ref:
        return row
    for path in _paths(core, ref):
        if record := core.records.at(path) or core.records.at(names.nfc(path)):
            return trace_rows.row(core.db, record.trace_id)
    return None


def find(core: Core, ref: str, *, prefix: bool = True) -> sqlite3.Row:
    if (row := exact(core, ref)) and core.may_show(row):
        return row
    rows = [*filter(core.may_show, trace_rows.starting_with(core.db, ref, 6))] if ref else []
    if len(rows) == 1 and prefix:
        return rows[0]
    if rows:
        ids = ", ".join(row["id"] for row in rows[:5]) + ", …" * (len(rows) > 5)
        need = "matches several traces" if prefix else "is not a whole id, which a change needs"
        raise NotFoundError(f"{ref!r} {need}. Use one of: {ids}")
    for path, hold in core.records.holds().items():
        if ref and f"/{path}".endswith(f"/{ref}"):
            raise NotFoundError(f"{path} is held: {hold.reason}.")
    raise NotFoundError(
        f"There is no trace {ref!r}. Find its id with `noema search` or `noema list`."
    )


def current(core: Core, row: sqlite3.Row) -> Doc:
    return Doc(row["area"], row["claim"], trace_rows.text(core.db, row["n"]))


def at(log: Log, heads: Iterable[str]) -> Doc:
    try:
        doc = fold(log, heads).doc
    except OffloadedError:
        raise
    except MissingPayloadError as error:
        raise NoemaError("That version has not arrived yet. Sync, then try again.") from error
    if doc is None:
        raise NoemaError("That version was erased. `noema events ID` lists the others.")
    return doc


def get(core: Core, ref: str, version: str | None = None, *, own: bool = False) -> FullTrace:
    with core.reading() as log:
        row = (own and exact(core, ref)) or find(core, ref)
        if version is None:
            doc, found = current(core, row), fields(row)
            parts = frontmatter.split(doc.text)
        else:
            heads = log.named(row["id"], version)
            doc = at(log, heads)
            parts = frontmatter.split(doc.text)
            last = max(map(log.version, heads), key=lambda v: v.rank).event
            entry = Entry(row["id"], doc, fold(log, heads), log.first(row["id"]), last)
            found = fields(
                trace_rows.describe(entry, parts) | {"path": names.join(doc.area, doc.path)}
            )
            if not trace.within(found["sensitivity"], core.ceiling):
                raise NotFoundError(f"That version of {row['id']} is too sensitive to be shown.")
    found |= {key: trace.listed(parts, key) for key in ("derived_from", "supersedes")}
    return FullTrace(**found, body=trace.body(parts), text=doc.text)


def events(core: Core, ref: str | None, limit: int | None) -> list[dict[str, Any]]:
    """Events, newest first: of one trace, which may be purged, or of the whole cortex."""
    with core.reading() as log:
        if ref is None:
            versions = list(log.newest(-1 if limit is None else limit))
        else:
            trace_id = ref if log.knows(ref) else find(core, ref)["id"]
            versions = log.versions(trace_id.removeprefix(names.DIVERGENCE))
            versions = sorted(versions, key=lambda v: (v.depth, v.rank), reverse=True)[:limit]
        concurrent: set[str] = set()
        diverged: set[str] = set()
        for trace_id in {version.event.trace_id for version in versions} - {""}:
            concurrent |= history.concurrent([v.event for v in log.versions(trace_id)])
            row = trace_rows.row(core.db, trace_id)
            diverged.update(row["diverged"].split() if row else ())
        return [_event(log, version, concurrent, diverged) for version in versions]


def _event(log: Log, version: Version, concurrent: set[str], diverged: set[str]) -> dict[str, Any]:
    event = version.event
    return {
        "id": event.id,
        "version": version_name([event.hash]),
        "timestamp": clock.stamp(event.time, "milliseconds"),
        "action": event.action,
        "trace_id": event.trace_id,
        "origin": event.origin,
        "cortex_id": event.cortex_id,
        "parents": [version_name([parent]) for parent in event.parents],
        "vclock": event.fields.get("vclock"),
        "head": event.hash in log.heads(event.trace_id),
        "concurrent": event.hash in concurrent,
        "diverged": event.hash in diverged,
        "erased": version.erased,
        **log.standing(event.hash),
    }


def diff(core: Core, ref: str, old: str | None, new: str | None) -> dict[str, str]:
    """Compare two versions. The defaults are the current one, and the one that it replaced."""
    with core.reading() as log:
        row = find(core, ref)
        trace_id = row["id"].removeprefix(names.DIVERGENCE)
        row = find(core, trace_id)
        after = log.named(trace_id, new) if new else row["shown"].split()
        rival = [] if new else row["diverged"].split()[:1]
        before = log.named(trace_id, old) if old else rival or _before(log, after)
        texts = [at(log, heads).text if heads else "" for heads in (before, after)]
    labels = [version_name(heads) or "nothing" for heads in (before, after)]
    lines = difflib.unified_diff(diff3.lines(texts[0]), diff3.lines(texts[1]), labels[0], labels[1])
    text = "".join(line if line.endswith("\n") else line + "\n" for line in lines)
    return {"id": trace_id, "old": labels[0], "new": labels[1], "diff": text}


def _before(log: Log, heads: list[str]) -> list[str]:
    if len(heads) > 1:
        return sorted(history.common_ancestors(log, heads[1:], heads[0]))
    return list(log.version(heads[0]).event.parents)


def listed(core: Core, row: sqlite3.Row, key: str) -> list[str]:
    return trace.listed(frontmatter.split(current(core, row).text), key)


def labelled(core: Core, kind: str, value: str, limit: int = -1) -> list[sqlite3.Row]:
    query = (
        "SELECT traces.* FROM labels CROSS JOIN traces ON n = trace"
        " WHERE kind = ? AND value = ? AND area != 'trash' LIMIT ?"
    )
    rows = filter(core.may_show, core.db.execute(query, (kind, value, limit)))
    return sorted(rows, key=lambda row: row["id"])


def _shown(core: Core, trace_id: str) -> sqlite3.Row | None:
    row = trace_rows.row(core.db, trace_id)
    return row if row and core.may_show(row) else None


def link_target(core: Core, source: sqlite3.Row, link: str) -> sqlite3.Row | None:
    """The trace that a wikilink means. Of several with that name, the nearest to its source."""
    rows = labelled(core, "name", link.rpartition("/")[2])
    if not rows:
        return _shown(core, link)

    def nearness(row: sqlite3.Row) -> tuple[bool, int, int]:
        path = "/" + names.fold_case(row["claim"])[:-3]
        pairs = zip(row["claim"].split("/")[:-1], source["claim"].split("/"), strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        return path.endswith("/" + link), shared, -path.count("/")

    return max(rows, key=nearness)


def links(core: Core, row: sqlite3.Row) -> Iterator[tuple[str, sqlite3.Row | None]]:
    for link in trace.links(trace_rows.text(core.db, row["n"])):
        yield link, link_target(core, row, link)


def backlinks(core: Core, row: sqlite3.Row, limit: int = -1) -> list[sqlite3.Row]:
    query = "SELECT value FROM labels WHERE trace = ? AND kind = 'name'"
    called = {row["id"], *(found[0] for found in core.db.execute(query, (row["n"],)))}
    sources = {s["id"]: s for name in sorted(called) for s in labelled(core, "link", name, limit)}

    def points_here(source: sqlite3.Row) -> bool:
        named = trace.links(trace_rows.text(core.db, source["n"]))
        targets = (link_target(core, source, n) for n in named if n.rpartition("/")[2] in called)
        return any(target and target["id"] == row["id"] for target in targets)

    return [s for s in sources.values() if s["id"] != row["id"] and points_here(s)]


def lineage(core: Core, ref: str) -> dict[str, Any]:
    """What a trace comes from and links to, and the reverse. A missing trace has no title."""

    def brief(name: str, row: sqlite3.Row | None) -> dict[str, str | None]:
        return {"id": row["id"] if row else name, "title": row["title"] if row else None}

    with core.reading():
        row = find(core, ref)
        linked = {b["id"]: b for b in (brief(*pair) for pair in links(core, row))}
        return {
            **brief("", row),
            **{
                key: [brief(other, _shown(core, other)) for other in listed(core, row, key)]
                for key in ("derived_from", "supersedes")
            },
            "superseded_by": [brief("", r) for r in labelled(core, "supersedes", row["id"])],
            "derived_by": [brief("", r) for r in labelled(core, "derived_from", row["id"])],
            "links": list(linked.values()),
            "backlinks": [brief("", source) for source in backlinks(core, row)],
        }
