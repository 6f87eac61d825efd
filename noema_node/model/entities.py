"""The things that a text names: people and products, paths, and identifiers from code."""

import re
from collections import Counter

from .terms import STOP_WORDS

MOST = 24

# Most words are plain lower case, so this skips to the marks that the others have.
_MARKED = re.compile(r"[_/A-ZА-ЯÀ-Þ]|[.:][\w:]")
_CODE = re.compile(
    r"(?:~|\.{1,2})?/?[\w.@-]+(?:/[\w.@-]+)*\.[a-z][a-z0-9]{1,4}|\.{0,2}/?[\w.-]+(?:/[\w.-]+){2,}"
    r"|_*[A-Za-z]\w*(?:(?:_|::)\w+)+|[A-Za-z][a-z0-9]+[A-Z][A-Za-z0-9]*"
)
_EDGES = "\"'`*()[]{}<>,.:;!?#|“”‘’«»"


def named(text: str) -> list[str]:
    """Entities, the most frequent first. A capital that begins a sentence makes no name."""
    found: Counter[str] = Counter()
    for line in text.splitlines():
        words = line.split()
        run_ends, last = -1, ""
        for place in [i for i, w in enumerate(words) if not (w.isalpha() and w.islower())]:
            raw = words[place]
            word = raw.lstrip(_EDGES.replace(".", "")).rstrip(_EDGES).removesuffix("'s")
            if not (2 < len(word) <= 120 and _MARKED.search(word)):
                continue
            if _CODE.fullmatch(word):
                found[word] += 1
            elif word[0].isupper() and word.isalnum() and word.lower() not in STOP_WORDS:
                before = words[place - 1] if place else "."
                continues = run_ends == place - 1 and before == last.rpartition(" ")[2]
                if continues:
                    found[last] -= 1
                    word = f"{last} {word}"
                if (
                    continues
                    or word.isupper()
                    or raw[-1] == ":"
                    or before[-1] in ",;"
                    or before[-1].isalpha()
                ):
                    found[word] += 1
                    run_ends, last = place, word
    return [entity for entity, times in found.most_common(MOST) if times > 0]
