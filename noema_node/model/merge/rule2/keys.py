"""Merge frontmatter key by key, by what each key means.

Each part of a block has a name: `/` is the whole, `/due` a key, `/book/year` a key within a key,
and `/tags/clay` an item of a set. History says which side changed a name since they last met.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter_block import Block

WHOLE = "/"

_SETS = re.compile(
    "tags?|alias(es)?|labels?|keywords?|topics?|categor(y|ies)|cssclass(es)?|projects|people"
    "|attendees|participants|links?|related|seealso|references|sources|derivedfrom|supersedes"
    "|files|evidence(from)?"
)
_LINK = re.compile(r"\[\[.+\]\]|https?://[^ ]+|#(?![0-9A-Fa-f]{3,8}$)[^ ]+")
_TIME = re.compile(r"(?:19|20)[0-9]{2}|[0-9]{9}|[0-9]:[0-9]{2}|[0-9][-/.][0-9]{1,2}[-/.][0-9]")
_MODIFIED = re.compile(
    "(date|time|last|file)*(modified|modification|mod|updated?|edited|changed)(at|on|date|time)*|mtime"
)
# What a template or Noema fills in when a note is begun. Nobody's words are in these.
_BEGUN = re.compile(
    "(date|time|file)*(created|creation)(at|on|date|time)*|ctime|date|time|u{0,2}id|origin|author"
)
_MOST_KEYS = 300
_TIERS = ("short", "mid", "long")
_COMMENT = re.compile(r"(?<=[ \t\n])# .*")
_BARE_ITEM = re.compile(r"(?:[\[,] *|- +)(-?[A-Za-z0-9_.+][A-Za-z0-9_.+:/-]*)(?= *[],\n])")
_OPENS_MAPPING = re.compile(r"[^\n]*:[ \t]*\n( +)[^ #\n-]")
# Under this key stands what comes before the first key.
_ABOVE = "\n"


def _entries(block: Block) -> dict[str, str]:
    """Each key's lines, with the comments that follow them."""
    starts = [0, *(span.start for span in block.spans.values()), len(block.text)]
    return {
        key: block.text[starts[n] : starts[n + 1]] for n, key in enumerate([_ABOVE, *block.spans])
    }


@lru_cache(maxsize=4)
def _top_entries(head: str) -> dict[str, str] | None:
    """None for a block that cannot be taken apart."""
    block = frontmatter.split(head).block
    is_whole = block.problem or (block.fields and not block.spans) or len(block.spans) > _MOST_KEYS
    return None if is_whole else _entries(block)


def _inner_entries(entry: str) -> dict[str, str] | None:
    if not _OPENS_MAPPING.match(entry):
        return None
    opening, _, rest = entry.partition("\n")
    block = frontmatter.read_block(rest)
    return (
        _entries(block) | {_ABOVE: opening + "\n"}
        if block and 0 < len(block.spans) <= _MOST_KEYS
        else None
    )


def _value(entry: str) -> Any:
    block = frontmatter.read_block(entry) or Block()
    return next(iter(block.fields.values()), "")


def _letters(key: str) -> str:
    return re.sub("[ _-]", "", key)


def _items(key: str, entry: str) -> list[str] | None:
    """The items of a list of labels or links, which has no order. None for any other value."""
    value, is_named = _value(entry) or [], _SETS.fullmatch(_letters(key))
    if isinstance(value, str) and key in ("tags", "aliases", "derived_from", "supersedes", "files"):
        value = trace.as_list(key, value)
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        return None
    return value if is_named or all(map(_LINK.fullmatch, value)) else None


def is_stamp(line: str) -> bool:
    """Whether a line of frontmatter only says when the note was last changed."""
    key, _, value = line.partition(":")
    is_time = _TIME.search(value) and len(re.findall("[0-9]+", value)) >= value.count(" ") / 2
    return bool(_MODIFIED.fullmatch(_letters(key.lower())) and is_time)


def is_filled_in_at_start(line: str) -> bool:
    return bool(_BEGUN.fullmatch(_letters(line.partition(":")[0].lower())))


def changed_names(old: str, new: str, *, is_first: bool) -> Iterator[str]:
    """A key that a note's first version leaves blank is no change: a template put it there."""
    if old != new:
        yield WHOLE
        was, now = _top_entries(old) or {}, _top_entries(new) or {}
        kept = {key: entry for key, entry in now.items() if not is_first or _value(entry)}
        yield from _changed_names("", was, kept)


def _changed_names(above: str, old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    for key in old | new:
        if (was := old.get(key, "")) != (now := new.get(key, "")):
            yield (name := f"{above}/{key}")
            items = {*(_items(key, was) or ())} ^ {*(_items(key, now) or ())}
            yield from (f"{name}/{item}" for item in items)
            yield from _changed_names(name, _inner_entries(was) or {}, _inner_entries(now) or {})


@dataclass
class KeyMerge:
    """`clashes` collects the names that keep our value, although theirs changed too."""

    we_changed: Callable[[str], bool]
    they_changed: Callable[[str], bool]
    is_made_twice: bool
    clashes: list[str] = field(default_factory=list)

    def heads(self, ours: str, theirs: str) -> str:
        if ours == theirs or not self.they_changed(WHOLE):
            return ours
        if not self.we_changed(WHOLE):
            return theirs
        mine, other = _top_entries(ours), _top_entries(theirs)
        if mine is not None and other is not None:
            text, fences = self._entries("", mine, other), frontmatter.split(ours or theirs)
            if (block := frontmatter.read_block(text)) and not block.problem:
                return fences.open + text + fences.close if text or (ours and theirs) else ""
        self.clashes = [""]
        return ours

    def _entries(self, above: str, ours: dict[str, str], theirs: dict[str, str]) -> str:
        merged = []
        for key in ours | theirs:
            name, mine, other = f"{above}/{key}", ours.get(key, ""), theirs.get(key, "")
            we, they = self.we_changed(name), self.they_changed(name)
            if mine == other or not (we and they):
                merged.append(other if they else mine if we else mine or other)
            elif (entry := self._changed_twice(name, key, mine, other)) is not None:
                merged.append(entry)
            else:
                self.clashes.append(name)
                merged.append(mine)
        return "".join(merged)

    def _changed_twice(self, name: str, key: str, ours: str, theirs: str) -> str | None:
        mine, other = _value(ours), _value(theirs)
        if ours and theirs and mine == other and not _COMMENT.search(theirs):
            return ours
        if isinstance(mine, str) and isinstance(other, str) and mine and other:
            if is_stamp(f"{key}:{mine}") and is_stamp(f"{key}:{other}"):
                # Where a stamp is not ISO 8601, ours is the later event and so the later stamp.
                times = clock.parse(mine), clock.parse(other)
                return theirs if times[0] and times[1] and times[0] < times[1] else ours
            if name == "/tier" and mine in _TIERS and other in _TIERS:
                return ours if _TIERS.index(mine) >= _TIERS.index(other) else theirs
            if self.is_made_twice and is_filled_in_at_start(key):
                return ours if mine <= other else theirs
        if (inner := _inner_entries(ours)) and (their_inner := _inner_entries(theirs)):
            return self._entries(name, inner, their_inner)
        return self._set(name, key, ours, theirs)

    def _set(self, name: str, key: str, ours: str, theirs: str) -> str | None:
        mine, other = _items(key, ours), _items(key, theirs)
        # The list is written again within our entry, which would drop a comment of theirs.
        if mine is None or other is None or any(c not in ours for c in _COMMENT.findall(theirs)):
            return None
        # An emptied key could have held anything, so only its name can say that it is a set.
        if not (mine and other) and not _SETS.fullmatch(_letters(key)):
            return None

        def stays(item: str) -> bool:
            we, they = self.we_changed(f"{name}/{item}"), self.they_changed(f"{name}/{item}")
            return (
                (item in we_have and (we or not they))
                or (item in they_have and (they or not we))
                or (item in we_have and item in they_have)
            )

        we_have, they_have, bare = {*mine}, {*other}, {*_BARE_ITEM.findall(ours + theirs)}
        kept = filter(stays, dict.fromkeys(other + mine))
        items = [frontmatter.Bare(item) if item in bare else item for item in kept]
        try:
            block = frontmatter.read_block(ours or theirs) or Block()
            return frontmatter.patch_block(block, key, items, "\n").text
        except NoemaError:
            return None
