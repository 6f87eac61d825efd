"""The divergence trace. Its bytes come from the heads alone, so every node writes the same file."""

import json
import re

from noema_node.model import clock, names
from noema_node.model.log.event import Event
from noema_node.model.log.history import History
from noema_node.model.merge import diff3
from noema_node.model.merge.fold import State, version_name
from noema_node.model.text import frontmatter, markdown, trace
from noema_node.model.text.trace import Doc

_SIMPLE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_DIFF_LINES = 200
_HEADING = re.compile(r"(?:^|(?<=\r))#{1,6}[ \t]+([^\r\n]+)", re.M)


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
    shown = " and ".join(label[e.hash] for e in events if e.hash in state.shown)
    parts = frontmatter.split(state.doc.text)
    title = " ".join(_title(parts, state.doc.path).split())[:200]

    body = [
        f"# Divergence: {title}",
        f"This trace was changed in {len(events)} places at once, and the changes do not merge.\n"
        f"It now shows the version from {shown}. Nothing is lost: every version is below.",
        "## What differs",
    ]
    for hash in state.diverged:
        body.append(f"`-` is from {shown}, and `+` is from {label[hash]}.")
        body.append(_fenced(_differences(state.doc.text, texts[hash]), "diff"))
    for event in events:
        vclock = json.dumps(event.fields.get("vclock"), sort_keys=True)
        body.append(
            f"## Version from {label[event.hash]}" + " (shown)" * (event.hash in state.shown)
        )
        body.append(
            f"- Written: {clock.to_iso(event.time)}\n"
            f"- Version: `{event.hash[:12]}`\n"
            f"- Vector clock: `{vclock}`"
        )
        body.append(_fenced(texts[event.hash], "markdown"))
    choices = [f"--accept {label[event.hash]}" for event in events] + ["--keep-both", "--edit"]
    body += [
        "## Settle it",
        "Run one of these on any node. `--keep-both` makes each version a trace of its own, and\n"
        "`--edit` opens them together in your editor.",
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
    if len(out) > _DIFF_LINES:
        out[_DIFF_LINES:] = [f"@@ and {len(out) - _DIFF_LINES} more lines @@"]
    return "\n".join(out)


def with_markers(versions: list[tuple[str, str]]) -> str:
    """Lay labelled texts over each other for an editor, with markers around what differs."""
    label, text = versions[0]
    for other_label, other in versions[1:]:
        old, new = (diff3.lines(t if t.endswith("\n") else t + "\n") for t in (text, other))
        for start, end, added in reversed(diff3.hunks(old, new)):
            if not all(line.startswith("updated:") for line in old[start:end] + added):
                opening, closing = f"<<<<<<< {label}\n", f">>>>>>> {other_label}\n"
                old[start:end] = [opening, *old[start:end], "=======\n", *added, closing]
        text = "".join(old)
    return text


def version_in(text: str) -> str:
    """The version that a divergence file says it shows."""
    found = re.search(r"`([0-9a-f+]+)`\.\n\Z", text)
    return found[1] if found else ""
