"""Decide which traces a text is about, when nobody has asked and silence is the usual answer.

Recall ranks whatever matches. Here a match must be more than chance: a telling word in a title,
a file's name, or several words together. `scripts/bench prompts` measures the weights.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from noema_node import lazy
from noema_node.model.text import common_words, terms
from noema_node.store.db.database import Database
from noema_node.store.index import labels, postings

# A telling word that only one title has scores 1.
WEIGHTS = {
    "ordinary": 0.6,
    "body": 0.8,
    "name": 0.55,
    "spread": 0.5,
    "covered": 0.4,
    "length": 0.02,
    "needed": 1.0,
    "beside_best": 0.6,
    "meaning": 6.0,
    "unrelated": 0.22,
}
MOST_CHARS = 2000
_FEW = 3
_WORD = lazy.pattern(r"\w+(?:(?:[./:'’-]|::)\w+)*(?:\+\+|#)?")


class Relevant(NamedTuple):
    """`slots` are the passages that match, the best first."""

    n: int
    score: float
    slots: list[int]


def shortened(text: str) -> str:
    """What a long paste is for is said before it or after it."""
    half = MOST_CHARS // 2
    return f"{text[:half]} {text[-half:]}" if len(text) > MOST_CHARS else text


def _is_ordinary(word: str) -> bool:
    return all(common_words.is_ordinary(p) or common_words.is_filler(p) for p in word.split("-"))


def _words(text: str) -> list[list[str]]:
    """Each word in its forms. A path is also its file's name, and `a.b` is also `a` or `b`."""
    found: dict[str, list[str]] = {}
    for whole in _WORD.findall(shortened(text)):
        name = re.sub(r"(?::\d+)+$", "", whole.rpartition("/")[2])
        parts = re.split(r"[.:]+", name)
        is_file = len(parts) > 1 and len(parts[-1]) <= 3
        for word in terms.words(whole):
            forms = [word, name, *parts[: len(parts) - is_file]] if word == whole else [word]
            if forms := [f for f in dict.fromkeys(forms) if not common_words.is_filler(f)]:
                found[word.lower()] = forms
    return sorted(found.values(), key=lambda forms: _is_ordinary(forms[0]))[: terms.MAX_TERMS]


def _is_name_in(db: Database, n: int, word: str) -> bool:
    """Whether a trace writes it as a name, as `Postgres` within a sentence."""
    return any(word.lower() in entity.lower().split() for entity in labels.of(db, n, "entity"))


def _matches(db: Database, forms: list[str], among: Collection[int]) -> dict[int, dict[int, float]]:
    """What a word gives each passage of each trace. In the title, slot 0, it counts only there."""
    found: dict[int, dict[int, float]] = {}
    for word in reversed(forms):
        traces, is_ordinary = postings.slots_with(db, word, among), _is_ordinary(word)
        in_titles = sum(0 in slots for slots in traces.values())
        for n, slots in traces.items():
            spread = (in_titles + len(traces)) / 2 if 0 in slots else len(traces)
            weight = 1 if 0 in slots else WEIGHTS["body"]
            if is_ordinary:
                weight *= WEIGHTS["ordinary"]
            elif spread <= _FEW and _is_name_in(db, n, word):
                weight += WEIGHTS["name"]
            if (weight := weight / spread ** WEIGHTS["spread"]) > max(
                found.get(n, {0: 0}).values()
            ):
                found[n] = dict.fromkeys({0} if 0 in slots else slots, weight)
    return found


def reasons(db: Database, text: str, among: Collection[int]) -> dict[int, dict[str, float]]:
    """For each trace, the words of a text that count for it, with their weights."""
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for forms in _words(text) if among else []:
        for n, weights in _matches(db, forms, among).items():
            found[n][forms[0]] = max(weights.values())
    return found


def relevant(
    db: Database, text: str, among: Collection[int], cosines: Mapping[int, float] | None = None
) -> list[Relevant]:
    """The best first. Only the traces `among` count for anything, so no other can be guessed at.

    `cosines` says how close some of them are to the text in meaning.
    """
    words = _words(text) if among else []
    scores: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for forms in words:
        for n, weights in _matches(db, forms, among).items():
            for slot, weight in weights.items():
                scores[n][slot] += weight + WEIGHTS["covered"] / len(words)
    # Models differ in how close they put unrelated texts, and most traces are unrelated.
    cosines = cosines if cosines and len(cosines) > _FEW else {}
    usual = sorted(cosines.values())[len(cosines) // 2] if cosines else 0
    ranked = []
    for n in {*scores, *cosines}:
        by_slot = scores[n]
        # A long text shares some words with anything.
        score = (
            by_slot.pop(0, 0) + max(by_slot.values(), default=0) - WEIGHTS["length"] * len(words)
        )
        if n in cosines:
            score += WEIGHTS["meaning"] * (cosines[n] - usual - WEIGHTS["unrelated"])
        ranked.append(Relevant(n, score, sorted(by_slot, key=lambda slot: -by_slot[slot])))
    best = max((one.score for one in ranked), default=0)
    floor = max(WEIGHTS["needed"], WEIGHTS["beside_best"] * best)
    return sorted((one for one in ranked if one.score >= floor), key=lambda r: (-r.score, -r.n))
