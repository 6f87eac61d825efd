"""Three-way merge of whole files: frontmatter by key, the body by line. Part of the format."""

import re
from typing import NamedTuple, TypeVar

from noema_node.model.errors import NoemaError
from noema_node.model.merge.rule1 import diff3
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import BOM, Parts
from noema_node.model.text.frontmatter_block import Block

T = TypeVar("T")

# Two nodes that create one note apart differ in these, and nobody's words are in them.
_PROVENANCE = frozenset({"created", "origin", "author"})
_COMMENTS_ABOVE = "\n"
_COMMENT = re.compile(r"(?<=\s)# .*")
_BARE_ITEM = re.compile(r"(?:[\[,] *|- +)(-?[A-Za-z0-9_.+][A-Za-z0-9_.+:/-]*)(?= *[],\n])")


class _Plain(NamedTuple):
    """A text with what editors change unasked taken out, and a record of what that was."""

    text: str
    bom: bool
    crlf: bool
    unended: bool


def pick(base: T, newer: T, older: T) -> T:
    """The side that changed; the newer if both did."""
    return older if newer == base else newer


def _plain(text: str) -> _Plain:
    bare = text.removeprefix(BOM)
    crlf = 0 < bare.count("\r\n") == bare.count("\n")
    bare = bare.replace("\r\n", "\n") if crlf else bare
    unended = bool(bare) and not bare.endswith("\n")
    return _Plain(bare + "\n" * unended, text.startswith(BOM), crlf, unended)


def equal(one: str, other: str) -> bool:
    """Whether two texts differ at most in `updated`, a BOM and line endings."""
    return one == other or _essence(one) == _essence(other)


def _essence(text: str) -> tuple[str, str, str]:
    parts = frontmatter.split(_plain(text).text)
    block, span = parts.block.text, parts.block.spans.get("updated")
    if span:
        block = block[: span.key_end] + block[span.value_end :]
    return parts.open, block, parts.body


def merge(base: str, newer: str, older: str) -> str | None:
    if older in (base, newer):
        return newer
    if newer == base:
        return older
    old, a, b = _plain(base), _plain(newer), _plain(older)
    parts = [frontmatter.split(side.text) for side in (old, a, b)]
    head = _merge_heads(*parts, related=True)
    body = diff3.merge(*(part.body for part in parts))
    if head is None or body is None:
        return None
    text = head + body
    if pick(old.unended, a.unended, b.unended):
        text = text.removesuffix("\n")
    if pick(old.crlf, a.crlf, b.crlf):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    return BOM * pick(old.bom, a.bom, b.bom) + text


def merge_unrelated(newer: str, older: str) -> str | None:
    """Merge texts that have no base: the bodies must be equal, and the keys are pooled."""
    if equal(newer, older):
        return newer
    a, b = (frontmatter.split(_plain(text).text) for text in (newer, older))
    if trace.body(a) != trace.body(b):
        return None
    head = _merge_heads(frontmatter.split(""), a, b, related=False)
    return None if head is None else head + (a if a.close else b).body


def _merge_heads(base: Parts, a: Parts, b: Parts, *, related: bool) -> str | None:
    if b.head in (base.head, a.head):
        return a.head
    if a.head == base.head:
        return b.head
    if not (a.close and b.close) or any(p.block.fields and not p.block.spans for p in (base, a, b)):
        return diff3.merge(base.head, a.head, b.head) if base.close else None
    old, ours, theirs = (_entries(part.block) for part in (base, a, b))
    text = ""
    for key in ours | theirs:
        was, mine, other = old.get(key, ""), ours.get(key, ""), theirs.get(key, "")
        if was in (mine, other) or mine == other:
            text += pick(was, mine, other)
        elif key == "updated":
            later = (trace.time_of(a, key) or 0) >= (trace.time_of(b, key) or 0)
            text += mine if later else other
        elif key == "tier":
            rank = [
                trace.TIERS.index(trace.choice(side, key, trace.TIERS, "short")) for side in (a, b)
            ]
            text += mine if rank[0] >= rank[1] else other
        elif not related and key in _PROVENANCE:
            text += other
        elif (entry := _merge_entry(key, was, mine, other)) is not None:
            text += entry
        else:
            return None
    block = frontmatter.read_block(text)
    return None if block is None or block.problem else a.open + text + a.close


def _entries(block: Block) -> dict[str, str]:
    """Each key's lines, with the comments that follow them."""
    starts = [0, *(span.start for span in block.spans.values()), len(block.text)]
    keys = [_COMMENTS_ABOVE, *block.spans]
    return {key: block.text[starts[i] : starts[i + 1]] for i, key in enumerate(keys)}


def _merge_entry(key: str, base: str, newer: str, older: str) -> str | None:
    """Merge a key that both sides changed: a list as a set, anything else by line."""
    blocks = [frontmatter.read_block(entry) or Block() for entry in (base, newer, older)]
    values = [block.fields.get(key) or [] for block in blocks]
    if key in trace.LIST_KEYS:
        values = [trace.as_list(key, v) if isinstance(v, str) else v for v in values]
    flat = all(isinstance(v, list) and all(isinstance(i, str) for i in v) for v in values)
    # The list is rewritten within the newer entry, which would drop a comment new in the older.
    commented = any(c not in base and c not in newer for c in _COMMENT.findall(older))
    # A list that repeats an item is no set.
    if not flat or commented or any(len(set(items)) < len(items) for items in values):
        return diff3.merge(base, newer, older) if base else None
    was, mine, other = map(set, values)
    gone = (was - mine) | (was - other)
    bare = set(_BARE_ITEM.findall(newer + older))
    kept = (item for item in dict.fromkeys(values[2] + values[1]) if item not in gone)
    items = [frontmatter.Bare(item) if item in bare else item for item in kept]
    try:
        return frontmatter.patch_block(blocks[1] if newer else blocks[2], key, items, "\n").text
    except NoemaError:
        return None
