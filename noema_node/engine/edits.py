"""The changes that a command can make to a trace."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from noema_node.engine import reads, write_policy
from noema_node.engine.engine import ANY_COMMAND, Core
from noema_node.engine.files.write_to_disk import STILL_OPEN, settle
from noema_node.engine.transaction import Batch, batch
from noema_node.engine.write_path import is_due, take_in, writing
from noema_node.model import clock, names
from noema_node.model.errors import ConflictError, NoemaError
from noema_node.model.merge.fold import version_name
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import Value
from noema_node.model.text.trace import Doc
from noema_node.store.db import database


def checked(fields: Mapping[str, Value | None]) -> dict[str, Value]:
    """The fields that were given, as they should be stored."""
    given = {key: value for key, value in fields.items() if value is not None}
    for key in trace.LIST_KEYS & given.keys():
        given[key] = trace.as_list(key, given[key])
    if "title" in given and not str(given["title"]).strip():
        raise NoemaError("A trace needs a title. Give one that is not blank.")
    for key, choices in (("type", trace.TYPES), ("sensitivity", trace.SENSITIVITIES)):
        if given.get(key):
            given[key] = str(given[key]).lower()
            if given[key] not in choices:
                raise NoemaError(
                    f"{given[key]!r} is not a {key}. Use one of: {', '.join(choices)}."
                )
    for key in ("valid_from", "valid_until"):
        if given.get(key) and clock.parse(str(given[key])) is None:
            raise NoemaError(f"{given[key]!r} is not a time. Write it like 2026-03-29.")
    return given


def admit(work: Batch, trace_id: str, doc: Doc, parents: Sequence[str] = ()) -> None:
    # The id is left out, because it is made of the title, and that may be the secret.
    if reason := write_policy.refusal(work, trace_id, doc, parents, ANY_COMMAND):
        raise NoemaError(f"Nothing was saved: {reason}.")


def confirm_written(core: Core, trace_id: str) -> None:
    with core.reading():
        reason = core.records.blocked().get(trace_id)
    if reason == STILL_OPEN:
        core.news.append(f"The change to {trace_id} is in the log. As for its file, {reason}.")
    elif reason:
        raise NoemaError(
            f"The change to {trace_id} is in the log, but its file could not be written: {reason}. "
            "Mend that and run `noema sync`; do not repeat the change."
        )


def add(core: Core, fields: Mapping[str, Value | None], body: str, trace_id: str = "") -> str:
    """A caller that gives an id has checked, under the lock, that the log does not know it."""
    given = checked(fields)
    now = str(given.pop("created", "")) or clock.stamp(clock.now_ms())
    day = now[:10].replace("-", "")
    if given.get("supersedes"):
        given["supersedes"] = [_existing(core, ref) for ref in given["supersedes"]]
    with writing(core), batch(core) as work:
        ids = (names.title_id(str(given["title"]), day, counter) for counter in count(1))
        trace_id = trace_id or next(
            i for i in ids if not work.log.knows(i) and not core.disk.exists(f"traces/{i}.md")
        )
        stamps: dict[str, Value] = {"origin": core.manifest.name, "created": now, "updated": now}
        stamps["evidence"] = given.pop("evidence", [])
        doc = Doc(
            "active", f"{trace_id}.md", trace.new_text({"id": trace_id, **given, **stamps}, body)
        )
        if problem := frontmatter.split(doc.text).block.problem:
            raise NoemaError(f"Nothing was saved. The frontmatter is too long: {problem}.")
        admit(work, trace_id, doc)
        work.emit("create", trace_id, doc)
    confirm_written(core, trace_id)
    return trace_id


def _existing(core: Core, ref: str) -> str:
    refresh(core, ref)
    with core.reading():
        return str(reads.find(core, ref, prefix=False)["id"])


def refresh(core: Core, ref: str) -> None:
    """Take in one trace's file, or everything if the trace is not known."""
    with core.reading():
        row = reads.exact(core, ref)
        record = row and core.records.of(row["id"])
        due = is_due(core) or (record and record.path in core.records.holds())
    if not record:
        take_in(core)
    elif due or not core.disk.has(record.path, record.digest):
        take_in(core, [record.path])


@contextmanager
def changing(
    core: Core, ref: str, *, though_held: bool = False
) -> Iterator[tuple[Batch, sqlite3.Row]]:
    """A batch, and the trace as it stands once its file has been taken in."""
    with writing(core):
        refresh(core, ref)
        row = reads.find(core, ref, prefix=False)
        hold = core.records.holds().get(row["path"])
        if hold and hold.kind != "deleted" and not though_held:
            raise NoemaError(f"Nothing was saved, because {row['path']} is held: {hold.reason}.")
        with batch(core) as work:
            yield work, row
    confirm_written(core, row["id"])


def change(
    core: Core,
    ref: str,
    how: Callable[[Doc], Doc],
    base: str | None = None,
    *,
    may_diverge: bool = False,
    though_held: bool = False,
) -> str:
    """Apply `how` to the current version, or to `base`, which is then merged with what followed."""
    with changing(core, ref, though_held=though_held) as (work, row):
        trace_id, shown, diverged = row["id"], row["shown"].split(), row["diverged"].split()
        stale = base is not None and base != version_name(shown)
        parents = work.log.named(trace_id, base) if base and stale else shown
        old = reads.at(work.log, parents) if stale else reads.current(core, row)
        new = how(old)
        if new != old:
            admit(work, trace_id, new, parents)
            work.emit(trace.action(old.area, new.area), trace_id, new, parents, diverged)
            if stale and not may_diverge and set(work.state(trace_id).diverged) - set(diverged):
                raise ConflictError(
                    f"Nothing was saved: {trace_id} has changed since version {base}, in the same "
                    f"place. Read it again, and base the change on version {version_name(shown)}."
                )
    return str(trace_id)


def rewrite(edit: Callable[[str], str]) -> Callable[[Doc], Doc]:
    """Turn an edit of the text into a change that also moves `updated` on."""

    def how(doc: Doc) -> Doc:
        if doc.area == "trash":
            raise NoemaError("That trace is in the trash. Run `noema recover ID` first.")
        text = edit(doc.text)
        return doc if text == doc.text else replace(doc, text=trace.touched(text, clock.now_ms()))

    return how


def update(
    core: Core, ref: str, fields: Mapping[str, Value | None], body: str | None, base: str | None
) -> str:
    given = checked(fields)

    def edit(text: str) -> str:
        text = text if body is None else trace.with_body(text, body)
        changes = {key: value if value or key == "tags" else None for key, value in given.items()}
        return frontmatter.patch(text, changes) if changes else text

    return change(core, ref, rewrite(edit), base)


def set_keys(core: Core, ref: str, keys: Mapping[str, Value | None]) -> str:
    """Change keys that say nothing new of the subject, so `updated` stays.

    The file may be held, since demoting a trace is what lets its held edit in.
    """

    def how(doc: Doc) -> Doc:
        return replace(doc, text=frontmatter.patch(doc.text, keys))

    return change(core, ref, how, though_held=True)


def append(core: Core, ref: str, content: str) -> str:
    return change(core, ref, rewrite(lambda text: trace.appended(text, content)))


def move(core: Core, ref: str, area: str, allowed: Sequence[str]) -> str:
    """Move a trace to an area. One that is there already stays."""

    def how(doc: Doc) -> Doc:
        if doc.area not in (*allowed, area):
            way = "recover" if doc.area == "trash" else "unarchive"
            raise NoemaError(f"{ref} is in the {doc.area}. Run `noema {way}` to bring it back.")
        return replace(doc, area=area)

    return change(core, ref, how)


def restore(core: Core, ref: str, version: str | None) -> str:
    """Make an old version current again. With none, put back the logged text."""
    with writing(core):
        refresh(core, ref)
        with batch(core) as work:
            if version and work.log.knows(ref) and not work.log.heads(ref):
                # Its every version is void, as when its author was revoked.
                parents = work.log.named(ref, version)
                admit(work, ref, doc := replace(reads.at(work.log, parents), area="active"))
                work.emit("create", ref, doc, parents)
                return ref
        trace_id: str = reads.find(core, ref, prefix=False)["id"]
        with core.reading() as log:
            old = reads.at(log, log.named(trace_id, version)) if version else None
        was_held = _set_aside(core, trace_id)
        if old:
            area = "archive" if reads.find(core, trace_id)["area"] == "archive" else "active"
            with core.allowing_secret(ANY_COMMAND):
                change(core, trace_id, lambda doc: Doc(area, doc.path, old.text))
        elif not was_held:
            if reads.find(core, trace_id)["area"] != "trash":
                raise NoemaError(
                    f"{trace_id} shows its latest version already. "
                    f"Choose one from `noema events {trace_id}`, and give it as `--version`."
                )
            move(core, trace_id, "active", ["trash"])
    return trace_id


def _set_aside(core: Core, trace_id: str) -> bool:
    """End a hold on a trace's file. What was saved there stays, under a name that does not sync."""
    record = core.records.of(trace_id)
    if record is None or record.path not in core.records.holds():
        return False
    if core.disk.exists(record.path):
        kept = core.disk.set_aside(record.path)
        core.news.append(f"What was saved in {record.path} is kept as {kept}.")
    with database.transaction(core.db):
        core.records.drop(trace_id)
        core.records.hold(record.path, None)
        core.records.owe(trace_id)
    settle(core)
    return True


def purge(core: Core, days: float, only: str = "") -> list[str]:
    """Erase the traces that have been in the trash for at least so many days."""
    with writing(core):
        take_in(core)
        latest = clock.now_ms() - days * clock.DAY_MS if days else clock.LAST_MS
        query = "SELECT id FROM traces WHERE area = 'trash' AND changed <= ? AND ? IN ('', id)"
        purged = []
        with batch(core) as work:
            for (trace_id,) in sorted(map(tuple, core.db.execute(query, (latest, only)))):
                heads = [*work.log.heads(trace_id)]
                if heads and not write_policy.refusal(work, trace_id, Doc("trash", "", ""), heads):
                    work.emit("purge", trace_id, None, heads)
                    purged.append(trace_id)
    return purged
