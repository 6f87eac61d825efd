"""The changes that a command can make to a trace."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from noema_node.engine import links, lookup, reads, team_standing, write_policy
from noema_node.engine.attachments.downloads import Downloads
from noema_node.engine.engine import ANY_COMMAND, Engine
from noema_node.engine.files import rescan, rules
from noema_node.engine.files.write_to_disk import STILL_OPEN, write_pending
from noema_node.engine.transaction import Transaction, transaction
from noema_node.engine.write_path import writing
from noema_node.model import attachment, clock, names
from noema_node.model.errors import ConflictError, NoemaError
from noema_node.model.merge.fold import version_name
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import Value
from noema_node.model.text.given_fields import checked
from noema_node.model.text.trace import Doc
from noema_node.store.db import database, members
from noema_node.store.index.trace_rows import TraceRow


def require_allowed(txn: Transaction, trace_id: str, doc: Doc, parents: Sequence[str] = ()) -> None:
    # The id is left out, because it is made of the title, and that may be the secret.
    if reason := write_policy.refusal(txn, trace_id, doc, parents, ANY_COMMAND):
        raise NoemaError(f"Nothing was saved: {reason}.")


def confirm_written(engine: Engine, trace_id: str) -> None:
    if names.is_attachment_id(trace_id) and not engine.is_writing:
        Downloads(engine).finish_without_peers()
    with engine.reading():
        kind, reason = engine.files.why_put_off(trace_id) or ("", "")
        if why := team_standing.why_cut_off(engine):
            engine.warn(f"This change will not sync: {why}.")
    if kind == "waiting" and engine.is_writing:
        return
    if kind == "waiting":
        engine.warn(
            f"The change to {trace_id} is in the log, but that content is not on this machine. "
            f"Peers are asked for it; they keep a replaced version for {attachment.KEPT_DAYS} days."
        )
    elif reason and (kind or reason in (STILL_OPEN, rules.current(engine).problem)):
        engine.warn(f"The change to {trace_id} is in the log. As for its file, {reason}.")
    elif reason:
        raise NoemaError(
            f"The change to {trace_id} is in the log, but its file could not be written: {reason}. "
            "Fix that and run `noema sync`; do not repeat the change."
        )


def add(
    engine: Engine,
    fields: Mapping[str, Value | None],
    body: str,
    trace_id: str = "",
    folder: str | None = None,
) -> str:
    """A caller that gives an id has checked, under the lock, that the log does not know it."""
    given = checked(fields)
    folder = engine.access.folder_for_new_traces if folder is None else folder
    now = str(given.pop("created", "")) or clock.to_iso(clock.now_ms())
    day = now[:10].replace("-", "")
    if given.get("supersedes"):
        given["supersedes"] = [_existing(engine, ref) for ref in given["supersedes"]]
    with writing(engine), transaction(engine) as txn:
        ids = (names.title_id(str(given["title"]), day, counter) for counter in count(1))
        trace_id = trace_id or next(
            i for i in ids if not (txn.log.knows(i) or engine.disk.exists(f"traces/{folder}{i}.md"))
        )
        provenance: dict[str, Value] = {
            "origin": members.own_name(engine.db, engine.settings),
            "created": now,
            "updated": now,
        }
        provenance["evidence"] = given.pop("evidence", [])
        doc = Doc(
            "active",
            f"{folder}{trace_id}.md",
            trace.new_text({"id": trace_id, **given, **provenance}, body),
        )
        if problem := frontmatter.split(doc.text).block.problem:
            raise NoemaError(f"Nothing was saved. The frontmatter is too long: {problem}.")
        require_allowed(txn, trace_id, doc)
        txn.emit("create", trace_id, doc)
    confirm_written(engine, trace_id)
    return trace_id


def _existing(engine: Engine, ref: str) -> str:
    rescan.refresh(engine, ref)
    with engine.reading():
        return lookup.find(engine, ref, prefix=False).id


@contextmanager
def changing(
    engine: Engine, ref: str, base: str | None = None, *, though_held: bool = False
) -> Iterator[tuple[Transaction, TraceRow]]:
    """A transaction, and the trace as it stands once its file has been taken in."""
    with rescan.writing_to(engine, ref, base):
        row = lookup.find(engine, ref, prefix=False)
        engine.access.require_change(row)
        hold = engine.files.held_files().get(row.path)
        if hold and hold.kind != "deleted" and not though_held:
            raise NoemaError(f"Nothing was saved, because {row.path} is held: {hold.reason}.")
        with transaction(engine) as txn:
            yield txn, row
    confirm_written(engine, row.id)


def change(
    engine: Engine,
    ref: str,
    how: Callable[[Doc], Doc],
    base: str | None = None,
    *,
    may_diverge: bool = False,
    though_held: bool = False,
    is_restore: bool = False,
) -> str:
    """Apply `how` to the current version, or to `base`, which is then merged with what followed."""
    with changing(engine, ref, base, though_held=though_held) as (txn, row):
        trace_id, current = row.id, version_name(row.text_heads)
        parents, seen = row.shown.split(), row.diverged.split()
        if stale := base is not None and base != current:
            state = reads.state_at(txn.log, txn.log.named(trace_id, base or ""))
            assert state.doc
            old, parents, seen = state.doc, [*state.shown], [*state.diverged]
            engine.access.require_version(row, old)
        else:
            old = reads.current(engine, row)
        new = how(old)
        if names.is_attachment_id(trace_id) and new.text != old.text and not is_restore:
            raise NoemaError(
                f"Nothing was saved: {row.path} is an attachment. Change it with its own program."
            )
        engine.access.require_edit(old.text, new.text)
        if new != old:
            require_allowed(txn, trace_id, new, parents)
            action, digest = trace.action(old.area, new.area), names.sha256(old.text.encode())
            txn.emit(action, trace_id, new, parents, seen, edit_of=digest)
            if (
                stale
                and not may_diverge
                and {*txn.state(trace_id).diverged} - {*row.diverged.split()}
            ):
                raise ConflictError(
                    f"Nothing was saved: {trace_id} has changed since version {base}, in the same "
                    f"place. Read it again, and base the change on version {current}."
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
    engine: Engine, ref: str, fields: Mapping[str, Value | None], body: str | None, base: str | None
) -> str:
    given = checked(fields)

    def edit(text: str) -> str:
        text = text if body is None else trace.with_body(text, body)
        changes = {key: value if value or key == "tags" else None for key, value in given.items()}
        if "title" in changes:
            changes |= _alias_for_old_title(engine, ref, text, str(changes["title"]))
        return frontmatter.patch(text, changes) if changes else text

    return change(engine, ref, rewrite(edit), base)


def _alias_for_old_title(engine: Engine, ref: str, text: str, title: str) -> dict[str, Value]:
    """Links to the old title go on working, here and in any editor that reads `aliases`."""
    row, aliases = lookup.find(engine, ref), trace.listed(frontmatter.split(text), "aliases")
    is_lost = names.fold_case(row.title) not in map(names.fold_case, (title, *aliases))
    return (
        {"aliases": [*aliases, row.title]}
        if is_lost and links.is_linked_by_title(engine, row)
        else {}
    )


def set_keys(engine: Engine, ref: str, keys: Mapping[str, Value | None]) -> str:
    """Change keys that say nothing new of the subject, so `updated` stays.

    The file may be held, since demoting a trace is what lets its held edit in.
    """

    def how(doc: Doc) -> Doc:
        return replace(doc, text=frontmatter.patch(doc.text, keys))

    return change(engine, ref, how, though_held=True)


def append(engine: Engine, ref: str, content: str) -> str:
    return change(engine, ref, rewrite(lambda text: trace.appended(text, content)))


def move(engine: Engine, ref: str, area: str, allowed: Sequence[str]) -> str:
    """Move a trace to an area. One that is there already stays."""

    def how(doc: Doc) -> Doc:
        if doc.area not in (*allowed, area):
            way = "recover" if doc.area == "trash" else "unarchive"
            raise NoemaError(f"{ref} is in the {doc.area}. Run `noema {way}` to bring it back.")
        return replace(doc, area=area)

    return change(engine, ref, how)


def restore(engine: Engine, ref: str, version: str | None) -> str:
    """Make an old version current again. With none, put back the logged text."""
    with rescan.writing_to(engine, ref, version):
        with transaction(engine) as txn:
            if version and txn.log.knows(ref) and not txn.log.heads(ref):
                # Its every version is void, as when its author was revoked.
                parents = txn.log.named(ref, version)
                require_allowed(txn, ref, doc := replace(reads.at(txn.log, parents), area="active"))
                txn.emit("create", ref, doc, parents)
                return ref
        trace_id: str = lookup.find(engine, ref, prefix=False).id
        with engine.reading() as log:
            old = reads.at(log, log.named(trace_id, version)) if version else None
        was_held = _set_aside(engine, trace_id)
        if old:
            area = "archive" if lookup.find(engine, trace_id).area == "archive" else "active"
            with engine.allowing_secret(ANY_COMMAND):
                change(engine, trace_id, lambda doc: Doc(area, doc.path, old.text), is_restore=True)
        elif not was_held:
            if lookup.find(engine, trace_id).area != "trash":
                raise NoemaError(
                    f"{trace_id} shows its latest version already. "
                    f"Choose one from `noema events {trace_id}`, and give it as `--version`."
                )
            move(engine, trace_id, "active", ["trash"])
    confirm_written(engine, trace_id)
    return trace_id


def _set_aside(engine: Engine, trace_id: str) -> bool:
    """End a hold on a trace's file. What was saved there stays, under a name that does not sync."""
    tracked = engine.files.of(trace_id)
    if tracked is None or tracked.path not in engine.files.held_files():
        return False
    if engine.disk.exists(tracked.path):
        kept = engine.disk.set_aside(tracked.path)
        engine.warn(f"What was saved in {tracked.path} is kept as {kept}.")
    with database.transaction(engine.db):
        engine.files.drop(trace_id)
        engine.files.hold(tracked.path, None)
        engine.files.queue_write(trace_id)
    write_pending(engine)
    return True
