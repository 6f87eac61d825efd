"""Write what is current into the files that agents read at start."""

import json
import re
from dataclasses import replace
from pathlib import Path

from noema_node.engine.engine import Engine
from noema_node.model.errors import NoemaError
from noema_node.model.text import frontmatter, tokens, trace
from noema_node.recall import cards, pack
from noema_node.recall.pack import BEGIN, END
from noema_node.recall.scope import Scope
from noema_node.store.fs.disk import write_whole

# Each target, and whether its host loads a file that the text names after an @.
TARGETS = {
    "agents-md": False,
    "claude-code": True,
    "copilot": False,
    "gemini": True,
    "markdown": False,
    "json": False,
}
_JSON_KEYS = ("id", "title", "type", "date", "marks", "passages")
_CARDS = ("preferences", "workspace", "procedures", "gotchas")


def render(engine: Engine, target: str, scope: Scope, budget: int) -> str:
    if target not in TARGETS:
        raise NoemaError(f"{target!r} is not a target. Use one of: {', '.join(TARGETS)}.")
    found = [passage for name in _CARDS for passage in cards.passages(engine, name, scope)]
    found.sort(key=lambda passage: passage.shares["order"])
    if TARGETS[target]:
        found = [replace(passage, text=_without_imports(passage.text)) for passage in found]
    made = pack.fit(found, budget - tokens.estimate(BEGIN + END))
    if target == "json":
        items = [
            {key: value for key, value in item.items() if key in _JSON_KEYS} for item in made.items
        ]
        while items and tokens.estimate(json.dumps(items, ensure_ascii=False) + "\n") > budget:
            items.pop()
        return json.dumps(items, ensure_ascii=False) + "\n"
    text = _without_imports(made.text) if TARGETS[target] else made.text
    return text and BEGIN + text + END


def _without_imports(text: str) -> str:
    """Passages get this before they are measured, since the wide sign takes more tokens."""
    return re.sub(r"(?<!\S)@(?=[~/.]|\S+\.\w)", "＠", text)


def write_into(file: Path, block: str) -> bool:
    """Replace the marked block, or add it at the end. Returns whether the file changed."""
    old = trace.decoded(file.read_bytes()) if file.exists() else ""
    if old is None:
        raise NoemaError(f"{file} is not UTF-8, so nothing was written. Save it as UTF-8.")
    end = frontmatter.newline(old)
    marks = [
        [*re.finditer(rf"(?m)(?:^|(?<=\A\ufeff)){re.escape(mark.strip())}[ \t]*(?:\r?\n|\Z)", old)]
        for mark in (BEGIN, END)
    ]
    block = block.replace("\n", end)
    match marks:
        case [], []:
            new = old + end * (2 - old.endswith("\n")) * bool(old and block) + block
        case [first], [last] if first.start() < last.start():
            new = old[: first.start()] + block + old[last.end() :]
        case _:
            raise NoemaError(
                f"Nothing was written: {file} must have one `{BEGIN.strip()}` "
                f"and then one `{END.strip()}`, or neither."
            )
    if new != old:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, new.encode())
    return new != old
