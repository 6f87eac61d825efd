"""Let the user edit a text, and never lose what they typed."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from noema_node.api import Cortex, FullTrace, NoemaError
from noema_node.api.vocabulary import decoded
from noema_node.lazy import shutil


@contextmanager
def edited(name: str, text: str) -> Iterator[str]:
    """Yield the text as saved. If it cannot be used, its file stays, and the error says where."""
    folder = Path(tempfile.mkdtemp(prefix="noema-"))
    draft = folder / f"{name}.md"
    draft.write_bytes(text.encode())
    try:
        click.edit(filename=str(draft))
        saved = decoded(draft.read_bytes())
        if saved is None:
            raise NoemaError("Nothing was saved: the text is not UTF-8.")
        yield saved
    except (NoemaError, click.ClickException) as error:
        if draft.read_bytes() != text.encode():
            raise NoemaError(f"{str(error).rstrip('.')}. Your text is kept in {draft}") from error
        shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def edit_trace(cortex: Cortex, ref: str, allow_secret: bool = False) -> tuple[FullTrace, bool]:
    """Returns the trace, and whether it was changed."""
    before = cortex.get(ref)
    with edited(before.id, before.text) as text:
        after = cortex.write(before.id, text, base=before.version, allow_secret=allow_secret)
    return after, text != before.text


def edit_divergence(
    cortex: Cortex, ref: str, base: str | None = None, allow_secret: bool = False
) -> list[FullTrace]:
    divergence = cortex.divergence(ref)
    draft = divergence.with_markers()
    markers = set(draft.splitlines()).difference(
        ["======="], *(side.text.splitlines() for side in divergence.sides)
    )
    with edited("divergence", draft) as text:
        if markers & set(text.splitlines()):
            raise NoemaError("Nothing was resolved: the text still has <<<<<<< markers.")
        return cortex.resolve(
            ref, text=text, base=base or divergence.version, allow_secret=allow_secret
        )
