"""What the index holds for a trace: its row, its labels and its passages."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

from noema_node.model import attachment, clock, names
from noema_node.model.log.event import Event
from noema_node.model.merge import divergence
from noema_node.model.merge.state import State
from noema_node.model.text import entities, frontmatter, index_words, markdown, terms, trace
from noema_node.model.text.frontmatter import Parts
from noema_node.model.text.frontmatter_block import Block
from noema_node.model.text.trace import Doc

_NAMING_KEYS = ("tags", "aliases")


_POINTING_KEYS = ("derived_from", "supersedes", "files", "repository")


# Entities come from the start of a trace, so that an append to a long one stays cheap.
_NAMING_CHARS = 20_000


_UNSEARCHED_KEYS = frozenset(
    {"id", "title", "type", "tier", "origin", "created", "updated", "derived_from", "supersedes"}
    | {
        "content_hash",
        "source_hash",
        "source_locked",
        "locked_by",
        "status",
        "sensitivity",
        "project",
    }
    | {
        "valid_from",
        "valid_until",
        "source",
        "reviewed",
        "amends",
        "amends_version",
        "evidence",
        "evidence_from",
    }
    | {"author", "agents", "repository", "branch", *_NAMING_KEYS}
)


class Entry(NamedTuple):
    """What the fold concluded of a trace. `first` began it, and `last` is its newest shown head."""

    id: str
    doc: Doc
    state: State
    first: Event
    last: Event
    locked_by: str = ""
    # What the other versions of a diverged trace demand.
    sensitivity: str = ""
    status: str = ""
    readers: frozenset[str] | None = None
    # For a divergence, the path of its note.
    note_path: str = ""
    # When its text was written, where that is not when `last` was logged.
    modified: int | None = None


def parts_of(path: str, text: str, extracted: str = "") -> Parts:
    """What is indexed of a file. An attachment has no frontmatter, and at most a PDF's text."""
    if not names.is_note(path):
        return Parts("", Block(), "", extracted)
    parts = frontmatter.split(text)
    if path.startswith(names.DIVERGENCE) and parts.scalar("id").startswith(names.DIVERGENCE):
        return replace(parts, body=divergence.waiting_text(parts.body))
    return parts


def wanted_path_key(path: str) -> str:
    return names.fold_case(path)


def written_at(event: Event) -> int:
    """Its file's own time if it has one, though never later than the event."""
    return event.time if event.mtime is None else min(event.mtime, event.time)


class Stated(NamedTuple):
    """What a trace's text alone says of its row. `fields` are columns."""

    fields: dict[str, Any]
    origin: str
    created: int | None
    updated: int | None


def stated_in(doc: Doc, parts: Parts) -> Stated:
    period = {key: trace.time_of(parts, key) for key in ("valid_from", "valid_until")}
    unread = [key for key, time in period.items() if time is None and parts.scalar(key)]
    warning = parts.warning or "; ".join(f"`{key}` is no date like 2026-03-29" for key in unread)
    is_note = names.is_note(doc.path)
    fields = {
        "area": doc.area,
        "claim": doc.path,
        "claim_key": wanted_path_key(names.join(doc.area, doc.path)),
        "digest": names.sha256(doc.text.encode()),
        "title": trace.title(parts, doc.path),
        "type": trace.choice(parts, "type", trace.TYPES, "note" if is_note else attachment.TYPE),
        "tags": json.dumps(trace.listed(parts, "tags")),
        "tier": trace.choice(parts, "tier", trace.TIERS, "short"),
        "author": parts.scalar("author"),
        "project": parts.scalar("project"),
        "status": trace.status(parts),
        "source": parts.scalar("source"),
        "vouched": trace.is_approved(parts),
        "sensitivity": trace.sensitivity(parts),
        **{key: "" if time is None else clock.to_iso(time) for key, time in period.items()},
        "warning": "" if warning and trace.is_template(parts) else warning,
        "size": 0 if is_note else attachment.size_in(doc.text),
        "agents": _agents(trace.readers(parts)),
    }
    created = trace.time_of(parts, "created")
    updated = trace.time_of(parts, "updated") or created
    return Stated(fields, parts.scalar("origin"), created, updated)


def _agents(readers: frozenset[str] | None) -> str:
    return "" if readers is None else json.dumps(sorted(readers))


def describe(entry: Entry, stated: Stated) -> dict[str, Any]:
    """A trace's row, apart from its place."""
    first, last, fields = entry.first, entry.last, stated.fields
    modified = written_at(last) if entry.modified is None else entry.modified
    # An editor leaves `updated` as it was, so for an edited trace the event's time counts too.
    updated = stated.updated
    if last.parents or updated is None:
        updated = max(updated or 0, modified)
    return fields | {
        "id": entry.id,
        "shown": " ".join(entry.state.shown),
        "diverged": " ".join(entry.state.diverged),
        "locked_by": entry.locked_by,
        "changed": last.time,
        "origin": ("" if first.is_by_member else stated.origin) or first.origin,
        "created": clock.to_iso(written_at(first) if stated.created is None else stated.created),
        "updated": clock.to_iso(updated),
        "status": entry.status or fields["status"],
        "sensitivity": entry.sensitivity or fields["sensitivity"],
        "modified": modified,
        "included": " ".join(entry.state.included),
        "folder": names.folder_of(entry.note_path or entry.doc.path),
        "agents": _agents(entry.readers) or fields["agents"],
    }


def labels_of(doc: Doc, parts: Parts, title: str) -> set[tuple[str, str]]:
    if not names.is_note(doc.path):
        return {("name", markdown.link_key(names.stem(doc.path)))}
    return tags_and_links(parts, doc.text) | other_labels(doc.path, parts, title)


def tags_and_links(parts: Parts, text: str) -> set[tuple[str, str]]:
    return {
        *(("tag", tag) for tag in trace.tags(parts)),
        *(("link", target.rpartition("/")[2]) for target in markdown.links(text)),
    }


def other_labels(path: str, parts: Parts, title: str) -> set[tuple[str, str]]:
    called = (names.stem(path), title, *trace.listed(parts, "aliases"))
    return {
        *(("name", names.fold_case(name)) for name in called),
        *((key, value) for key in _POINTING_KEYS for value in trace.listed(parts, key)),
        *(
            ("entity", entity)
            for entity in entities.named(f"{title}\n{parts.body[:_NAMING_CHARS]}")
        ),
    }


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    else:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)


def heading(path: str, parts: Parts) -> tuple[str, str]:
    """Row 0 of a trace: what it is called, and the rest of its frontmatter."""
    if not names.is_note(path):
        # Settings and plugins in dot folders would only crowd a search.
        return "" if names.is_hidden(path) else names.stem(path), ""
    title, name = trace.title(parts, path), names.stem(path)
    called = [title, *(item for key in _NAMING_KEYS for item in trace.listed(parts, key))]
    if name != title and not names.is_dated_id(name):
        called.append(name)
    block = parts.block
    rest = (
        v
        for key, value in block.fields.items()
        if key not in _UNSEARCHED_KEYS
        for v in _values(value)
    )
    return "\n".join(called), block.text if block.problem else "\n".join(rest)


def passage_rows(path: str, parts: Parts) -> list[tuple[str, str]]:
    return [heading(path, parts), *zip(repeat(""), terms.passages(parts.body))]


def searchable(passage: tuple[str, str]) -> tuple[str, str]:
    return passage[0] and index_words.indexed(passage[0]), index_words.indexed(passage[1])


class Analysis(NamedTuple):
    """All that the index needs of a new trace's text. It can be worked out ahead, and elsewhere."""

    stated: Stated
    labels: set[tuple[str, str]]
    passages: list[tuple[str, str]]


def analyse(doc: Doc) -> Analysis:
    stated = stated_in(doc, parts := parts_of(doc.path, doc.text))
    labels = labels_of(doc, parts, stated.fields["title"])
    return Analysis(stated, labels, [*map(searchable, passage_rows(doc.path, parts))])


def analyse_all(docs: list[Doc]) -> list[Analysis]:
    return [*map(analyse, docs)]
