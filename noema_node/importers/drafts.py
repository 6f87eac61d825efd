"""A trace that a machine proposes, and how it enters the cortex exactly once."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from noema_node.engine import edits, reads
from noema_node.engine.access import restrictions
from noema_node.engine.engine import Engine
from noema_node.engine.files import rescan
from noema_node.engine.write_path import writing
from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.model.results import ImportedTrace
from noema_node.model.text import frontmatter, secrets
from noema_node.model.text.frontmatter import Value
from noema_node.recall import duplicates
from noema_node.recall import project as projects
from noema_node.recall.pack import one_line
from noema_node.store.db import log_queries
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow

UNDATED = "00000000"
_EXCERPT_BYTES = 240
_NEGATED = re.compile(r"\b(?:never|not|no|stop|avoid|don't)\b", re.I)
_EMPHASIS = re.compile(r"\b(?:always|never|ever|please|remember|from now on|going forward)\b", re.I)

Skipped = Counter[str]


class Citation(NamedTuple):
    """A record of a source: what it is called there, and the start of its SHA-256."""

    record: str
    hash: str

    @classmethod
    def of(cls, record: str, content: bytes) -> "Citation":
        return cls(
            "-".join(record.replace("|", " ").split())[:40] or "-", names.sha256(content)[:16]
        )


class Evidence(NamedTuple):
    label: str
    citations: Sequence[Citation]
    excerpt: str

    def encode(self) -> str:
        excerpt = clean(self.excerpt, 1000).encode()[:_EXCERPT_BYTES].decode(errors="ignore")
        return f"{self.label} {' '.join(map('@'.join, self.citations))} | {excerpt}"

    @classmethod
    def read(cls, text: str) -> "Evidence":
        head, _, excerpt = text.partition(" | ")
        label, *cited = head.split() or [""]
        return cls(label, [Citation(*word.rpartition("@")[::2]) for word in cited], excerpt)


def clean(text: str, width: int) -> str:
    """One short line. It is redacted before it is cut, since half a secret is not recognised."""
    return one_line(secrets.redact(names.printable(text)), width)


def portable(path: Path) -> str:
    path, home = Path(os.path.abspath(path)), Path.home()
    return f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else str(path)


@dataclass
class Draft:
    """`key` says which part of which source it is, alike on every machine.

    One that is proposed `once` is not saved if anything like it is, or ever was, in the cortex.
    """

    key: Sequence[str]
    name: str
    title: str
    type: str
    body: str
    created: str = ""
    fields: dict[str, Value] = field(default_factory=dict)
    evidence: Sequence[Evidence] = ()
    origins: Sequence[str] = ()
    follows: str = ""
    once: bool = False

    def __post_init__(self) -> None:
        self.title = clean(self.title, 120) or "Untitled"
        self.body = secrets.redact(names.printable(self.body)).strip() + "\n"

    @property
    def family(self) -> str:
        """What the ids of all versions of this part begin with."""
        day = self.created[:10].replace("-", "") or UNDATED
        slug = names.slug(clean(self.name, 40))[0]
        return f"{day}-{slug}-{names.sha256(json.dumps(self.key).encode())[:8]}-"

    @property
    def id(self) -> str:
        return self.family + names.sha256(f"{self.title}\n{self.body}{self.follows}".encode())[:6]

    def ids_following(self, others: Sequence[str]) -> set[str]:
        """The ids that this text would get after each of some other versions."""
        return {replace(self, follows=other).id for other in others}


def relatives(engine: Engine, draft: Draft) -> list[str]:
    """The log knows them, so one that was purged or forgotten still counts."""
    with engine.reading():
        return log_queries.trace_ids(engine.db, draft.family)


def _says_the_same(one: str, other: str) -> bool:
    """A rule and its opposite share nearly all their words, as do "A, not B" and "B, not A"."""
    ours, theirs = (
        [duplicates.words("", _EMPHASIS.sub("", part)) for part in _NEGATED.split(text, maxsplit=1)]
        for text in (one, other)
    )
    return len(ours) == len(theirs) and all(map(duplicates.are_alike, ours, theirs))


def was_proposed(engine: Engine, draft: Draft) -> bool:
    """Whether its project has such a trace, even one that was rejected, trashed or erased."""
    with engine.reading():
        rows = trace_rows.newest(engine.db, engine.access.readable(Filter(None, draft.type)), 2000)
        called = projects.identity(str(draft.fields.get("project", ""))).names
        rows = [row for row in rows if row.project in ("", *called)]
        bodies = (frontmatter.split(trace_rows.text(engine.db, row.n)).body for row in rows)
        return bool(relatives(engine, draft)) or any(
            _says_the_same(draft.body, text) for text in chain(bodies, (row.title for row in rows))
        )


def _reverted(engine: Engine, draft: Draft, known: list[str]) -> str:
    """The trace that this node last made of a file, if the file has gone back to an earlier text.

    Another node's trace is left alone: its copy of the file may simply be newer.
    """
    rows = [row for row in trace_rows.rows(engine.db, known).values() if row.area != "trash"]
    replaced = {old for row in rows for old in reads.listed(engine, row, "supersedes")}
    for row in (row for row in rows if row.id not in replaced and draft.id in replaced):
        ours = row.origin == engine.settings.name and reads.listed(
            engine, row, "evidence_from"
        ) == [*draft.origins]
        if ours and not draft.created:
            # It is itself the result of this going back.
            again = row.id in draft.ids_following(known)
            return "" if again else row.id
    return ""


def _is_behind(engine: Engine, draft: Draft, earlier: list[TraceRow]) -> bool:
    """Whether this is a shorter copy of a transcript that was imported before."""

    def last(evidence: Sequence[Evidence]) -> int:
        return int(evidence[-1].label[1:]) if evidence and evidence[-1].label[1:].isdecimal() else 0

    cited = ([*map(Evidence.read, reads.listed(engine, row, "evidence"))] for row in earlier)
    return any(last(evidence) > last(draft.evidence) for evidence in cited)


def _is_as_made(engine: Engine, row: TraceRow, draft: Draft, known: list[str]) -> bool:
    """A correction that someone made in review is not the importer's to throw away.

    A rebuilt log has no history, so the text is checked against its id as well.
    """
    rescan.refresh(engine, row.id)
    with engine.reading() as log:
        edited = any(log.version(hash).depth for hash in log.heads(row.id))
        if edited or row.path in engine.files.held_files():
            return False
        body = frontmatter.split(trace_rows.text(engine.db, row.n)).body
    return row.id in replace(draft, title=row.title, body=body).ids_following(["", *known])


def save(
    engine: Engine, draft: Draft, source: str, *, apply: bool = True, accept: bool = False
) -> ImportedTrace:
    """Returns what became of it, or would: new, changed, unchanged, forgotten or refused."""
    result = ImportedTrace(id=draft.id, title=draft.title, type=draft.type, action="")
    with writing(engine) if apply else engine.reading():
        known = relatives(engine, draft)
        with engine.reading() as log:
            if draft.once and not any(map(log.is_forgotten, known)) and was_proposed(engine, draft):
                return result | {"action": "unchanged"}
            if follows := _reverted(engine, draft, known):
                result["id"] = (draft := replace(draft, follows=follows)).id
            if draft.id in known or any(map(log.is_forgotten, known)):
                return result | {
                    "action": "forgotten" if any(map(log.is_forgotten, known)) else "unchanged"
                }
            # With no project, a key is only a file's name, which two sources can share.
            earlier = [
                row
                for row in trace_rows.rows(engine.db, known).values()
                if draft.created
                or row.project
                or {*draft.origins} & {*reads.listed(engine, row, "evidence_from")}
            ]
            if _is_behind(engine, draft, earlier):
                return result | {"action": "unchanged"}
        fields: dict[str, Value | None] = {
            "title": draft.title,
            "type": draft.type,
            **draft.fields,
            "supersedes": sorted(row.id for row in earlier),
            "source": source,
            "status": None if accept else "pending",
            "created": draft.created or None,
            "evidence_from": [*draft.origins],
            "evidence": [evidence.encode() for evidence in draft.evidence],
        }
        try:
            if apply:
                edits.add(engine, fields, draft.body, draft.id)
        except NoemaError as error:
            return result | {"action": "refused", "reason": str(error)}
        for row in earlier if apply else ():
            waiting = (row.status, row.area) == ("pending", "active")
            if waiting and _is_as_made(engine, row, draft, known):
                edits.move(engine, row.id, "trash", ["active"])
    return result | {"action": "changed" if earlier else "new"}


def inherited(row: TraceRow) -> dict[str, Value]:
    """What a trace takes over from the one that it is derived from."""
    closed = {key: value for key, value in restrictions(row).items() if value}
    return {"derived_from": [row.id], **projects.fields(row.project), **closed}
