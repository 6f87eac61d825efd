"""The divergence trace. Its bytes come from the heads alone, so every node writes the same file."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator

from noema_node import lazy
from noema_node.model import clock, names
from noema_node.model.log.event import Event
from noema_node.model.log.history import History
from noema_node.model.merge.fold import rule_of, version_name
from noema_node.model.merge.rule1 import diff3
from noema_node.model.merge.state import Clash, State
from noema_node.model.text import frontmatter, markdown, trace
from noema_node.model.text.trace import Doc

_SIMPLE_NAME = lazy.pattern(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_DIFF_LINES = 200
_CONTEXT_CHARS = 40
_BLOCK = lazy.pattern(r"^(## Version from .*)$|^(```+)(\w*)\n((?s:.*?))\n\2$", re.M)
_HEADING = lazy.pattern(r"(?:^|(?<=\r))#{1,6}[ \t]+([^\r\n]+)", re.M)


def id_for(trace_id: str) -> str:
    return names.DIVERGENCE + trace_id


def render(history: History, trace_id: str, state: State) -> Doc:
    assert state.doc is not None
    heads = (*state.shown, *state.diverged)
    versions = sorted(map(history.version, heads), key=lambda v: v.rank, reverse=True)
    texts = {v.event.hash: doc.text for v in versions if (doc := history.doc(v.event.hash))}
    events = [v.event for v in versions if v.event.hash in texts]
    events.sort(key=lambda event: event.hash in state.diverged)
    label = _labels(events)
    parts = frontmatter.split(state.doc.text)
    title = " ".join(_title(parts, state.doc.path).split())[:200]
    is_whole = rule_of(history, heads) == 1
    choices = [f"--accept {label[event.hash]}" for event in events]
    choices += ["--union"] * (not is_whole) + ["--keep-both", "--edit"]
    body = [
        f"# Divergence: {title}",
        *(_whole_versions(state, events, texts) if is_whole else _clashes(state, events)),
        _fenced("".join(f"noema resolve {trace_id} {choice}\n" for choice in choices), "sh"),
        "Noema writes this file, and removes it everywhere once the trace is resolved. Editing or\n"
        f"deleting it settles nothing. Its version, for `--base`, is `{version_name(heads)}`.\n",
    ]
    levels = [trace.sensitivity(frontmatter.split(text)) for text in texts.values()]
    level = max(levels, key=trace.SENSITIVITIES.index)
    fields: dict[str, frontmatter.Value] = {
        "id": id_for(trace_id),
        "title": f"Divergence: {title}",
        "type": "divergence",
        "tags": ["divergence", "needs-resolution"],
        "derived_from": [trace_id],
        "project": parts.scalar("project"),
        "sensitivity": "" if level == "internal" else level,
        "created": clock.to_iso(versions[0].event.time),
        "updated": clock.to_iso(versions[0].event.time),
    }
    area = "trash" if state.doc.area == "trash" else "active"
    return Doc(area, f"{id_for(trace_id)}.md", trace.new_text(fields, "\n\n".join(body)))


def _whole_versions(state: State, events: list[Event], texts: dict[str, str]) -> Iterator[str]:
    """Rule 1's layout, which is frozen with it."""
    assert state.doc is not None
    label = _labels(events)
    shown = " and ".join(label[e.hash] for e in events if e.hash in state.shown)
    yield (
        f"This trace was changed in {len(events)} places at once, and the changes do not merge.\n"
        f"It now shows the version from {shown}. Nothing is lost: every version is below."
    )
    yield "## What differs"
    for hash in state.diverged:
        yield f"`-` is from {shown}, and `+` is from {label[hash]}."
        yield _fenced(_differences(state.doc.text, texts[hash]), "diff")
    for event in events:
        vclock = json.dumps(event.fields.get("vclock"), sort_keys=True)
        yield f"## Version from {label[event.hash]}" + " (shown)" * (event.hash in state.shown)
        yield f"{_written(event)}\n- Vector clock: `{vclock}`"
        yield _fenced(texts[event.hash], "markdown")
    yield "## Settle it"
    yield (
        "Run one of these on any node. `--keep-both` makes each version a trace of its own, and\n"
        "`--edit` opens them together in your editor."
    )


def _clashes(state: State, events: list[Event]) -> Iterator[str]:
    """Rule 2's layout, which has only the lines that clash."""
    assert state.doc is not None
    label = _labels(events)
    shown = " and ".join(label[e.hash] for e in events if e.hash in state.shown)
    waiting = [event for event in events if event.hash in state.diverged]
    numbered = enumerate(state.doc.text.split("\n"), 1)
    headings = [(number, line) for number, line in numbered if _HEADING.match(line)]
    yield (
        f"This trace was changed in {len(events)} places at once, and some of the changes clash.\n"
        f"There it shows the text from {shown}. Nothing is lost: what it does not show is below."
    )
    yield "## What differs"
    for event in waiting:
        yield f"`-` is from {shown}, and `+` is from {label[event.hash]}."
        own = [clash for clash in state.clashes if clash.head == event.hash]
        lines = [
            line for c in own[:_DIFF_LINES] for line in _in_short(c, _heading(headings, c.line))
        ]
        yield _fenced(_limited(lines) or "Both sides changed the same lines.", "diff")
    for event in waiting:
        texts = [c.waiting for c in state.clashes if c.head == event.hash and c.waiting.strip()]
        yield f"## Version from {label[event.hash]}"
        yield _written(event)
        yield from [_fenced("\n".join(texts), "markdown")] if texts else ["It has no text there."]
    yield "## Settle it"
    yield (
        "Run one of these on any node. `--union` keeps both sides in the one trace, `--keep-both`\n"
        "makes each version a trace of its own, and `--edit` opens them together in your editor."
    )


def _heading(headings: list[tuple[int, str]], line: int) -> str:
    """The last one above a line, after a space."""
    above = bisect_left(headings, (line, ""))
    return " " + headings[above - 1][1].strip()[:_CONTEXT_CHARS] if above else ""


def _in_short(clash: Clash, heading: str) -> list[str]:
    """A long line is cut to what differs in it, and a few words on each side."""
    old, new = (text.split("\n")[:-1] for text in (clash.shown, clash.waiting))
    if len(old) == len(new) == 1:
        for _ in ("start", "end"):
            same = next(
                (n for n, (a, b) in enumerate(zip(*old, *new, strict=False)) if a != b), None
            )
            cut = (min(len(*old), len(*new)) if same is None else same) - _CONTEXT_CHARS
            old, new = ([("…" + line[cut:] if cut > 1 else line)[::-1]] for line in (*old, *new))
    return [f"@@ line {clash.line} @@{heading}", *(f"- {x}" for x in old), *(f"+ {x}" for x in new)]


def _written(event: Event) -> str:
    return f"- Written: {clock.to_iso(event.time)}\n- Version: `{event.hash[:12]}`"


def _title(parts: frontmatter.Parts, path: str) -> str:
    """Any first heading counts here, as in format 1, whose nodes write these same bytes."""
    if parts.scalar("title").strip():
        return parts.scalar("title")
    heading = _HEADING.search(markdown.without_fences(parts.body))
    return (heading and heading[1].strip().rstrip("#").strip()) or names.stem(path)


def _labels(events: list[Event]) -> dict[str, str]:
    """What `--accept` takes: the origin if it is unique and safe in a shell, else the version."""
    origins = [event.origin for event in events]
    return {
        e.hash: e.origin
        if origins.count(e.origin) == 1 and _SIMPLE_NAME.fullmatch(e.origin)
        else e.hash[:12]
        for e in events
    }


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def _differences(shown: str, other: str) -> str:
    old, new = (
        text.replace("\r\n", "\n").removesuffix("\n").split("\n") for text in (shown, other)
    )
    out = []
    for start, end, added in diff3.hunks(old, new):
        if not all(line.startswith("updated:") for line in old[start:end] + added):
            out.append(f"@@ line {start + 1} @@")
            out += [f"- {line}" for line in old[start:end]] + [f"+ {line}" for line in added]
    return _limited(out)


def _limited(lines: list[str]) -> str:
    more = [f"@@ and {len(lines) - _DIFF_LINES} more lines @@"] * (len(lines) > _DIFF_LINES)
    return "\n".join(lines[:_DIFF_LINES] + more)


def waiting_text(body: str) -> str:
    """What a divergence file has that its trace does not show, without Noema's own words."""
    found, heading = [], ""
    for block in _BLOCK.finditer(body):
        heading = block[1] or heading
        if block[3] == "markdown" and not heading.endswith(" (shown)"):
            found.append(block[4])
    return "\n\n".join(found)


def version_in(text: str) -> str:
    """The version that a divergence file says it shows."""
    found = re.search(r"`([0-9a-f+]+)`\.\n\Z", text)
    return found[1] if found else ""
