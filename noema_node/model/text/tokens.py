"""Estimate how many tokens a language model reads a text as, with no tokenizer.

The rates are those of cl100k, which needs more tokens than o200k for nearly any text, plus a
margin. `scripts/measure/budgets.py` checks them. Rare characters in a row can still cost more.
"""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from noema_node import lazy
from noema_node.model.text import common_words, languages

# However cheap a text is, a token never counts for more characters than this.
MOST_CHARS = 4
# The last code point of each range, and what one of its characters costs.
_RATES = (
    (0xFF, 1.0),  # Latin-1
    (0x24F, 1.4),  # other Latin letters
    (0x36F, 2.0),
    (0x3FF, 1.15),  # Greek
    (0x40F, 2.0),
    (0x42F, 1.1),  # Russian capitals
    (0x44F, 0.62),  # Russian
    (0x45F, 2.2),  # other Cyrillic, which also breaks up the word around it
    (0x52F, 3.5),
    (0x58F, 2.2),  # Armenian
    (0x5FF, 1.35),  # Hebrew
    (0x64A, 0.92),  # Arabic
    (0x7FF, 1.6),
    (0x8FF, 3.0),
    (0x97F, 1.3),  # Devanagari
    (0x9FF, 1.55),  # Bengali
    (0xAFF, 2.1),  # Gurmukhi and Gujarati
    (0xB7F, 3.0),  # Odia
    (0xBFF, 1.65),  # Tamil
    (0xDFF, 2.2),  # Telugu, Kannada, Malayalam and Sinhala
    (0xE7F, 1.12),  # Thai
    (0x10FF, 2.2),  # Lao, Tibetan, Myanmar and Georgian
    (0x177F, 3.0),
    (0x17FF, 1.8),  # Khmer
    (0x1DFF, 3.0),
    (0x1EFF, 1.2),  # Vietnamese
    (0x2012, 3.0),
    (0x2026, 1.0),  # dashes and quotation marks
    (0x2FFF, 2.5),  # symbols
    (0x30FF, 1.05),  # kana, and the punctuation of Chinese and Japanese
    (0x4DFF, 3.0),
    (0x9FFF, 1.8),  # Han
    (0xABFF, 3.0),
    (0xD7AF, 1.4),  # Hangul
    (0xFEFF, 3.0),
    (0xFF20, 1.1),  # full-width punctuation
    (0x1FAFF, 3.0),  # emoji
    (0x10FFFF, 4.0),
)
_ENDS = [last for last, _ in _RATES]
# How many letters of a word make a token, and a factor on top. English has no name.
_WORDS = {
    "": (9, 1.045),
    **dict.fromkeys(("french", "spanish", "portuguese"), (5, 1.05)),
    **dict.fromkeys(("german", "italian"), (4, 1.06)),
    **dict.fromkeys(("finnish", "estonian", "lithuanian", "basque", "czech"), (3, 1.15)),
}
_OTHER_WORDS = 3, 1.02
_UNKNOWN_WORDS = 3, 1.13
_LATIN_WORD = lazy.pattern(r"[a-z]{2,}")
_SHORTEST = 10
_NOT_ASCII = lazy.pattern(r"[^\0-\x7f]")


@cache
def _pieces(letters: int) -> re.Pattern[str]:
    """What is about one token of ASCII, where so many letters of a word are.

    The first three cases are for ids and keys, whose letters form no words.
    """
    return re.compile(
        r"(?<=[0-9])[a-z]{1,2}|(?<=[a-z0-9])[A-Z](?![a-z]{2})"
        r"| ?[A-Z]?[b-df-hj-np-tv-xz]{2}(?=[b-df-hj-np-tv-xz]{3})"
        rf"|[ _.']?(?:[a-z]{{1,{letters}}}|[A-Z][a-z]{{1,{min(letters, 7) - 1}}})"
        r"| ?[A-Z]{1,2}|[0-9]{1,3}"
        r"| ?[!-/:-@\[-`{-~]{1,3}\n{0,2}|\n{1,2}| {2,16}| (?=[0-9])|[\0-\x1f\x7f]"
    )


class Size(NamedTuple):
    """Sizes are added up before they are rounded, so cheap prose makes up for a costly heading."""

    chars: int = 0
    pieces: float = 0

    def plus(self, other: "Size") -> "Size":
        return Size(self.chars + other.chars, self.pieces + other.pieces)

    def at_least(self, chars: int) -> "Size":
        """With so many more characters of the cheapest prose."""
        return self.plus(Size(chars, chars / 7))

    @property
    def tokens(self) -> int:
        return math.ceil(max(self.chars / MOST_CHARS, self.pieces))


def _has_few_english_words(text: str) -> bool:
    """As a list of names does, or a language that is not recognised."""
    words = _LATIN_WORD.findall(text[:400].lower())
    letters, known = (sum(map(len, some)) for some in (words, filter(common_words.is_known, words)))
    return letters >= 70 and 6 * known < letters


def size(text: str) -> Size:
    language = languages.latin_language(text)
    is_unknown = not language and _has_few_english_words(text)
    letters, factor = _UNKNOWN_WORDS if is_unknown else _WORDS.get(language, _OTHER_WORDS)
    others = Counter(() if text.isascii() else _NOT_ASCII.findall(text))
    rest = sum(_RATES[bisect_left(_ENDS, ord(one))][1] * times for one, times in others.items())
    return Size(len(text), len(_pieces(letters).findall(text)) * factor + rest)


def estimate(text: str) -> int:
    return size(text).tokens


def shortened(text: str, fits: Callable[[str], bool]) -> str:
    """The longest start that fits with an ellipsis after it. It is empty if too little does."""
    lengths = range(_SHORTEST, len(text))
    fitting = bisect_left(lengths, True, key=lambda length: not fits(text[:length] + "…"))
    return text[: lengths[fitting - 1]] + "…" if fitting else ""
