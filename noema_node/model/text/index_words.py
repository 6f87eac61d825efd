"""Turn passages into the text that FTS5 indexes, and a query's words into phrases that match it.

FTS5 stems English itself, so plain English is indexed as it is. Any other word is replaced by
three parts: its folded stem, a private-use character for its language, and, if the stem had
accents, digits that stand for them. So a stem matches only in its own language, a prefix query
finds every spelling, and the exact spelling can be told from the others.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from noema_node import lazy
from noema_node.model.text import folding, languages
from noema_node.model.text.languages import Language

# Thai, Lao, Myanmar, Khmer, Hangul, kana and Han. Their words are not set off by spaces (in
# Korean, not from their particles), so each character is a token and a word is a phrase.
_DENSE = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\U00020000-\U0003134f"
)
DENSE_RUN = lazy.pattern(f"([{_DENSE}]+)")
# Python does not count marks as parts of a word.
_WORD = lazy.pattern(
    "(?:[^\\W_]|[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670"
    "\u0900-\u0963\u0966-\u0dff])+"
)
_OTHER_LETTER = lazy.pattern(r"[^\W\0-\x7f]")
_HUMP = lazy.pattern(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
_ASCII_WORD = lazy.pattern(r"[A-Za-z0-9]+")
_PROGRAMMING_LANGUAGE = lazy.pattern(r"(?<!\w)([A-Za-z])(\+\+|#)(?![A-Za-z])")
_FIRST_TAG = 0xE000
_TAG = lazy.pattern("[\ue000-\ue0ff]")
_AFTER_TAG = lazy.pattern("(?<=[\ue000-\ue0ff])[0-9]+")
# Snowball takes off endings, and so leaves these apart.
_IRREGULAR = """go went gone, buy bought, make made, take took taken, get got gotten, meet met,
    see saw seen, win won, run ran, give gave given, find found, eat ate eaten, write wrote written,
    feel felt, begin began begun, tell told, think thought, say said, come came, lose lost,
    teach taught, choose chose chosen, build built, spend spent, drive drove driven, fly flew flown,
    break broke broken, hold held, send sent, pay paid, sell sold, bring brought, catch caught,
    keep kept, know knew known, speak spoke spoken, grow grew grown, draw drew drawn, sing sang,
    swim swam, sleep slept, throw threw thrown, forget forgot forgotten, become became,
    child children, person people, woman women, man men, mouse mice, foot feet, tooth teeth"""
_FORMS = {form: line.split() for line in _IRREGULAR.split(",") for form in line.split()}


class Phrases(NamedTuple):
    """For FTS5. The `loose` ones have other accents than the query, or lack its accents."""

    exact: tuple[str, ...]
    loose: tuple[str, ...] = ()

    @property
    def expression(self) -> str:
        return f"({' OR '.join((*self.exact, *self.loose))})"


def normal(text: str) -> str:
    text = folding.normal(text)
    if "++" in text or "#" in text:
        text = _PROGRAMMING_LANGUAGE.sub(
            lambda m: m[1] + ("sharp" if m[2] == "#" else "plusplus"), text
        )
    return text


def pieces_of(text: str) -> list[str]:
    """Words in lower case, and the single characters of scripts without spaces."""
    runs = enumerate(DENSE_RUN.split(folding.lower(text)))
    return [piece for i, run in runs for piece in (run if i % 2 else _WORD.findall(run))]


@lru_cache(50_000)
def _tokens(word: str, language: Language) -> tuple[str, ...]:
    """A second one is the stem of the word as it is typed without accents, if that differs."""
    plain = folding.folded(word)
    if plain.isdigit() or not languages.script_of(word) or (not language and word.isascii()):
        return (plain,)
    tag = chr(_FIRST_TAG + language)
    stem, plain_stem = (
        folding.folded(languages.stem(one, language))
        for one in (word if language else plain, plain)
    )
    # A capital does not show whether an i has a dot, or a final sigma its form.
    spelled = word.casefold().replace("ı", "i")[: len(stem)]
    accents = "" if plain.startswith(spelled) else f"0{zlib.crc32(spelled.encode()) % 100}"
    return (stem + tag + accents, f"{plain_stem}{tag}0")[: 1 + (plain_stem != stem)]


def indexed(text: str) -> str:
    """A name in camel case is there whole and as its words."""
    text = normal(text)
    if _HUMP.search(text):
        names = (w for w in _ASCII_WORD.findall(text) if not w.islower() and _HUMP.search(w))
        text += " " + _HUMP.sub(r" \g<0>", " ".join(names))
    if (text.isascii() or not _OTHER_LETTER.search(text)) and not languages.may_be_foreign(text):
        return text
    pieces = pieces_of(text)
    by_script = languages.guess(pieces)
    found = [
        _tokens(piece, by_script.get("latin" if piece.isascii() else languages.script_of(piece), 0))
        for piece in pieces
    ]
    # Further tokens go last, so that the words of a phrase stay side by side.
    further = [one[1] for one in found if one[1:]]
    if by_script["latin"] and languages.may_be_english(pieces, by_script["latin"]):
        further += (_tokens(p, 0)[0] for p in pieces if languages.script_of(p) == "latin")
    return " ".join([*(one[0] for one in found), *further])


def languages_in(indexed_texts: Iterable[str]) -> set[Language]:
    tags = {tag for text in indexed_texts if not text.isascii() for tag in _TAG.findall(text)}
    return {ord(tag) - _FIRST_TAG for tag in tags}


def _as_stored(
    pieces: list[str], in_index: Collection[Language]
) -> Iterator[list[tuple[str, ...]]]:
    """The tokens that these words would have in a passage of each language."""
    scripts = [*map(languages.script_of, pieces)]
    choices = {
        script: [one for one in sorted({0, *in_index}) if languages.script(one) == script] or [0]
        for script in scripts
    }
    for chosen in islice(product(*choices.values()), 100):
        by_script = dict(zip(choices, chosen, strict=True))
        yield [_tokens(p, by_script[script]) for p, script in zip(pieces, scripts, strict=True)]


def _with_any_accents(tokens: Iterable[str]) -> str:
    cut = (_AFTER_TAG.sub("", token) for token in tokens)
    return " + ".join(f'"{token}"' + "*" * bool(_TAG.search(token)) for token in cut)


def phrases(word: str, in_index: Collection[Language]) -> Phrases:
    """One word of a query, or several that have to stand together."""
    exact, loose = list[str](), list[str]()
    for form in dict.fromkeys((word, _HUMP.sub(r" \g<0>", word))):
        pieces = pieces_of(form)
        plain = [*map(folding.folded, pieces)]
        for tokens in _as_stored(pieces, in_index):
            first = [one[0] for one in tokens]
            exact.append(f'"{" ".join(first)}"')
            if len(first) == 1 and _TAG.match(first[0][-1]):
                # This leaves out the exact spelling, so that as a rule only one phrase matches.
                loose.append(f'"{first[0]}0"*')
            elif _TAG.search(exact[-1]):
                loose.append(_with_any_accents(first))
            loose += [_with_any_accents(one[-1] for one in tokens)] * any(one[1:] for one in tokens)
        loose += [f'"{" ".join(plain)}"'] * (plain != pieces)
        # Within English, only a word that has accents has a tag.
        if 0 in in_index and all(map(str.isascii, plain)):
            forms = ([p, languages.stem(p, 0) + chr(_FIRST_TAG)][: 1 + p.isalpha()] for p in plain)
            loose += map(_with_any_accents, islice(product(*forms), 1, 32))
    exact += (f'"{form}"' for form in _FORMS.get(word.lower(), ()) if form != word.lower())
    return Phrases(tuple(dict.fromkeys(exact)), tuple(dict.fromkeys(loose)))


def prefix(word: str, shortest: int) -> tuple[str, ...]:
    """The phrase for whatever begins with a word, if the word is long enough for that."""
    plain = [*map(folding.folded, pieces_of(word))]
    return (f'"{" ".join(plain)}"*',) if plain and len(plain[-1]) >= shortest else ()


def bare_stems(word: str) -> tuple[str, ...]:
    """For a passage that is too short to show its language, as `Haus` is for `Häuser`."""
    pieces = pieces_of(word)
    language = languages.guess(pieces)["latin"] if len(pieces) == 1 else 0
    return (f'"{folding.folded(languages.stem(pieces[0], language))}"',) if language else ()
