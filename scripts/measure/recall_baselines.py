"""Plain BM25, to compare recall and search with."""

import re
import sqlite3

import bm25s
import Stemmer

from noema_node.model.text import frontmatter, terms

SNOWBALL = {
    "ar": "arabic",
    "de": "german",
    "el": "greek",
    "en": "english",
    "es": "spanish",
    "hi": "hindi",
    "ru": "russian",
    "tr": "turkish",
}


def packer(traces):
    """FTS5 with Porter stems and no stop words, filling 4,800 characters with no headings."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE p USING fts5 (text, tokenize = porter)")
    for text in traces.values():
        for paragraph in re.split(r"\n\s*\n", frontmatter.split(text).body.strip()):
            pieces = [(paragraph[i : i + 900],) for i in range(0, len(paragraph), 900)]
            db.executemany("INSERT INTO p VALUES (?)", pieces)

    def pack(question):
        words = {*re.findall(r"\w+", question.lower())} - terms.STOP_WORDS
        query, text = " OR ".join(f'"{word}"' for word in sorted(words)) or '""', ""
        for (found,) in db.execute("SELECT text FROM p WHERE p MATCH ? ORDER BY rank", (query,)):
            text += f"{found}\n" * (len(text) + len(found) < 4800)
        return text

    return pack


def finder(traces, language):
    """bm25s, told the language: with its Snowball stemmer, or bigrams for Thai and Chinese."""

    def tokens(text):
        words = re.findall(r"(?:\w|[\u0900-\u0963\u0e31-\u0e4e])+", text.lower())
        if language in ("th", "zh"):
            return [word[i : i + 2] for word in words for i in range(max(1, len(word) - 1))]
        words = [word for word in words if len(word) > 1]
        return stemmer.stemWords(words) if stemmer else words

    stemmer = language in SNOWBALL and Stemmer.Stemmer(SNOWBALL[language])
    index, names = bm25s.BM25(k1=1.2, b=0.75), [*traces]
    index.index([*map(tokens, traces.values())], show_progress=False)
    return lambda question: names[index.get_scores(tokens(question) or ["?"]).argmax()]
