"""Pair new files with the missing ones that they resemble, without comparing each with each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from noema_node.model import names

_ALIKE = 0.5
_ALL_PAIRS = 400
# A line or a name that more files share than this says little about which of them is meant.
_TELLING = 5
_CANDIDATES = 4


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").splitlines(keepends=True)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _shared(one: list[str], other: list[str]) -> float:
    """The share of the longer text that is in pieces which both have."""
    both = sum(len(piece) * times for piece, times in (Counter(one) & Counter(other)).items())
    return both / max(1, sum(map(len, one)), sum(map(len, other)))


def _endings(path: str) -> list[str]:
    """The file's name, alone and under each of its folders."""
    return [path[len(folder) :] for folder in names.folders_above(path)]


def _candidates(new: Mapping[str, str], old: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if len(new) * len(old) <= _ALL_PAIRS:
        yield from ((path, other) for path in new for other in old)
        return
    having = defaultdict(list)
    for path, text in old.items():
        for clue in {*_lines(text), *_endings(path)}:
            having[clue].append(path)
    for path, text in new.items():
        for clues in (set(_lines(text)), _endings(path)):
            votes = Counter[str]()
            for clue in clues:
                if len(others := having.get(clue, [])) <= _TELLING:
                    votes.update(dict.fromkeys(others, len(clue)))
            yield from ((path, other) for other, _ in votes.most_common(_CANDIDATES))


def alike(new: Mapping[str, str], old: Mapping[str, str]) -> list[tuple[str, str]]:
    """Pairs of a new and an old path, the most alike first. Both tables give texts by path.

    Files share half their lines. With the same name, half their words are enough, since an editor
    that renames a folder may rewrite a link in every line.
    """
    scored = []
    for path, other in set(_candidates(new, old)):
        share = _shared(_lines(new[path]), _lines(old[other]))
        same_name = names.stem(path) == names.stem(other)
        if same_name and names.is_note(path):
            share = max(share, _shared(_words(new[path]), _words(old[other])))
        if share >= _ALIKE:
            shared_ending = len({*_endings(path)} & {*_endings(other)})
            scored.append((-shared_ending, -share, path, other))
    return [(path, other) for *_, path, other in sorted(scored)]
