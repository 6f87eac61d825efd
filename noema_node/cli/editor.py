"""Let the user edit a text, and never lose what they typed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ..model import trace
from ..model.errors import NoemaError


@contextmanager
def edited(name: str, text: str) -> Iterator[str]:
    """Yield the text as saved. If it cannot be used, its file stays, and the error says where."""
    folder = Path(tempfile.mkdtemp(prefix="noema-"))
    draft = folder / f"{name}.md"
    draft.write_bytes(text.encode())
    try:
        click.edit(filename=str(draft))
        saved = trace.decoded(draft.read_bytes())
        if saved is None:
            raise NoemaError("Nothing was saved: the text is not UTF-8.")
        yield saved
    except (NoemaError, click.ClickException) as error:
        if draft.read_bytes() != text.encode():
            raise NoemaError(f"{error} Your text is kept in {draft}") from error
        shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)
