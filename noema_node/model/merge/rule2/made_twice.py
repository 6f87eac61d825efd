"""Guess how notes are related that have one id and no common history.

They may be copies of one folder, a daily note begun on two machines, or two notes that merely
began under the same name.
"""

import re
from collections.abc import Sequence

from noema_node.model.merge.rule2 import diff, stretches, words
from noema_node.model.merge.rule2.snapshot import Snapshot
from noema_node.model.merge.rule2.weave import Weave
from noema_node.model.merge.rule2.words import HEADING, PLACEHOLDER, WORD

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR, _NUMBER = "(?:19|20)[0-9]{2}", "[0-3]?[0-9](?:st|nd|rd|th)?"
_SEPARATOR = "[-_./, \u5e74\u6708]{1,2}"
_DATED = re.compile(
    f"(?<![0-9])(?:{_YEAR}{_SEPARATOR}(?:[wq]?[0-9]{{1,2}}|{_MONTH})(?![0-9])"
    f"|(?:{_NUMBER}|{_MONTH}){_SEPARATOR}(?:{_NUMBER}|{_MONTH}){_SEPARATOR}{_YEAR}"
    f"|{_YEAR}[01][0-9][0-3][0-9])",
    re.I | re.A,
)
_TICK = re.compile(r"(?<=[-*+] \[)[xX](?=\])")
_LABEL = re.compile(r"[^:]{1,60}:[*_]{0,2}[ \t]*\n")
_MOST_LINES = 50


def is_periodic(path: str) -> bool:
    """Whether a file is named for a day, a week or a month, perhaps with one more word."""
    stem = path.removesuffix(".md")
    found = [*_DATED.finditer(stem)]
    rest = stem[found[-1].end() :] if found else "/"
    return (
        re.fullmatch(
            "(?i)[^a-z/]*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)?[^a-z/]*|(?:/[0-9]{1,2})+"
            "|[^a-z/]*[ ,_][^ /]+",
            rest,
            re.A,
        )
        is not None
    )


def common_body(bodies: Sequence[str]) -> str:
    """The template that these could all have been filled in from."""
    common = words.lines(bodies[0])
    for body in bodies[1:]:
        other, kept, done = words.lines(body), [], 0
        for i, j, k, m in diff.changed_lines(common, other):
            kept += common[done:i] + _unfilled(common[i:j], other[k:m])
            done = j
        common = kept + common[done:]
    return "".join(common)


def _unfilled(ours: list[str], theirs: list[str]) -> list[str]:
    """Lines such as `Mood:` or an open checkbox, which one side has and the other filled in."""
    found, theirs = [], theirs[:_MOST_LINES]
    for mine in ours[:_MOST_LINES]:
        for number, other in enumerate(theirs):
            short, long = sorted((mine, other), key=lambda line: (len(line), line))
            is_open = _LABEL.fullmatch(short) or PLACEHOLDER.fullmatch(short)
            if (is_open and len(short) > 2 and long.startswith(short[:-1])) or _TICK.sub(
                " ", long
            ) == short:
                found.append(short)
                theirs = theirs[number + 1 :]
                break
    return found


def _is_skeleton(body: str) -> bool:
    lines = (line for line in words.lines(body) if WORD.search(line))
    return all(HEADING.match(line) or _LABEL.fullmatch(line) for line in lines)


def may_pool(path: str, common: str, one: str, other: str) -> bool:
    """Whether two first versions make one note, with the lines of both.

    If not, they may be an old and a new copy, and pooling them would bring back what was replaced.
    """
    is_template = bool(WORD.search(common)) and _is_skeleton(common)
    return common in (one, other) or is_template or is_periodic(path)


def are_two_notes(weave: Weave, ours: Snapshot, theirs: Snapshot, first_path: str) -> bool:
    """Whether each was written on its own, and they now have different names."""
    paths = {ours.form.path, theirs.form.path}
    if len(paths) == 1 or not (ours.roots and theirs.roots) or ours.roots & theirs.roots:
        return False
    found = stretches.compare(weave, ours.view, theirs.view)
    mine, other = ("".join(s.text(kind) for s in found) for kind in stretches.ADDED)
    if mine == other or not (WORD.search(mine) and WORD.search(other)):
        return False
    return first_path not in paths or _is_skeleton("".join(s.before for s in found))
