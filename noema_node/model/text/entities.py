"""The things that a text names: people and products, paths, and identifiers from code."""

from collections import Counter

from noema_node import lazy
from noema_node.model.text.terms import STOP_WORDS

MOST = 24

# Most words are plain lower case, so this skips to the marks that the others have.
_MARKED = lazy.pattern(r"[_/A-ZА-ЯÀ-Þ.:]\S+")
_CODE = lazy.pattern(
    r"(?:~|\.{1,2})?/?[\w.@-]+(?:/[\w.@-]+)*\.[a-z][a-z0-9]{1,4}|\.{0,2}/?[\w.-]+(?:/[\w.-]+){2,}"
    r"|_*[A-Za-z]\w*(?:(?:_|::)\w+)+|[A-Za-z][a-z0-9]+[A-Z][A-Za-z0-9]*"
)
_OPENERS = "\"'`*([{<,:;!?#|“‘«\t"
_CLOSERS = "\"'`*()]}>,.:;!?#|”’»"


def named(text: str) -> list[str]:
    """Entities, the most frequent first. A capital that begins a sentence makes no name."""
    found: Counter[str] = Counter()
    text, last, last_end = ". " + text.replace("\n", " . "), "", 0
    for mark in _MARKED.finditer(text):
        start = text.rfind(" ", 0, mark.start()) + 1
        raw, before = text[start : mark.end()], text[start - 2]
        within = before.isalpha() or before in ",;"
        if len(raw) > 130 or (not within and raw.istitle() and raw.isalpha()):
            continue
        word = raw.lstrip(_OPENERS).rstrip(_CLOSERS).removesuffix("'s")
        if len(word) > 2 and _CODE.fullmatch(word):
            found[word] += 1
        elif (
            len(word) > 2
            and word[0].isupper()
            and word.isalnum()
            and word.lower() not in STOP_WORDS
        ):
            if last_end == start - 1 and before.isalnum():
                found[last] -= 1
                word = f"{last} {word}"
            if within or word.isupper() or raw[-1] == ":":
                found[word] += 1
                last, last_end = word, mark.end()
    return [entity for entity, times in found.most_common(MOST) if times > 0] if found else []
