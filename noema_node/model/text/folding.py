"""Reduce words to plain letters, so that `lodz` finds `Łódź`."""

import re
import unicodedata
from functools import cache

from noema_node import lazy

# Accents, Hebrew and Arabic vowel points, and the nukta. Indic and Thai vowels are letters.
_MARKS = lazy.pattern(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670\u093c]"
)
# Soft hyphens, the Arabic filler, joiners and variation selectors do not change a word.
_IGNORED = lazy.pattern("[\u00ad\u0640\u200c\u200d\ufe00-\ufe0f]")
_PRIVATE = lazy.pattern("[\0\ue000-\uf8ff]")
# Letters that Unicode does not take apart, and Arabic-script digits.
_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "þ": "th"}
    | dict(zip("łøđðħıŧةىیکٱ", "loddhitهييكا", strict=True))
    | {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0) for digit in range(10)}
)


def normal(text: str) -> str:
    """One encoding for each spelling. It has no private-use characters, which the index needs."""
    if not text.isascii():
        text = _IGNORED.sub("", unicodedata.normalize("NFKC", text)).replace("\u02bc", "'")
    return _PRIVATE.sub(" ", text)


def lower(word: str) -> str:
    return word.replace("İ", "i").lower()


def folded(word: str) -> str:
    """Of a word that is `normal`."""
    if word.isascii():
        return word.lower()
    bare = _MARKS.sub("", unicodedata.normalize("NFD", word.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_LETTERS)


@cache
def _spellings() -> dict[str, str]:
    found: dict[str, str] = {}
    for letter in map(chr, (*range(0xC0, 0x700), *range(0x1E00, 0x2000))):
        if len(plain := folded(letter)) == 1:
            found[plain] = found.get(plain, "") + letter
    return found


def pattern(plain: str) -> str:
    """A regular expression for a folded word in any of its spellings."""
    letters = (f"[{re.escape(c + _spellings().get(c, ''))}]{_MARKS.pattern}*" for c in plain)
    return "".join(letters)
