"""Decide which traces a text is about, when nobody has asked and silence is the usual answer.

Recall ranks whatever matches. Here a match must be more than chance: a telling word in a title,
a file's name, or several words together. `scripts/bench prompts` measures the weights.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from noema_node.model.text import common_words, terms
from noema_node.store.db.database import Database
from noema_node.store.index import postings

WEIGHTS = {
    "ordinary": 0.35,
    "code": 1.3,
    "body": 0.6,
    "pair": 0.4,
    "spread": 0.4,
    "length": 0.25,
    "needed": 0.7,
    "beside_best": 0.6,
}
_MOST_CHARS = 2000
_WORD = re.compile(r"\w+(?:(?:[./:'’-]|::)\w+)*(?:\+\+|#)?")
_IS_CODE = re.compile(r"\w[./_:]+\w|[a-z][A-Z]")


class Relevant(NamedTuple):
    """`slots` are the passages that match, the best first. 0 stands for the title."""

    n: int
    score: float
    slots: list[int]


def _weight(word: str) -> float:
    if _IS_CODE.search(word):
        return WEIGHTS["code"]
    pieces = word.split("-")
    is_usual = all(common_words.is_ordinary(p) or common_words.is_filler(p) for p in pieces)
    return WEIGHTS["ordinary"] * len(pieces) if is_usual else 1


def _words(text: str) -> list[str]:
    """A path also counts by its file's name, and any other dotted name by its parts."""
    found: list[str] = []
    for word in _WORD.findall(text):
        name = word.rpartition("/")[2]
        found += dict.fromkeys(
            [word, name, *re.split(r"[.:]+", name)[: -1 if "/" in word else None]]
        )
    asked = (word for one in found for word in terms.words(one))
    return [w for w in asked if w.lower() not in terms.STOP_WORDS and not common_words.is_filler(w)]


def relevant(db: Database, text: str, among: Collection[int]) -> list[Relevant]:
    """The best first. Only the traces `among` count for anything, so no other can be guessed at."""
    if len(text) > _MOST_CHARS:
        # What a long paste is for is said before it or after it.
        text = f"{text[: _MOST_CHARS // 2]} {text[-_MOST_CHARS // 2 :]}"
    words = _words(text) if among else []
    weights = dict([*{word.lower(): (word, _weight(word)) for word in words}.values()])
    weights = dict(sorted(weights.items(), key=lambda pair: -pair[1])[: terms.MAX_TERMS])
    found = {word: postings.slots_with(db, word, among) for word in weights}
    for one, other in pairwise(words):
        if found.get(one, {}).keys() & found.get(other, {}).keys():
            pair = f"{one} {other}"
            found[pair], weights[pair] = postings.slots_with(db, pair, among), WEIGHTS["pair"]
    scores: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for word, traces in found.items():
        for n, slots in traces.items():
            weight = weights[word] / len(traces) ** WEIGHTS["spread"]
            for slot in {0} if 0 in slots else slots:
                scores[n][slot] += weight * (WEIGHTS["body"] if slot else 1)
    # A long text shares some words with anything.
    length = max(1, sum(weights.get(word, 0) for word in {*words})) ** WEIGHTS["length"]
    ranked = []
    for n, by_slot in scores.items():
        title = by_slot.pop(0, 0)
        order = sorted(by_slot, key=lambda slot: -by_slot[slot])
        ranked.append(Relevant(n, (title + max(by_slot.values(), default=0)) / length, order))
    best = max((one.score for one in ranked), default=0)
    floor = max(WEIGHTS["needed"], WEIGHTS["beside_best"] * best)
    return sorted((one for one in ranked if one.score >= floor), key=lambda r: (-r.score, -r.n))
