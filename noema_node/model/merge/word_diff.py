"""Compare two texts by word, for people to read."""

from collections.abc import Iterator

from noema_node.model.merge.rule2 import diff, words
from noema_node.model.results import Hunk

_CONTEXT_LINES = 2


def changes(old: str, new: str) -> Iterator[tuple[str, str]]:
    was, now, done = words.TOKEN.findall(old), words.TOKEN.findall(new), 0
    runs: list[tuple[int, int, int, int]] = []
    for i, j, k, m in diff.differing_runs(was, now):
        # A space that two changes have in common only makes them harder to read.
        if runs and not "".join(was[runs[-1][1] : i]).strip(" "):
            i, _, k, _ = runs.pop()
        runs.append((i, j, k, m))
    for i, j, k, m in runs:
        yield "same", "".join(was[done:i])
        yield "removed", "".join(was[i:j])
        yield "added", "".join(now[k:m])
        done = j
    yield "same", "".join(was[done:])


def hunks(old: str, new: str) -> list[Hunk]:
    """Each stretch of changed lines, with a few lines around it."""
    was, now = old.splitlines(keepends=True), new.splitlines(keepends=True)
    found: list[tuple[int, list[tuple[str, str]]]] = []
    done = 0
    for i, j, k, m in diff.differing_runs(was, now):
        if not found or i - done > 2 * _CONTEXT_LINES:
            if found:
                found[-1][1].append(("same", "".join(was[done : done + _CONTEXT_LINES])))
            done = max(done, i - _CONTEXT_LINES)
            found.append((k - (i - done) + 1, []))
        found[-1][1].extend(
            [("same", "".join(was[done:i])), *changes("".join(was[i:j]), "".join(now[k:m]))]
        )
        done = j
    if found:
        found[-1][1].append(("same", "".join(was[done : done + _CONTEXT_LINES])))
    return [
        {
            "line": line,
            "words": [{"change": change, "text": text} for change, text in pieces if text],
        }
        for line, pieces in found
    ]
