"""The least that a catch-up could take on one core, with none of Noema's own code.

For each note it checks a signature, parses the frontmatter with libyaml, stores the event and the
text in SQLite with FTS5, and writes the file. It flushes once for a thousand notes.
"""

import os
import sqlite3
import time
from contextlib import closing

import yaml
from nacl.signing import SigningKey

BATCH = 1000


def seconds(folder, texts):
    folder.mkdir(parents=True)
    key = SigningKey.generate()
    signed = [key.sign(os.urandom(300).hex().encode()) for _ in texts]
    with closing(sqlite3.connect(folder / "floor.db")) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE events (signature BLOB UNIQUE, header BLOB, text TEXT);"
            "CREATE VIRTUAL TABLE words USING fts5 (title, body, tokenize = 'porter unicode61');"
        )
        start = time.perf_counter()
        for first in range(0, len(texts), BATCH):
            events, words = [], []
            for number, text in enumerate(texts[first : first + BATCH], first):
                header = key.verify_key.verify(signed[number])
                _, block, body = text.split("---\n", 2)
                events.append((signed[number].signature, header, text))
                words.append((yaml.load(block, yaml.CBaseLoader)["title"], body))
                (folder / f"note-{number}.md").write_text(text)
            with db:
                db.executemany("INSERT INTO events VALUES (?, ?, ?)", events)
                db.executemany("INSERT INTO words VALUES (?, ?)", words)
            os.sync()
        return time.perf_counter() - start
