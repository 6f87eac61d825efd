"""Index the text of PDFs. They come from peers, so the parser runs in a process of its own."""

import json
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from noema_node.engine.engine import Engine
from noema_node.store.db import attachment_queries, database
from noema_node.store.index.indexer import Indexer

_READER = Path(__file__).with_name("pdf_reader.py")
_AT_ONCE = 10
_SECONDS = 60


def _read(files: list[str]) -> list[str]:
    """The texts of the first few. One that makes the parser crash or hang counts as empty."""
    try:
        said = subprocess.run(
            [sys.executable, "-P", str(_READER)],
            input=json.dumps(files).encode(),
            capture_output=True,
            timeout=_SECONDS,
        ).stdout
    except subprocess.TimeoutExpired as error:
        said = error.stdout or b""
    return [json.loads(line) for line in said.split(b"\n")[:-1]] or [""]


def index_new(engine: Engine, go_on: Callable[[], bool] = lambda: True) -> None:
    """It does nothing without the `pdf` extra."""
    with engine.reading():
        unread = attachment_queries.unread_pdfs(engine.db)
    unread = [pdf for pdf in unread if engine.disk.exists(pdf[2])]
    done = 0
    while done < len(unread) and find_spec("pypdfium2") and go_on():
        engine.progress("Reading PDFs", done, len(unread))
        batch = unread[done : done + _AT_ONCE]
        texts = _read([engine.disk.whole(path) for *_, path in batch])
        with engine.locked(), database.transaction(engine.db):
            indexer = Indexer(engine.db, ())
            for (n, digest, _), text in zip(batch, texts, strict=False):
                indexer.put_extracted(n, digest, text)
            indexer.finish()
        done += len(texts)
