"""Markdown that agents keep: instruction files, and Claude Code's and Codex's memory folders."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from noema_node.importers.drafts import Citation, Draft, Evidence, Skipped, portable
from noema_node.importers.records import dig, words
from noema_node.model import limits
from noema_node.model.errors import NoemaError
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import Parts, Value
from noema_node.recall import project as projects
from noema_node.recall.pack import without_own_output

_CLAUDE_TYPES = {
    "user": "preference",
    "feedback": "preference",
    "project": "context",
    "reference": "fact",
}
_CODEX_TYPES = {
    "user preferences": "preference",
    "reusable knowledge": "fact",
    "failures and how to do differently": "observation",
}
_INDEX_LINE = re.compile(r"(?m)^\s*[-*] +\[[^\]\n]*\]\([^)\n]*\.md\).*\n?")
_LINE = re.compile(r"(?P<fence> {0,3}(?:`{3,}|~{3,}))|(?P<level>#{1,6})[ \t]+(?P<title>.*)")


class Section(NamedTuple):
    """`headings` runs from the outermost to its own."""

    headings: tuple[str, ...]
    text: str

    @property
    def citation(self) -> Citation:
        return Citation.of(self.headings[-1] if self.headings else "top", self.text.encode())


def read(path: Path) -> Parts:
    with path.open("rb") as file:
        data = file.read(limits.TRACE_BYTES + 1)
    text = trace.decoded(data) if len(data) <= limits.TRACE_BYTES else None
    if text is None:
        raise NoemaError(f"{path} is not UTF-8, or is over 4 MiB. Save it as UTF-8, or split it.")
    return frontmatter.split(
        without_own_output(re.sub(r"\r\n?", "\n", text.removeprefix(frontmatter.BOM)))
    )


def sections(body: str) -> Iterator[Section]:
    above: list[tuple[int, str]] = []
    lines, fence = list[str](), ""
    for line in (*body.split("\n"), None):
        found = _LINE.match(line or "")
        if found and found["fence"]:
            mark = found["fence"].strip()
            fence = "" if fence and mark.startswith(fence) else fence or mark
        if line is not None and not (found and found["level"] and not fence):
            lines.append(line.rstrip())
            continue
        if text := "\n".join(lines).strip("\n"):
            yield Section(tuple(title for _, title in above), text)
        lines = []
        if found:
            level = len(found["level"])
            above = [
                *(h for h in above if h[0] < level),
                (level, re.sub(r"\s+#+$", "", found["title"].strip())),
            ]


def without_index(body: str) -> str:
    return _INDEX_LINE.sub("", body)


def whole(parts: Parts) -> Section:
    return Section((), parts.body.strip())


def _draft(
    path: Path, key: list[str], section: Section, title: str, type: str, **fields: Value
) -> Draft:
    evidence = [Evidence("E1", [section.citation], section.text)]
    name = section.headings[-1] if section.headings else key[-1].removesuffix(".md")
    return Draft(
        [*key, *section.headings],
        name,
        title,
        type,
        section.text,
        "",
        fields,
        evidence,
        [portable(path)],
    )


def _by_heading(
    path: Path, body: str, key: list[str], type: str = "context", **fields: Value
) -> Iterator[Draft]:
    met: Counter[tuple[str, ...]] = Counter()
    for section in sections(body):
        met[section.headings] += 1
        title = ": ".join(section.headings[1:][-2:] or section.headings) or path.name
        yield _draft(path, [str(met[section.headings]), *key], section, title, type, **fields)


def _each(
    path: Path,
    files: Iterable[Path],
    skipped: Skipped,
    one: Callable[[Path, Parts], Iterator[Draft]],
) -> Iterator[Draft]:
    """In a folder, a file that cannot be read is counted. A file that was named has to be read."""
    for file in sorted(files) if path.is_dir() else [path]:
        try:
            parts = read(file)
        except (NoemaError, OSError):
            if file is path:
                raise
            skipped[f"unreadable or not UTF-8: {file.name}"] += 1
        else:
            yield from one(file, parts) if parts.body.strip() else ()


def markdown(path: Path, skipped: Skipped) -> Iterator[Draft]:
    def one(file: Path, parts: Parts) -> Iterator[Draft]:
        top, project = projects.top(file.parent), projects.of(file.parent)
        name = (
            file.resolve().relative_to(top).as_posix()
            if top and project and not file.is_symlink()
            else file.name
        )
        yield from _by_heading(file, parts.body, [project, name], project=project)

    known = (path / name for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"))
    return _each(path, filter(Path.is_file, known), skipped, one)


def claude_memory(path: Path, skipped: Skipped) -> Iterator[Draft]:
    def one(file: Path, parts: Parts) -> Iterator[Draft]:
        if file.name == "MEMORY.md":
            yield from _by_heading(file, without_index(parts.body), [file.name])
        else:
            kind = parts.scalar("type") or words(dig(parts.block.fields, "metadata", "type"))
            title = parts.scalar("name") or trace.title(parts, file.name)
            draft = _draft(
                file, [file.name], whole(parts), title, _CLAUDE_TYPES.get(kind.lower(), "note")
            )
            yield replace(draft, body=f"{parts.scalar('description')}\n\n{draft.body}")

    within = [
        *path.glob("memory/*.md"),
        *path.glob("*/memory/*.md"),
        *path.glob("projects/*/memory/*.md"),
    ]
    return _each(path, within or path.glob("*.md"), skipped, one)


def codex_memory(path: Path, skipped: Skipped) -> Iterator[Draft]:
    def one(file: Path, parts: Parts) -> Iterator[Draft]:
        if file.name == "MEMORY.md":
            for section in sections(parts.body):
                group, own = section.headings[:1], section.headings[-1] if section.headings else ""
                if type := next(
                    filter(None, (_CODEX_TYPES.get(h.lower()) for h in section.headings)), ""
                ):
                    title = f"{own}: {group[0].removeprefix('Task Group:').strip()}"
                    yield _draft(
                        file,
                        [file.name],
                        section,
                        title,
                        type,
                        tags=["gotcha"] * (type == "observation"),
                    )
        elif file.name == "SKILL.md":
            title = parts.scalar("name") or file.parent.name
            yield _draft(
                file,
                [file.parent.name],
                whole(parts),
                title,
                "skill",
                when=parts.scalar("description"),
            )
        elif file.name == "memory_summary.md":
            yield from _by_heading(file, parts.body, [file.name])
        elif file.name != "raw_memories.md":
            yield _draft(
                file, [file.name], whole(parts), trace.title(parts, file.name), "observation"
            )

    root = path / "memories" if (path / "memories").is_dir() else path
    patterns = "MEMORY.md", "memory_summary.md", "rollout_summaries/*.md", "skills/*/SKILL.md"
    return _each(path, (file for pattern in patterns for file in root.glob(pattern)), skipped, one)
