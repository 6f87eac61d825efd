"""Cut text into passages, and turn passages and queries into what FTS5 can match."""

import re
import unicodedata

from noema_node.model import limits
from noema_node.model.errors import NoemaError

PASSAGE_CHARS = 900
MAX_PASSAGES = 0xFFFF
MAX_TERMS = 64

# Thai, Lao, Myanmar, Khmer, Hangul, kana and Han. Their words are not set off by spaces (in
# Korean, not from their particles), so each character is a token and a word is a phrase.
_DENSE = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\U00020000-\U0003134f"
)
_DENSE_RUN = re.compile(f"([{_DENSE}]+)")
_ACCENTS = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+")
_LANGUAGE = re.compile(r"(?<!\w)([A-Za-z])(\+\+|#)(?![A-Za-z])")
_RUSSIAN = re.compile(
    r"([а-я]{3,}?)(?:[аяоеиы]ми?|[ое]го|[ое]му|[аяиы]х|[ое]в|[аяие]ть|[аяоеиыуюь]{1,2})?"
)
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n(?:[ \t\r]*\n)*")
_PIECE = re.compile(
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
        heading = text.startswith("#") and "\n" not in paragraph.strip()
        heading = heading and paragraph.lstrip().startswith("#")
        if len(text) < PASSAGE_CHARS and (heading or text.count("```") % 2):
            held = text + "\n\n"
            continue
        held = ""
        found += _PIECE.findall(text) if len(text) > PASSAGE_CHARS else [text]
    found = [text.rstrip() for text in (*found, held) if text and not text.isspace()]
    if len(found) > MAX_PASSAGES:
        found[MAX_PASSAGES - 1 :] = ["\n\n".join(found[MAX_PASSAGES - 1 :])]
    return found


def _normal(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    if "++" in text or "#" in text:
        text = _LANGUAGE.sub(lambda m: m[1] + ("sharp" if m[2] == "#" else "plusplus"), text)
    return text.replace("\0", " ")


def indexed(text: str) -> str:
    """The text to index. A name in camel case is there whole and as its words."""
    text = _normal(text)
    if _HUMP.search(text):
        names = (w for w in _ASCII_WORD.findall(text) if not w.islower() and _HUMP.search(w))
        text += " " + _HUMP.sub(r" \g<0>", " ".join(names))
    return text if text.isascii() else _DENSE_RUN.sub(lambda m: f" {' '.join(m[0])} ", text)


def words(query: str) -> list[str]:
    """What a query asks for. Quotes keep words together; nothing else in it is syntax."""
    if len(query) > limits.QUERY_CHARS:
        raise NoemaError("The query is over the limit of 10,000 characters. Shorten it.")
    found = []
    for phrase, word in re.findall(r'"([^"]+)"|([^\s"]+)', _normal(query)):
        for part in [phrase] if phrase else _DENSE_RUN.split(word):
            if not phrase and _DENSE_RUN.match(part):
                found += [part[i : i + 2] for i in range(max(1, len(part) - 1))]
            elif bare := re.sub(r"^[\W_]+|['’]s\W*$|[!-/:-@\[-`{-~]+$", "", part):
                found.append(bare.encode(errors="replace").decode())
    telling = [word for word in found if word.lower() not in STOP_WORDS]
    return list(dict.fromkeys(telling or found))[:MAX_TERMS]


def expression(word: str) -> str:
    """One word as an FTS5 expression. FTS5 stems English; a Russian stem is matched as a prefix."""
    if len(word) > 3 and (russian := _RUSSIAN.fullmatch(word.lower())):
        return f'"{russian[1]}"*'
    spaced = _DENSE_RUN.sub(lambda m: f" {' '.join(m[0])} ", word)
    parted = _HUMP.sub(r" \g<0>", spaced)
    return f'"{spaced}"' if parted == spaced else f'("{spaced}" OR "{parted}")'


def finder(query: str) -> re.Pattern[str]:
    """Roughly where the query's words stand in a text, for snippets and highlights."""
    plain = [*words(query), *(w for w in query.split() if w.lower() not in STOP_WORDS)]
    stems = {word[: max(4, len(word) - 3)] for word in plain}
    ends = (re.escape(s) + ("" if _DENSE_RUN.match(s) else r"\w*") for s in sorted(stems))
    return re.compile("|".join(ends) or r"(?!)", re.I)


def snippet(text: str, pattern: re.Pattern[str], width: int = 200) -> str:
    text = " ".join(text.split())
    found = pattern.search(text)
    start = max(0, min(found.start() - width // 4, len(text) - width)) if found else 0
    if found and start:
        start = text.find(" ", start, found.start()) + 1 or start
    return "…" * (start > 0) + text[start : start + width] + "…" * (start + width < len(text))
