"""What a trace's text means: its title, type, tags and body."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from noema_node import lazy
from noema_node.model import clock, limits, names
from noema_node.model.text import frontmatter, markdown
from noema_node.model.text.frontmatter import Parts

TYPES = (
    "fact",
    "decision",
    "preference",
    "context",
    "skill",
    "intent",
    "observation",
    "note",
    "divergence",
)
TIERS = ("short", "mid", "long")
SENSITIVITIES = ("public", "internal", "confidential", "restricted")
MACHINE_SOURCES = ("agent", "distillation", "import", "claim", "worker")
STATUSES = ("pending", "rejected", "quarantined")
LIST_KEYS = frozenset({"tags", "aliases", "derived_from", "supersedes", "files"})

_PLACEHOLDER = lazy.pattern(r"\{\{[^{}\n]*\}\}|<%(?:(?!<%|%>).){0,2000}%>", re.S)
_LOOSE_LEVEL = lazy.pattern(r"""\bsensitivity[ \t]*:[ \t"']*(\w+)""")
_LOOSE_READERS = lazy.pattern(r"(?m)^\W*agents\W*:")
_LEADING_BREAK = lazy.pattern(r"\A(?:\r\n?|\n)")


@dataclass(frozen=True, slots=True)
class Doc:
    """One state of a trace: its area, its path within that area, and its whole file."""

    area: str
    path: str
    text: str


def as_list(key: str, value: Any) -> list[str]:
    """Read a list as people write one: as YAML, with commas, or for tags as `#a #b`."""
    if isinstance(value, str):
        value = re.split(r",|\s+(?=#)" if key == "tags" else ",", value.strip("[]"))
    items = (item.strip() for item in value or () if isinstance(item, str))
    if key == "tags":
        items = (item.lstrip("#") for item in items)
    return list(dict.fromkeys(filter(None, items)))


def listed(parts: Parts, key: str) -> list[str]:
    value = parts.block.fields.get(key)
    return as_list(key, value) if value else []


def choice(parts: Parts, key: str, choices: tuple[str, ...], default: str) -> str:
    value = parts.scalar(key).strip().lower()
    return value if value in choices else default


def _broken_frontmatter(parts: Parts) -> str:
    if parts.block.problem or (not parts.close and parts.body.lstrip().startswith("---")):
        return (parts.block.text or parts.body)[: limits.FRONTMATTER_BYTES].lower()
    return ""


def sensitivity(parts: Parts) -> str:
    """A level that is misspelt counts as the highest: a typo must not publish a trace."""
    if broken := _broken_frontmatter(parts):
        found = _LOOSE_LEVEL.findall(broken)
        levels = [level if level in SENSITIVITIES else "restricted" for level in found]
        return max(["internal", *levels], key=SENSITIVITIES.index)
    stated = parts.block.fields.get("sensitivity")
    return choice(parts, "sensitivity", SENSITIVITIES, "restricted" if stated else "internal")


def readers(*versions: Parts) -> frozenset[str] | None:
    """The agents that all these versions let read them, by `agents`. None means any.

    A value that cannot be read names nobody: a typo must not publish a trace.
    """
    stated = []
    for parts in versions:
        if broken := _broken_frontmatter(parts):
            stated += [frozenset[str]()] if _LOOSE_READERS.search(broken) else []
        elif (value := parts.block.fields.get("agents")) or value == []:
            listed = [] if isinstance(value, dict) else as_list("agents", value)
            stated.append(frozenset(name.lower() for name in listed))
    return frozenset.intersection(*stated) if stated else None


def opens(old: Parts, new: Parts) -> bool:
    """Whether an agent could read the new version that could not read the old one."""
    is_lowered = not within(sensitivity(old), sensitivity(new))
    return is_lowered or readers(old, new) != readers(new)


def status(parts: Parts) -> str:
    return choice(parts, "status", STATUSES, "")


def within(level: str, ceiling: str) -> bool:
    return SENSITIVITIES.index(level) <= SENSITIVITIES.index(ceiling)


def is_approved(parts: Parts) -> bool:
    """Whether a person wrote or accepted it. People use `source` too, for a book or a URL."""
    machine = parts.scalar("source").partition(":")[0] in MACHINE_SOURCES
    return not machine or parts.scalar("reviewed").lower() == "true"


def locker(parts: Parts) -> str:
    """The name of the cortex that a file says has locked it. Only that cortex's event binds."""
    if parts.scalar("source_locked").lower() != "true":
        return ""
    return parts.scalar("locked_by") or parts.scalar("origin")


def time_of(parts: Parts, key: str) -> int | None:
    value = parts.scalar(key)
    return clock.parse(value, end_of_day=key == "valid_until") if value else None


def title(parts: Parts, path: str) -> str:
    """Its `title`, else a `#` heading that opens it, else its file's name."""
    for stated in (parts.scalar("title"), markdown.opening_heading(parts.body)):
        if stated.strip() and not _PLACEHOLDER.fullmatch(stated.strip()):
            return stated
    return names.stem(path)


def is_template(parts: Parts) -> bool:
    """Whether its frontmatter has placeholders such as `{{date}}`, and is sound without them."""
    filled, count = _PLACEHOLDER.subn("x", parts.block.text)
    return bool(count) and not ((block := frontmatter.read_block(filled)) and block.problem)


def tags(parts: Parts) -> set[str]:
    """Those in the frontmatter and the body, case-folded. `area/kiln` also gives `area`."""
    found = {names.fold_case(tag) for tag in (*listed(parts, "tags"), *markdown.tags(parts.body))}
    return found.union(*map(names.folders_above, found)) - {""}


def body(parts: Parts) -> str:
    """The text after the frontmatter and the one blank line that sets it off."""
    return _LEADING_BREAK.sub("", parts.body) if parts.close else parts.body


def with_body(text: str, new: str) -> str:
    parts = frontmatter.split(text)
    end = frontmatter.newline(text)
    if not parts.close:
        return parts.open + new
    gap = parts.body[: len(parts.body) - len(body(parts))]
    if not gap and (not parts.body or _LEADING_BREAK.match(new)):
        gap = end
    return parts.head + ("" if parts.close[-1] in "\r\n" else end) + gap + new


def appended(text: str, content: str) -> str:
    """Add lines at the end, with the file's own line ending."""
    end = frontmatter.newline(text)
    lines = re.sub(r"\r?\n", end, content.rstrip("\r\n")) + end
    joined = not text.removeprefix(frontmatter.BOM) or text[-1] in "\r\n"
    return text + ("" if joined else end) + lines


def touched(text: str, now: int) -> str:
    """Move `updated` on, in a file that has that key."""
    if "updated" not in frontmatter.split(text).block.spans:
        return text
    return frontmatter.patch(text, {"updated": clock.to_iso(now)})


def with_frontmatter_restored(text: str, before: str, trace_id: str, origin: str) -> str:
    """Give back the frontmatter that an editor stripped from a trace that `origin` created."""
    old, new = frontmatter.split(before), frontmatter.split(text)
    if new.close or new.warning or old.scalar("id") != trace_id or old.scalar("origin") != origin:
        return text
    return with_body(before, _LEADING_BREAK.sub("", new.body))


def new_text(fields: Mapping[str, frontmatter.Value], content: str) -> str:
    return frontmatter.render({key: value for key, value in fields.items() if value}, content)


def decoded(data: bytes) -> str | None:
    """A file's text, or None if it is not UTF-8."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    # UTF-16 without a BOM decodes too, with a NUL beside each Latin letter.
    return None if text.count("\0") * 4 > len(text) else text


def action(was: str, area: str) -> str:
    """Name a change by the areas before and after it. A new trace was in none."""
    if not was or was == area:
        return "update" if was else "create"
    if "trash" in (was, area):
        return "trash" if area == "trash" else "recover"
    return "archive" if area == "archive" else "unarchive"
