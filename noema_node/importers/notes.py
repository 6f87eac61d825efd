"""Markdown that agents keep: instruction files, and Claude Code's and Codex's memory folders."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from noema_node.importers import memory_folders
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
_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)|(?m:^\[(?://|comment)\]: [^\n]*)")
# A line that only includes other files. Where git makes no links, a link is its target's name.
_INCLUDE = re.compile(
    r"(?m)^[ \t]*(?:[-*+] +)?(?i:(?:see|read|follow):? +)?"
    r"(?:(?:@(?=\S*[./]|README)\S+|(?:\./)?(?:AGENTS|CLAUDE|GEMINI)\.md\.?)(?:[ \t]+|$))+$"
)


@dataclass
class NoteDraft(Draft):
    """`folder` gives it its project. `former_key` is the key that earlier releases gave it."""

    folder: Path | None = None
    former_key: Sequence[str] = ()


class Section(NamedTuple):
    """`headings` runs from the outermost to its own."""

    headings: tuple[str, ...]
    text: str

    @property
    def citation(self) -> Citation:
        return Citation.of(self.headings[-1] if self.headings else "top", self.text.encode())

    @property
    def says_something(self) -> bool:
        return bool(_INCLUDE.sub("", _COMMENT.sub("", self.text)).strip("-*_ \t\n"))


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
    start, comment_end = 0, 0
    for line in (*body.split("\n"), None):
        if line and not fence and start >= comment_end >= 0 and line.lstrip().startswith("<!--"):
            comment_end = body.find("-->", start)
        found = _LINE.match(line or "") if start >= comment_end else None
        start += len(line or "") + 1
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
) -> NoteDraft:
    evidence = [Evidence("E1", [section.citation], section.text)]
    name = section.headings[-1] if section.headings else key[-1].removesuffix(".md")
    return NoteDraft(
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


def _by_heading(path: Path, body: str, key: list[str], **fields: Value) -> Iterator[NoteDraft]:
    met: Counter[tuple[str, ...]] = Counter()
    for section in sections(body):
        met[section.headings] += 1
        title = ": ".join(section.headings[1:][-2:] or section.headings) or path.name
        if section.says_something:
            place = str(met[section.headings])
            yield _draft(path, [place, *key], section, title, "context", **fields)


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
            yield from one(file, parts) if whole(parts).says_something else ()


def markdown(path: Path, skipped: Skipped) -> Iterator[Draft]:
    def one(file: Path, parts: Parts) -> Iterator[Draft]:
        top, project = projects.top(file.parent), projects.of(file.parent)
        name = (
            file.resolve().relative_to(top).as_posix()
            if top and project and not file.is_symlink()
            else file.name
        )
        for draft in _by_heading(file, parts.body, [project, name], **projects.fields(project)):
            if project.startswith(projects.NO_REMOTE):
                draft.former_key = [draft.key[0], "", file.name, *draft.key[3:]]
            yield draft

    known = (path / name for name in ("GEMINI.md", "CLAUDE.md", "AGENTS.md"))
    # One is often a link to another.
    files = {file.resolve(): file for file in known if file.is_file()}
    return _each(path, files.values(), skipped, one)


def _claude_drafts(file: Path, parts: Parts) -> Iterator[NoteDraft]:
    if file.name == "MEMORY.md":
        yield from _by_heading(file, without_index(parts.body), [file.name])
    else:
        kind = parts.scalar("type") or words(dig(parts.block.fields, "metadata", "type"))
        title = parts.scalar("name") or trace.title(parts, file.name)
        draft = _draft(
            file, [file.name], whole(parts), title, _CLAUDE_TYPES.get(kind.lower(), "note")
        )
        yield replace(draft, body=f"{parts.scalar('description')}\n\n{draft.body}")


def claude_memory(path: Path, skipped: Skipped) -> Iterator[Draft]:
    folder_of = cache(memory_folders.of_claude)

    def one(file: Path, parts: Parts) -> Iterator[Draft]:
        memory = Path(os.path.abspath(file.parent))
        for draft in _claude_drafts(file, parts):
            if folder := folder_of(memory):
                # Two projects often have files of one name.
                draft.former_key, draft.key = draft.key, [memory.parent.name, *draft.key]
                draft.folder = folder
            yield draft

    within = [
        *path.glob("memory/*.md"),
        *path.glob("*/memory/*.md"),
        *path.glob("projects/*/memory/*.md"),
    ]
    return _each(path, within or path.glob("*.md"), skipped, one)


def _task_groups(body: str) -> Iterator[tuple[Section, Path | None]]:
    """Each section of Codex's MEMORY.md, with the folder that its task group applies to."""
    group, folder = None, None
    for section in sections(body):
        if len(section.headings) <= 1 or section.headings[0] != group:
            group, folder = (
                next(iter(section.headings), None),
                memory_folders.of_codex(section.text),
            )
        yield section, folder


def codex_memory(path: Path, skipped: Skipped) -> Iterator[Draft]:
    # A skill names no folder, but the task groups that use it name the skill. They are read first.
    skill_folders: dict[str, set[Path | None]] = defaultdict(set)

    def one(file: Path, parts: Parts) -> Iterator[Draft]:
        if file.name == "MEMORY.md":
            for section, folder in _task_groups(parts.body):
                for skill in re.findall(r"skills/([\w.-]+)/SKILL\.md", section.text):
                    skill_folders[skill].add(folder)
                types = (_CODEX_TYPES.get(heading.lower()) for heading in section.headings)
                if (type := next(filter(None, types), "")) and section.says_something:
                    group = section.headings[0].removeprefix("Task Group:").strip()
                    title, tags = (
                        f"{section.headings[-1]}: {group}",
                        ["gotcha"] * (type == "observation"),
                    )
                    draft = _draft(file, [file.name], section, title, type, tags=tags)
                    yield replace(draft, folder=folder)
        elif file.name == "SKILL.md":
            name, when = file.parent.name, parts.scalar("description")
            title, used_in = parts.scalar("name") or name, skill_folders[name]
            draft = _draft(file, [name], whole(parts), title, "skill", when=when)
            yield replace(draft, folder=next(iter(used_in)) if len(used_in) == 1 else None)
        elif file.name == "memory_summary.md":
            for draft in _by_heading(file, parts.body, [file.name]):
                # Its index is headed by folder.
                headings = "\n".join(f"cwd: {heading}" for heading in draft.key[2:])
                yield replace(draft, folder=memory_folders.of_codex(headings))
        elif file.name != "raw_memories.md":
            title = trace.title(parts, file.name)
            draft = _draft(file, [file.name], whole(parts), title, "observation")
            yield replace(draft, folder=memory_folders.of_codex(parts.body))

    root = path / "memories" if (path / "memories").is_dir() else path
    patterns = "MEMORY.md", "memory_summary.md", "rollout_summaries/*.md", "skills/*/SKILL.md"
    return _each(path, (file for pattern in patterns for file in root.glob(pattern)), skipped, one)
