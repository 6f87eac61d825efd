"""Cut the sides of a divergence into clashes, and join one choice for each into a text."""

from collections.abc import Sequence
from typing import NamedTuple

from noema_node.model.errors import NoemaError
from noema_node.model.merge.rule2 import diff, keys, words
from noema_node.model.text import frontmatter


class Stretch(NamedTuple):
    """What each side has in one place. Where they agree, there is one text."""

    texts: list[str]
    in_frontmatter: bool = False

    @property
    def is_clash(self) -> bool:
        return len(self.texts) > 1


def _lines(text: str) -> list[str]:
    """The last one too, if it has no line break."""
    return [*words.lines(text), *filter(None, [text.rpartition("\n")[2]])]


def stretches(sides: Sequence[str]) -> list[Stretch]:
    first, *others = map(_lines, sides)
    runs = [[*diff.differing_runs(first, other)] for other in others]
    spans: list[tuple[int, int]] = []
    for start, end, _, _ in sorted(run for side in runs for run in side):
        if spans and start <= spans[-1][1]:
            start, end = spans[-1][0], max(end, spans.pop()[1])
        spans.append((start, end))
    head, found, done = len(words.lines(frontmatter.split(sides[0]).head)), [], 0
    for start, end in spans:
        versions = [first[start:end]]
        for other, side in zip(others, runs, strict=True):
            before = sum((m - k) - (j - i) for i, j, k, m in side if i < start)
            through = sum((m - k) - (j - i) for i, j, k, m in side if i <= end)
            versions.append(other[start + before : end + through])
        if start < head and all(keys.is_stamp(line) for lines in versions for line in lines):
            continue
        found.append(Stretch(["".join(first[done:start])]))
        found.append(Stretch([*map("".join, versions)], start < head))
        done = end
    return [*found, Stretch(["".join(first[done:])])]


def settled(sides: Sequence[str], choices: Sequence[Sequence[int] | str]) -> str:
    """A choice is the numbers of the sides to keep, or a text to put in their place."""
    parts, left = stretches(sides), [*choices]
    if len(left) != sum(part.is_clash for part in parts):
        raise NoemaError("Nothing was resolved. Make one choice for each clash.")
    text, newline = "", frontmatter.newline(sides[0])
    for part in parts:
        choice = left.pop(0) if part.is_clash else [0]
        if isinstance(choice, str):
            choice += "\n" * bool(choice and choice[-1] != "\n" and part.texts[0].endswith("\n"))
            kept = [choice.replace("\r\n", "\n").replace("\n", newline)]
        elif not choice or not all(0 <= side < len(part.texts) for side in choice):
            raise NoemaError("Nothing was resolved. A choice names a side that does not exist.")
        else:
            one, *more = dict.fromkeys(part.texts[side] for side in choice)
            kept = [one, *(other.removeprefix(frontmatter.BOM) for other in more)]
        if part.in_frontmatter and len(kept) > 1:
            raise NoemaError("Nothing was resolved. A property cannot keep both of its values.")
        for piece in filter(None, kept):
            text += newline * (text[-1:] not in ("", "\n", "\r")) + piece
    return text
