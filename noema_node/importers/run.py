"""Import a source, and look up in it what a trace cites."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from noema_node.engine import lookup, reads
from noema_node.engine.engine import Engine
from noema_node.importers import drafts, exports, git, notes, records, transcript
from noema_node.importers.drafts import Citation, Draft, Evidence
from noema_node.model import names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.results import CitedRecord, Imported, ImportedTrace
from noema_node.model.text import secrets
from noema_node.recall import project as projects

KINDS = {
    "transcript": transcript.drafts,
    "claude-memory": notes.claude_memory,
    "codex-memory": notes.codex_memory,
    "markdown": notes.markdown,
    "git": git.drafts,
    "chatgpt": exports.chatgpt,
    "claude-export": exports.claude,
}
_SHOWN_CHARS = 4000


def run(
    engine: Engine, kind: str, path: Path, *, apply: bool, accept: bool, project: str | None
) -> Imported:
    if kind not in KINDS:
        raise NoemaError(f"{kind!r} cannot be imported. Use one of: {', '.join(KINDS)}.")
    if not (path.is_file() or path.is_dir()):
        raise NotFoundError(f"There is no file or folder {path}. Check the path.")
    with engine.reading():
        if apply and (reason := engine.why_barred()):
            raise NoemaError(f"Nothing was imported: {reason}.")
    skipped: Counter[str] = Counter()
    items = []
    for draft in KINDS[kind](path, skipped):
        if project is not None:
            draft.fields |= projects.fields(project)
        elif isinstance(draft, notes.NoteDraft) and draft.folder:
            draft.fields |= projects.fields(projects.of(draft.folder, engine.root, or_folder=True))
        items.append(
            _imported_before(engine, draft)
            or drafts.save(engine, draft, f"import:{kind}", apply=apply, accept=accept)
        )
        engine.progress("Importing", len(items), len(items) + 1)
    return {"applied": apply, "traces": items, "skipped": dict(+skipped)}


def _imported_before(engine: Engine, draft: Draft) -> ImportedTrace | None:
    """What an earlier release imported, or the user then forgot, is not imported again."""
    if not (isinstance(draft, notes.NoteDraft) and draft.former_key):
        return None
    result = drafts.save(engine, replace(draft, key=draft.former_key), "", apply=False)
    return result if result["action"] in ("unchanged", "forgotten") else None


def _redacted(value: Any) -> Any:
    """Before it is encoded as JSON, whose escapes would hide where a token begins."""
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_redacted, value)]
    return secrets.redact(value) if isinstance(value, str) else value


def _in_source(path: Path, wanted: set[Citation], is_export: bool) -> Iterator[tuple[str, str]]:
    """Records with their hashes. A synced trace names the path, so only a match is ever shown."""
    hashes = {citation.hash for citation in wanted}
    if is_export:
        yield from ((hash, text) for hash, text in exports.texts(path) if hash in hashes)
    elif path.is_dir():
        for commit, _ in wanted:
            with suppress(NoemaError):
                yield Citation.of("", (text := git.message(path, commit)).encode()).hash, text
    elif names.is_markdown(path.name) or path.suffix in (".mdc", ".txt"):
        parts = notes.read(path)
        for body in (parts.body, notes.without_index(parts.body)):
            yield from (
                (s.citation.hash, s.text) for s in (notes.whole(parts), *notes.sections(body))
            )
    else:
        for citation, data in records.read(path, Counter()):
            if citation.hash in hashes:
                yield citation.hash, json.dumps(_redacted(data), ensure_ascii=False)


def evidence(engine: Engine, ref: str) -> list[CitedRecord]:
    """Each citation with its `state`: verified, and then with the record, or changed, or gone."""
    with engine.reading():
        row = lookup.find(engine, ref)
        cited = [*map(Evidence.read, reads.listed(engine, row, "evidence"))]
        origins = reads.listed(engine, row, "evidence_from")
    is_export = any(origin in exports.SITES.values() for origin in origins)
    wanted = {citation for one in cited for citation in one.citations}
    paths = [
        p
        for origin in origins
        if os.path.isfile(p := Path(os.path.expanduser(origin))) or os.path.isdir(p)
    ]
    found: dict[str, str] = {}
    for path in paths:
        with suppress(NoemaError, OSError):
            for hash, text in _in_source(path, wanted, is_export):
                found[hash] = secrets.redact(names.printable(text))[:_SHOWN_CHARS]
    return [
        {
            "fact": one.label,
            "source": str(paths[0]) if paths else next(iter(origins), None),
            "record": record,
            "hash": hash,
            "state": "verified" if hash in found else "changed" if paths else "gone",
            "excerpt": one.excerpt,
            "text": found.get(hash),
        }
        for one in cited
        for record, hash in one.citations
    ]
