"""Cut text into passages, and a query into its words."""

import re
from functools import lru_cache

from noema_node import lazy
from noema_node.model import limits
from noema_node.model.errors import NoemaError
from noema_node.model.text import folding, index_words, languages
from noema_node.model.text.index_words import DENSE_RUN

PASSAGE_CHARS = 900
MAX_PASSAGES = 0xFFFF
MAX_TERMS = 64

# An apostrophe sets off an article in French or Italian, and an ending in Turkish.
_PARTICLE = lazy.pattern(
    r"(?i)^(?:[cdjlmnst]|qu|un|(?:de|a|da|ne|su)ll)['’](?=\w\w)"
    r"|(?<=\w\w)['’](?:[yn]?[ıiuü]n?|[yn]?[ae]|n?[dt][ae](?:n|ki)?|y?l[aeıiuü]\w*|y?[dt][ıiuü]r?)$"
)
_BLANK_LINE = lazy.pattern(r"\n[ \t\r]*\n(?:[ \t\r]*\n)*")
_PIECE = lazy.pattern(
    rf".{{1,{PASSAGE_CHARS}}}(?:\Z|\n)|.{{1,{PASSAGE_CHARS}}}(?:[.!?] |。)"
    rf"|.{{1,{PASSAGE_CHARS}}} |.{{1,{PASSAGE_CHARS}}}",
    re.S,
)
STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being both but by can
    could did do does doing during each for from had has have having he her hers him his how i if
    in into is it its just me more most my of on or other our ours s she should so some such than
    that the their them then there these they this those to too us very was we were what when where
    which while who whom whose why will with would you your
    а в во где для до же за и из или к как когда ли на о от по с у что это""".split()  # noqa: SIM905
)


def passages(body: str) -> list[str]:
    """Paragraphs, each with the heading above it. Code stays whole, and long ones are cut."""
    found: list[str] = []
    held = ""
    for paragraph in _BLANK_LINE.split(body):
        text = held + paragraph.strip("\r\n")
        # Most paragraphs need none of the rest, and a long note has tens of thousands.
        if not held and "#" not in text and "`" not in text and len(text) < PASSAGE_CHARS:
            found.append(text)
            continue
        heading = text.startswith("#") and "\n" not in paragraph.strip()
        heading = heading and paragraph.lstrip().startswith("#")
        if len(text) < PASSAGE_CHARS and (heading or text.count("```") % 2):
            held = text + "\n\n"
            continue
        held = ""
        found += _PIECE.findall(text) if len(text) > PASSAGE_CHARS else [text]
    found = [*filter(None, map(str.rstrip, (*found, held)))]
    if len(found) > MAX_PASSAGES:
        found[MAX_PASSAGES - 1 :] = ["\n\n".join(found[MAX_PASSAGES - 1 :])]
    return found


def words(query: str) -> list[str]:
    """What a query asks for. Quotes keep words together; nothing else in it is syntax."""
    if len(query) > limits.QUERY_CHARS:
        raise NoemaError("The query is over the limit of 10,000 characters. Shorten it.")
    found = []
    for phrase, word in re.findall(r'"([^"]+)"|([^\s"]+)', index_words.normal(query)):
        for part in [phrase] if phrase else DENSE_RUN.split(word):
            if not phrase and DENSE_RUN.match(part):
                found += [part[i : i + 2] for i in range(max(1, len(part) - 1))]
            elif bare := re.sub(r"^[\W_]+|['’]s\W*$|[!-/:-@\[-`{-~،؛؟।»”]+$", "", part):
                bare = bare if phrase else _PARTICLE.sub("", bare)
                found.append(bare.encode(errors="replace").decode())
    spoken = languages.of_sentence(index_words.pieces_of(DENSE_RUN.sub(" ", query)))
    telling = [
        word
        for word in found
        if word.lower() not in STOP_WORDS and not languages.is_common(folding.lower(word), spoken)
    ]
    # Without spaces, each character begins a word.
    return list(dict.fromkeys(telling or found))[: MAX_TERMS * (1 + bool(DENSE_RUN.search(query)))]


@lru_cache(8)
def _stems(query: str) -> list[str]:
    plain = [*words(query), *(w for w in query.split() if w.lower() not in STOP_WORDS)]
    return sorted({word[: max(4, len(word) - 3)] for word in plain})


@lru_cache(8)
def finder(query: str, any_spelling: bool = True) -> re.Pattern[str]:
    """Roughly where the query's words stand in a text, for snippets and highlights."""
    stems = _stems(query)
    ends = [re.escape(s) + ("" if DENSE_RUN.match(s) else r"\w*") for s in stems]
    if any_spelling:
        spaced = (stem for stem in stems if not DENSE_RUN.match(stem))
        ends += (folding.pattern(folding.folded(stem)) + r"\w*" for stem in spaced)
    return re.compile("|".join(ends) or r"(?!)", re.I)


def _first_match(text: str, query: str) -> int:
    """Where `finder` first matches, or 0. Compiling it can take longer than the search."""
    if text.isascii() and query.isascii():
        places = map(text.lower().find, map(str.lower, _stems(query)))
        return min((place for place in places if place >= 0), default=0)
    # The pattern for every spelling is the slowest, and seldom needed.
    found = finder(query, False).search(text) or finder(query).search(text)
    return found.start() if found else 0


def snippet(text: str, query: str, width: int = 200) -> str:
    text = " ".join(text.split())
    found = _first_match(text, query) if len(text) > width else 0
    if start := max(0, min(found - width // 4, len(text) - width)):
        start = text.find(" ", start, found) + 1 or start
    return "…" * (start > 0) + text[start : start + width] + "…" * (start + width < len(text))
