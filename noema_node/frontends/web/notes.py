"""Finding, reading and editing notes."""

import difflib
import re
from functools import partial
from typing import Any

from aiohttp import web
from markupsafe import Markup

from noema_node.api import FullTrace, NoemaError
from noema_node.api.vocabulary import DIVERGENCE, finder, split_frontmatter
from noema_node.frontends.web.attachments import media_type
from noema_node.frontends.web.rendering import Renderer
from noema_node.frontends.web.visit import PAGE_ROWS, Visit, route

_BOM = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def _highlighted(words: re.Pattern[str], text: str) -> Markup:
    html, done = Markup(), 0
    for found in words.finditer(text):
        html += Markup("{}<mark>{}</mark>").format(text[done : found.start()], found[0])
        done = found.end()
    return html + text[done:]


@route("GET", "notes")
def notes(visit: Visit) -> web.Response:
    cortex, folder = visit.cortex, visit["folder"].strip("/")
    asked: dict[str, Any] = {
        name: visit.optional(name) for name in ("type", "author", "origin", "since")
    }
    asked |= {
        "tags": visit["tag"].replace(",", " ").split(),
        "area": visit["area"] or "active",
        "folder": folder,
        "limit": PAGE_ROWS + 1,
        "offset": visit.number("offset"),
    }
    found, problem = list[Any](), ""
    try:
        # One letter is no prefix yet, and "nothing matches" would only flash by.
        is_asked = not re.fullmatch(r"\s*[A-Za-z]?\s*", visit["q"])
        found = (
            cortex.search(visit["q"], typing=True, **asked) if is_asked else cortex.list(**asked)
        )
    except NoemaError as error:  # A filter that is half typed must not take the form away.
        problem = str(error)
    parts = folder.split("/")[:30] if folder else []
    opened = ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]
    return visit.page(
        "notes",
        found=found[:PAGE_ROWS],
        has_more=len(found) > PAGE_ROWS,
        rows=PAGE_ROWS,
        problem=problem,
        folder=folder,
        tree={path: cortex.folders(path) for path in opened},
        highlighted=partial(_highlighted, finder(visit["q"], any_spelling=False)),
    )


def shown(visit: Visit, note: FullTrace, version: str | None = None) -> dict[str, Any]:
    """What a template needs to show a note's text and properties."""
    links = visit.cortex.links(note.id, version)
    renderer, parts = Renderer(links.targets, visit.url), split_frontmatter(note.text)
    properties = {
        key: [renderer.value(str(one)) for one in (value if isinstance(value, list) else [value])]
        for key, value in parts.block.fields.items()
        if key not in ("id", "title", "type", "tags", "amends_version") and value
    }
    return {
        "note": note,
        "html": renderer.body(note.body, note.title),
        "properties": properties,
        "problem": parts.warning,
        "backlinks": links.backlinks,
    }


@route("GET", "note/{id}")
def note(visit: Visit) -> web.Response:
    version = visit.optional("version")
    found = visit.cortex.get(visit["id"].removeprefix(DIVERGENCE), version, peek=True)
    return visit.page(
        "note", **shown(visit, found, version), version=version, media=media_type(found.path)
    )


@route("GET", "edit/{id}")
def editor(visit: Visit) -> web.Response:
    found = visit.cortex.get(visit["id"], peek=True)
    if found.type == "attachment" or "\0" in found.text:
        raise NoemaError("A browser cannot edit this file. Change it with another program.")
    return visit.page("edit", note=found, text=found.text.removeprefix(_BOM))


def with_line_endings(typed: str, original: str) -> str:
    """A text field forgets how lines ended. Without this, a save would change every line."""
    typed = typed.replace("\r\n", "\n")
    endings = re.findall(r"\r\n?|\n", original) or ["\n"]
    lines = [line.replace("\n", endings[0]) for line in _LINE.findall(typed)]
    if len({*endings}) > 1:
        old = _LINE.findall(original)
        plain = [re.sub(r"\r\n?", "\n", line) for line in old]
        for i, j, size in difflib.SequenceMatcher(
            None, plain, _LINE.findall(typed)
        ).get_matching_blocks():
            lines[j : j + size] = old[i : i + size]
    return "".join(lines)


@route("POST", "edit/{id}")
def save(visit: Visit) -> web.Response:
    if "text" not in visit.given or not visit["base"]:
        raise NoemaError("Nothing was saved: the form arrived without its text or its version.")
    cortex, allow = visit.cortex, bool(visit["allow_secret"])
    before = cortex.get(visit["id"], visit["base"], peek=True)
    # The editor has no BOM, or what is typed at the top would come before it.
    plain = before.text.removeprefix(_BOM)
    text = _BOM * (plain != before.text) + with_line_endings(visit["text"], plain)
    saved = cortex.write(before.id, text, base=visit["base"], allow_secret=allow)
    done = "clashed" if saved.diverged else "saved" if saved.text == text else "merged"
    return visit.go("note", saved.id, done=done)


@route("GET", "new")
def empty_editor(visit: Visit) -> web.Response:
    return visit.page("edit", note=None)


@route("POST", "new")
def add(visit: Visit) -> web.Response:
    body, allow = visit["text"].replace("\r\n", "\n"), bool(visit["allow_secret"])
    made = visit.cortex.add(visit["title"], body, type=visit["type"], allow_secret=allow)
    return visit.go("note", made.id, done="saved")


@route("POST", "note/{id}")
def move(visit: Visit) -> web.Response:
    cortex = visit.cortex
    moves = {
        "archive": cortex.archive,
        "unarchive": cortex.unarchive,
        "remove": cortex.remove,
        "recover": cortex.recover,
    }
    if visit["do"] not in moves:
        raise NoemaError("Choose what to do with the note.")
    return visit.go("note", moves[visit["do"]](visit["id"]).id)
